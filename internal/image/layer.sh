#!/bin/sh
# Runs WORK/script inside the disk, which sees WORK as /tmp. What the script downloads
# there, and what it needs to know of the host, therefore never reaches the disk.
set -eu
disk=$1 work=$2 root=$3

mount -t ext4 -o loop,noatime,nobarrier "$disk" "$root"
mount --bind "$work" "$root/tmp"
mount --bind /dev "$root/dev"
mount -t proc proc "$root/proc"
for file in /etc/resolv.conf /etc/hosts; do
	[ ! -e $file ] || mount --bind -o ro $file "$root$file"
done
chroot "$root" sh /tmp/script
umount --recursive "$root"
