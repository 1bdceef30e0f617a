#!/bin/sh
# Makes the account $1, also in an image that has no tool for it.
set -eu
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
name=$1
login=/bin/bash
[ -x $login ] || login=/bin/sh

if id -u "$name" >/dev/null 2>&1; then
    :
elif command -v useradd >/dev/null; then
    useradd --create-home --shell $login "$name"
else
    [ -s /etc/passwd ] || echo root:x:0:0::/root:$login >/etc/passwd
    [ -s /etc/group ] || echo root:x:0: >/etc/group
    number=1000
    while grep -q "^[^:]*:[^:]*:$number:" /etc/passwd /etc/group; do number=$((number + 1)); done
    echo "$name:x:$number:$number::/home/$name:$login" >>/etc/passwd
    grep -q "^$name:" /etc/group || echo "$name:x:$number:" >>/etc/group
    [ ! -f /etc/shadow ] || echo "$name:*:::::::" >>/etc/shadow
    mkdir -p "/home/$name"
    chown "$number:$number" "/home/$name"
fi

# Also where there is no sudo yet, since a later step may install it.
if [ "$name" = user ] && [ ! -e /etc/sudoers.d/user ]; then
    mkdir -p /etc/sudoers.d
    echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
    chmod 440 /etc/sudoers.d/user
fi
