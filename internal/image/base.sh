#!/bin/sh
# Finishes the base image. Runs inside it, once its packages are installed.
set -eu
umask 022

useradd --uid 1000 --user-group --create-home --shell /bin/bash user
echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
chmod 0440 /etc/sudoers.d/user

# mmdebstrap copied some of these from the build host.
rm -f /etc/hostname /etc/hosts /etc/resolv.conf /etc/machine-id
echo sandbox >/etc/hostname
printf '127.0.0.1\tlocalhost sandbox\n::1\tlocalhost\n' >/etc/hosts
touch /etc/resolv.conf /etc/machine-id

# dpkg's filters drop the man pages but keep the links to them.
find /usr/share/man -type l -delete
