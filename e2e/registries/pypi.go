package registries

import (
	"crypto/sha256"
	"fmt"
	"net/http"
)

const (
	pythonModule = "yurt_probe"
	pythonPrints = "hello from a wheel"
)

// PyPI is a simple index with one wheel, under /pypi/.
func PyPI() http.Handler {
	const (
		release = pythonModule + "-" + packageVersion
		info    = release + ".dist-info/"
		name    = release + "-py3-none-any.whl"
	)
	files := []file{
		{pythonModule + ".py", fmt.Sprintf("print(%q)\n", pythonPrints)},
		{info + "METADATA", "Metadata-Version: 2.1\nName: " + packageName + "\nVersion: " + packageVersion + "\n"},
		{info + "WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"},
	}
	record := []byte(info + "RECORD,,\n")
	for _, f := range files {
		record = append(record, f.name+",,\n"...)
	}
	wheel := zipped(append(files, file{info + "RECORD", string(record)})...)

	mux := http.NewServeMux()
	mux.Handle("GET /pypi/files/"+name, serveBytes("application/zip", wheel))
	mux.HandleFunc("GET /pypi/simple/"+packageName+"/", func(w http.ResponseWriter, r *http.Request) {
		page := fmt.Appendf(nil, `<!DOCTYPE html><a href="%s/pypi/files/%s#sha256=%x">%[2]s</a>`, origin(r), name, sha256.Sum256(wheel))
		serveBytes("text/html", page)(w, r)
	})
	return mux
}

// PipInstall installs PyPI's wheel with pip, and runs it.
func PipInstall(host string) Use {
	return installWheel("pip install --disable-pip-version-check --no-input --no-cache-dir --no-compile --retries 0", host)
}

// UVInstall installs PyPI's wheel with uv, and runs it. It needs the toolbox.
func UVInstall(host string) Use {
	return installWheel("UV_HTTP_RETRIES=0 uv pip install --no-cache --python /usr/bin/python3", host)
}

func installWheel(installer, host string) Use {
	return use(pythonPrints, `%s --quiet --no-deps --target . --index-url https://%s/pypi/simple/ %s >&2
python3 -S %s.py`, installer, host, packageName, pythonModule)
}
