#!/usr/bin/env bash
# Installs the pinned E2B SDKs under the given folder, unless they are there already.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
cd "$1"
# The machine's own Node.js may be too old, in which case set-up has installed another.
PATH=${YURT_TOOLS_DIR:-/opt/yurt/tools}/bin:$PATH

python_sdk() {
	cmp -s "$here/$1.txt" "$1/installed" && return
	python3 -m venv --clear "$1"
	"$1/bin/pip" install --quiet --disable-pip-version-check --no-deps --requirement "$here/$1.txt"
	cp "$here/$1.txt" "$1/installed"
}

js_sdk() {
	cmp -s "$here/js/package-lock.json" js/installed && return
	mkdir -p js
	cp "$here"/js/package{,-lock}.json js/
	npm ci --prefix js --ignore-scripts --no-audit --no-fund --loglevel=error
	cp js/package-lock.json js/installed
}

python_sdk python-2.21 &
oldest=$!
python_sdk python-newest &
newest=$!
js_sdk
wait $oldest
wait $newest
