#!/bin/sh
# Builds the archive, the .deb and their checksums into dist/. The same commit and
# toolchain give the same bytes, wherever and by whomever it is run.
set -eu
umask 022
export LC_ALL=C
cd "$(dirname "$0")/.."

if ! SOURCE_DATE_EPOCH=$(git log -1 --format=%ct); then
	echo 'make dist needs a git clone: it packs tracked files, and dates them by the last commit' >&2
	exit 1
fi
export SOURCE_DATE_EPOCH
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# Tracked files only, so that a Terraform state left in the checkout is never shipped.
copy_tracked() {
	target=$1
	shift
	mkdir -p "$target"
	git ls-files -z -- "$@" ':!*.go' ':!*/testdata/*' >"$stage/list"
	xargs -0 -r -a "$stage/list" cp --parents --no-dereference --target-directory="$target"
}

# Leaves nothing of the checkout's umask or the clock.
settle() {
	chmod -R u=rwX,go=rX,a-s "$1"
	find "$1" -exec touch --no-dereference --date="@$SOURCE_DATE_EPOCH" {} +
}

top=$stage/yurt
CGO_ENABLED=0 GOOS=linux GOARCH=amd64 go build -trimpath -buildvcs=false -ldflags=-s -o "$top/" ./cmd/...
version=$(sed -n 's/^var Number = "\(.*\)"$/\1/p' internal/version/version.go)
: "${version:?is not in internal/version/version.go}"

root=$stage/deb
install -D -t "$root/usr/lib/yurt" "$top"/*
mkdir -p "$root/usr/bin"
ln -s ../lib/yurt/yurt "$root/usr/bin/yurt"
copy_tracked "$root/usr/share/yurt" jobs monitoring terraform packer
copy_tracked "$root/usr/share/doc/yurt" README.md docs
for completion in bash:bash-completion/completions/yurt zsh:zsh/vendor-completions/_yurt fish:fish/vendor_completions.d/yurt.fish; do
	"$top/yurt" completion "${completion%:*}" >"$stage/completion"
	install -m 644 -D "$stage/completion" "$root/usr/share/${completion#*:}"
done
install -m 644 LICENSE "$root/usr/share/doc/yurt/copyright"
install -m 644 -D -t "$root/lib/systemd/system" packaging/systemd/*.service
install -m 644 -D packaging/systemd/sysusers.conf "$root/usr/lib/sysusers.d/yurt.conf"
install -m 644 -D packaging/systemd/tmpfiles.conf "$root/usr/lib/tmpfiles.d/yurt.conf"
install -m 644 -D -t "$root/etc/default" packaging/default/*
# By apparent size and files alone, which no file system changes.
size_kb=$(find "$root" -type f -printf '%s\n' | awk '{ kb += int(($1 + 1023) / 1024) } END { print kb }')
install -D -t "$root/DEBIAN" packaging/debian/postinst packaging/debian/prerm packaging/debian/postrm
# To dpkg, a tilde is what sorts a pre-release before its release.
sed "s/@VERSION@/$(echo "$version" | tr - '~')/; s/@SIZE@/$size_kb/" packaging/debian/control >"$root/DEBIAN/control"
(cd "$root" && find etc -type f | sort | sed 's|^|/|' >DEBIAN/conffiles && find lib usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
settle "$root"

copy_tracked "$top" jobs monitoring terraform packer docs README.md LICENSE
settle "$top"

out=$stage/dist
mkdir "$out"
dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$out/yurt_${version}_amd64.deb" >/dev/null
tar --create --format=gnu --sort=name --owner=0 --group=0 --numeric-owner --use-compress-program='gzip -n' \
	--file="$out/yurt_${version}_linux_amd64.tar.gz" --directory="$stage" yurt
(cd "$out" && sha256sum yurt_* >SHA256SUMS)
rm -rf dist
mv "$out" dist
ls -1 dist/*
