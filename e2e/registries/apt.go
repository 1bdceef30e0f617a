package registries

import (
	"crypto/sha256"
	"fmt"
	"net/http"
)

const aptPrints = "hello from a deb"

// Apt is a flat, unsigned repository with one package, under /apt/. It answers
// 404 when apt asks for signatures.
func Apt() http.Handler {
	const (
		name    = packageName + "_" + packageVersion + "_all.deb"
		control = "Package: " + packageName + "\nVersion: " + packageVersion +
			"\nArchitecture: all\nMaintainer: Yurt <yurt@example.test>\nDescription: a greeting\n"
	)
	deb := ar(
		file{"debian-binary", "2.0\n"},
		file{"control.tar.gz", string(tarGz(file{"./control", control}))},
		file{"data.tar.gz", string(tarGz(file{name: "./opt/"}, file{"./opt/" + packageName, aptPrints + "\n"}))},
	)
	index := fmt.Appendf(nil, "%sFilename: %s\nSize: %d\nSHA256: %x\n", control, name, len(deb), sha256.Sum256(deb))
	// Without a Release file apt would try each compression of the index in turn.
	release := fmt.Appendf(nil, "Date: Sat, 01 Jan 2000 00:00:00 UTC\nSHA256:\n %x %d Packages\n", sha256.Sum256(index), len(index))

	mux := http.NewServeMux()
	mux.Handle("GET /apt/Release", serveBytes("text/plain", release))
	mux.Handle("GET /apt/Packages", serveBytes("text/plain", index))
	mux.Handle("GET /apt/"+name, serveBytes("application/vnd.debian.binary-package", deb))
	return mux
}

// AptInstall installs Apt's package under sudo, and prints a file of it. The
// guest's own sources and lists are left out and left alone.
func AptInstall(host string) Use {
	// The suite is "/" because "./" would put a dot segment in every path.
	return use(aptPrints, `chmod 755 .; mkdir lists
echo 'deb [trusted=yes] https://%s/apt /' >sources.list
apt="sudo apt-get -qq -o Dir::Etc::SourceList=$PWD/sources.list -o Dir::Etc::SourceParts=- -o Dir::State::Lists=$PWD/lists
	-o Dir::Cache::pkgcache=$PWD/cache -o Acquire::Retries=0 -o Acquire::Languages=none -o Dpkg::Use-Pty=0"
$apt update --error-on=any >&2
$apt install --reinstall %s >&2
cat /opt/%[2]s`, host, packageName)
}
