#!/usr/bin/env bash
# Installs the pinned E2B SDKs, linters and browser tools under the given folder, unless they are there already.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
cd "$1"
# The machine's own Node.js may be too old, in which case set-up has installed another.
PATH=${YURT_TOOLS_DIR:-/opt/yurt/tools}/bin:$PATH

python_packages() {
	cmp -s "$here/$1.txt" "$1/installed" && return
	python3 -m venv --clear "$1"
	"$1/bin/pip" install --quiet --disable-pip-version-check --no-deps --requirement "$here/$1.txt"
	cp "$here/$1.txt" "$1/installed"
}

js_packages() {
	cmp -s "$here/$1/package-lock.json" "$1/installed" && return
	mkdir -p "$1"
	cp "$here/$1"/package{,-lock}.json "$1/"
	npm ci --prefix "$1" --ignore-scripts --no-audit --no-fund --loglevel=error
	cp "$1/package-lock.json" "$1/installed"
}

python_packages python-2.21 &
oldest=$!
python_packages python-newest &
newest=$!
python_packages python-linters &
linters=$!
js_packages js
js_packages js-linter
js_packages browser
wait $oldest
wait $newest
wait $linters
