#!/bin/sh
# Makes Debian 12 into a host or server of a Yurt fleet. Packer runs it, and so can you:
#
#   sudo ./provision.sh yurt_VERSION_amd64.deb && sudo reboot
#
# It starts and enables no service of the fleet, and can be run again.
#
#   YURT_PROGRAMS_PATH  Directories, separated by colons, whose firecracker, jailer, nomad,
#                       consul and vault are taken in place of those in releases.txt.
#                       programs/ beside this script comes first.
#   YURT_IMAGES_DIR     A copy of /var/cache/yurt, whose guest images need not be built again.
set -eu
umask 022
here=$(dirname "$(readlink -f "$0")")
export DEBIAN_FRONTEND=noninteractive PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

fail() {
	echo "provision.sh: $*" >&2
	exit 1
}

check_inputs() {
	[ $# = 1 ] || fail 'give it one argument, the .deb that "make dist" builds'
	[ "$(dpkg-deb --field "$1" Package)" = yurt ] || fail "$1 is not Yurt's package"
	echo "${YURT_PROGRAMS_PATH-}:${YURT_IMAGES_DIR-}" | tr : '\n' | while read -r dir; do
		[ -z "$dir" ] || [ -d "$dir" ] || fail "$dir is not a directory"
	done
	[ "$(id -u)" = 0 ] || fail 'it needs root'
	[ "$(dpkg --print-architecture)" = amd64 ] || fail 'Yurt needs an x86-64 machine'
	command -v update-grub >/dev/null || fail 'the machine must boot with GRUB'
}

apt_get() {
	# A cloud image runs its own updates at first boot.
	apt-get --quiet --yes --no-install-recommends -o DPkg::Lock::Timeout=600 -o Dpkg::Options::=--force-confold "$@"
}

install_packages() {
	apt_get update --error-on=any
	apt_get upgrade --with-new-pkgs
	apt_get install --reinstall "$(readlink -f "$1")"
	apt_get install awscli curl jq unzip
	# Only a machine with Debian's non-free-firmware among its sources has these.
	if apt-cache show intel-microcode amd64-microcode 2>/dev/null | grep -q '^Package:'; then
		apt_get install intel-microcode amd64-microcode
	else
		echo 'provision.sh: apt has no CPU microcode. On your own hardware, add non-free-firmware and run this again.' >&2
	fi
}

supplied() {
	echo "$here/programs:${YURT_PROGRAMS_PATH-}" | tr : '\n' | while read -r dir; do
		if [ -n "$dir" ] && [ -f "$dir/$1" ]; then
			echo "$dir/$1"
			break
		fi
	done
}

# Each is staged beside its place and renamed, since the old one may be running.
install_program() {
	program=$1 url=$2 sha256=$3 member=$4
	[ -n "$member" ] || fail "the line of releases.txt for $program needs four fields"
	staged=/usr/local/bin/.$program archive=$work/$sha256 copy=$(supplied "$program")
	if [ -n "$copy" ]; then
		echo "Taking $copy"
		cp "$copy" "$staged"
	else
		echo "Downloading $url"
		[ -f "$archive" ] || curl --fail --silent --show-error --location --retry 3 --output "$archive" "$url"
		echo "$sha256  $archive" | sha256sum --check --status || fail "$url does not have the SHA-256 that releases.txt gives"
		case $url in
		*.zip) unzip -p "$archive" "$member" ;;
		*) tar --extract --gzip --to-stdout --file="$archive" "$member" ;;
		esac >"$staged"
	fi
	chmod 755 "$staged"
	CHECKPOINT_DISABLE=1 "$staged" --version >/dev/null || fail "$program does not run on this machine"
	mv "$staged" "/usr/local/bin/$program"
}

install_programs() {
	while read -r program url sha256 member || [ -n "$program" ]; do
		case $program in
		'' | '#'*) ;;
		*) install_program "$program" "$url" "$sha256" "$member" </dev/null ;;
		esac
	done <"$here/releases.txt"
}

configure() {
	cp --recursive --no-preserve=mode "$here/files/etc" /
	install "$here/files/usr/local/sbin/yurt-tune" /usr/local/sbin/
	systemd-sysusers
	install -d -m 750 /etc/nomad.d
	install -d -m 750 -g consul /etc/consul.d
	install -d -m 750 -g vault /etc/vault.d
	install -d -m 700 /var/lib/nomad
	install -d -m 700 -o consul -g consul /var/lib/consul
	install -d -m 700 -o vault -g vault /var/lib/vault
	for name in client dedicated; do
		install -m 644 "/usr/share/yurt/jobs/nomad/$name.hcl" "/etc/nomad.d/yurt-$name.hcl"
	done
	install -D -t /var/lib/nomad/plugins /usr/lib/yurt/nomad-driver-yurt
	# This only ties it to yurt-machine.service, so a server is left as it is.
	systemctl enable yurt-tune.service
	update-grub
}

build_guest_images() {
	if [ -n "${YURT_IMAGES_DIR-}" ]; then
		mkdir -p /var/cache/yurt
		cp --recursive --no-clobber --reflink=auto "$YURT_IMAGES_DIR/." /var/cache/yurt
	fi
	YURT_CACHE_DIR=/var/cache/yurt yurt machine images
}

check_inputs "$@"
work=$(mktemp -d -p /var/tmp)
trap 'rm -rf "$work"' EXIT
install_packages "$1"
install_programs
configure
build_guest_images
echo 'Provisioned. The kernel settings take effect at the next boot.'
