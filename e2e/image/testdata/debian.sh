#!/bin/sh
# Makes WORK/debian.raw, which stands in for Debian's cloud image: GRUB, systemd,
# cloud-init and sshd. The machine gets no network, so it carries an apt repository
# of its own, and WORK/supplies as /srv/supplies.
set -eu
work=$1
root=$work/root disk=$work/debian.raw

cloud=linux-image-cloud-amd64,grub-pc-bin,grub2-common,systemd-sysv,udev,dbus,e2fsprogs,cloud-init,netplan.io,openssh-server,sudo,awscli,perl
# For the one-machine stack. Installing them under emulation would take minutes.
stack=postgresql,qemu-system-x86
# shellcheck disable=SC2016 # the hooks expand their own argument
mmdebstrap --quiet --mode=root --variant=apt --include="$cloud,$stack" \
	--keyring=/usr/share/keyrings/debian-archive-keyring.gpg --skip=check/signed-by \
	--dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt=force-unsafe-io \
	--essential-hook='mkdir -p "$1/etc/postgresql-common/createcluster.d" && echo "create_main_cluster = false" >"$1/etc/postgresql-common/createcluster.d/none.conf"' \
	--customize-hook='chroot "$1" sh -ec "mkdir -p /srv/debs && cd /srv/debs && apt-get clean &&
		apt-get install -qq --download-only --no-install-recommends -o Dir::Cache::Archives=/srv/debs btrfs-progs ca-certificates curl jq mmdebstrap unzip"' \
	bookworm "$root" ${YURT_DEBIAN_MIRROR:+"$YURT_DEBIAN_MIRROR"}

for deb in "$root"/srv/debs/*.deb; do
	dpkg-deb --field "$deb"
	printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' "${deb##*/}" "$(stat -c %s "$deb")" "$(sha256sum "$deb" | cut -d' ' -f1)"
done >"$root/srv/debs/Packages"
echo 'deb [trusted=yes] file:/srv/debs ./' >"$root/etc/apt/sources.list"
cp -rl "$work/supplies" "$root/srv/supplies"

cd "$root"
echo debian >etc/hostname
printf '127.0.0.1 localhost debian\n' >etc/hosts
: >etc/resolv.conf
echo '/dev/vda1 / ext4 noatime 0 0' >etc/fstab
# Any other source would look for a cloud's metadata service.
printf 'datasource_list: [NoCloud, None]\nlocale: false\n' >etc/cloud/cloud.cfg.d/99_test.cfg
printf 'update_initramfs=no\n' >etc/initramfs-tools/update-initramfs.conf
# The emulated timers are too uneven for the kernel's cross-checks, and the rest is slow and guards nothing here.
kernel_args='console=ttyS0 tsc=reliable no_timer_check mitigations=off init_on_alloc=0 cryptomgr.notests audit=0 nowatchdog systemd.default_timeout_start_sec=30min systemd.default_device_timeout_sec=30min'
printf 'GRUB_TIMEOUT=0\nGRUB_TERMINAL=console\nGRUB_CMDLINE_LINUX="%s"\n' "$kernel_args" >etc/default/grub
mkdir -p boot/grub
cp -r usr/lib/grub/i386-pc boot/grub/
printf 'linux /vmlinuz root=/dev/vda1 %s\ninitrd /initrd.img\nboot\n' "$kernel_args" >boot/grub/grub.cfg
chroot . grub-mkimage --format=i386-pc --prefix='(hd0,msdos1)/boot/grub' --output=/boot/grub/i386-pc/core.img biosdisk part_msdos ext2

truncate -s 16G "$disk"
mke2fs -q -t ext4 -E offset=1048576,lazy_itable_init=0 -d . "$disk" 16383M
{
	head -c 446 boot/grub/i386-pc/boot.img
	# The partition table: one bootable Linux partition of 16383 MiB, from sector 2048.
	printf '\200\376\377\377\203\376\377\377\000\010\000\000\000\370\377\001'
	head -c 48 /dev/zero
	printf '\125\252'
	cat boot/grub/i386-pc/core.img
} | dd of="$disk" conv=notrunc status=none
cd "$work"
rm -rf --one-file-system "$root"
