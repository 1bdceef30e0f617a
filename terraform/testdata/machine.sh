#!/bin/bash
# PID 1 of a test's machine, in mount, network and PID namespaces of its own. It makes what
# the Packer image would have, on mounts that nothing else sees, and then reaps orphans.
set -eu

mount -t tmpfs none /run
mkdir /run/dev
cp -a /etc /run/etc
cp -a /dev/{null,zero,random,urandom,fd,stdin,stdout,stderr,loop-control} /run/dev
for n in {0..127}; do
	mknod "/run/dev/loop$n" b 7 "$n"
done
mount --bind /run/etc /etc
mount --bind /run/dev /dev
for dir in /var/lib /srv /usr/local/lib /usr/local/share; do
	mount -t tmpfs -o mode=755 none "$dir"
done

: >/etc/fstab
echo "127.0.0.1 localhost
$VAULT_ADDRESS vault.test" >/etc/hosts
for account in consul:64001 vault:64002; do
	sed -i "/^${account%:*}:/d" /etc/passwd /etc/group
	echo "${account%:*}:x:${account#*:}:${account#*:}::/:/bin/false" >>/etc/passwd
	echo "${account%:*}:x:${account#*:}:" >>/etc/group
done
rm -rf /etc/{consul,nomad,vault}.d
mkdir -p /etc/{consul,nomad,vault}.d /var/lib/{consul,nomad,vault,yurt-gateway,yurt/vms/slots} /run/yurt /dev/disk/by-id /usr/local/share/ca-certificates
chown consul /var/lib/consul
for name in client dedicated; do
	cp "$CHECKOUT/jobs/nomad/$name.hcl" "/etc/nomad.d/yurt-$name.hcl"
done
ip link set lo up

echo ready
while :; do
	sleep 1000
done
