package registries

import (
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
)

const npmPrints = "hello from a tarball"

// NPM is a registry with one package, under /npm/.
func NPM() http.Handler {
	const path = "/npm/" + packageName + "/-/" + packageName + "-" + packageVersion + ".tgz"
	tarball := tarGz(
		file{"package/package.json", fmt.Sprintf(`{"name":%q,"version":%q}`, packageName, packageVersion)},
		file{"package/greeting", npmPrints + "\n"},
	)
	sum := sha512.Sum512(tarball)

	mux := http.NewServeMux()
	mux.Handle("GET "+path, serveBytes("application/octet-stream", tarball))
	mux.HandleFunc("GET /npm/"+packageName, func(w http.ResponseWriter, r *http.Request) {
		packument := fmt.Appendf(nil, `{"name":%[1]q,"dist-tags":{"latest":%[2]q},"versions":{%[2]q:
			{"name":%[1]q,"version":%[2]q,"dist":{"tarball":%[3]q,"integrity":"sha512-%[4]s"}}}}`,
			packageName, packageVersion, origin(r)+path, base64.StdEncoding.EncodeToString(sum[:]))
		serveBytes("application/json", packument)(w, r)
	})
	return mux
}

// NPMInstall installs NPM's package, and prints a file of it. It needs the full toolbox.
func NPMInstall(host string) Use {
	return use(npmPrints, `npm install --prefix . --cache .cache --no-audit --no-fund --no-update-notifier --no-save --no-package-lock \
	--ignore-scripts --fetch-retries 0 --loglevel error --registry https://%s/npm/ %s >&2
cat node_modules/%[2]s/greeting`, host, packageName)
}
