#!/bin/sh
# Writes a PNG of the page at a URL to standard output.
set -eu
url=${1:?give a URL}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Chromium reads a store of its own, so the gateway's roots are put there.
roots=/etc/ssl/yurt-roots.pem store=$HOME/.pki/nssdb
if [ -s "$roots" ]; then
	mkdir -p "$store"
	csplit --quiet --elide-empty-files --prefix "$work/root" "$roots" '/BEGIN CERTIFICATE/' '{*}'
	for root in "$work"/root*; do
		certutil -d "sql:$store" -A -t C,, -n "yurt-$(cksum <"$root")" -i "$root"
	done
fi

chromium --headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update \
	--user-data-dir="$work/profile" --window-size=1280,800 --screenshot="$work/page.png" -- "$url" >&2
cat "$work/page.png"
