#!/bin/sh
# Packer's last step: removes the build's credentials, and all that must differ between
# the image's machines. cloud-init makes each anew. Never run it on a machine in use.
set -eu

# The account of seed/user-data. Its session is the one running this.
if id packer >/dev/null 2>&1; then
	userdel --force --remove packer 2>/dev/null || ! id packer 2>/dev/null
fi
rm -f /etc/sudoers.d/packer /etc/ssh/sshd_config.d/00-packer.conf /etc/passwd- /etc/shadow- /etc/group- /etc/gshadow-
rm -f /root/.ssh/authorized_keys /home/*/.ssh/authorized_keys /etc/ssh/ssh_host_*

apt-get clean
rm -rf /var/lib/cloud/* /etc/netplan/50-cloud-init.yaml /var/tmp/yurt-packer /var/lib/apt/lists/*
# Else they would be written again as the machine stops.
systemctl stop systemd-random-seed.service
journalctl --relinquish-var
rm -rf /var/lib/systemd/random-seed /var/lib/systemd/credential.secret /var/lib/dbus/machine-id /var/log/journal/*
find /var/log -type f -exec truncate --size=0 {} +
# Empty, not absent: systemd would take that for a first boot, and enable every unit.
: >/etc/machine-id
sync
# So that the image does not keep what was deleted.
fstrim --quiet-unsupported /
