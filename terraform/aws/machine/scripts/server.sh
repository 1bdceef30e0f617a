#!/bin/bash
# A server's first boot. Server 0 also makes whatever the fleet does not have yet.
here=$(dirname "$(readlink -f "$0")")
# shellcheck source-path=SCRIPTDIR source=lib.sh
. "$here/lib.sh"
# shellcheck source-path=SCRIPTDIR source=bootstrap.sh
. "$here/bootstrap.sh"

# The three rafts are on a volume that outlives the instance.
mount_volume() {
	local device=/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_${VOLUME/-/} status=0 agent
	[ -e "$device" ] || fail "$VOLUME is not attached yet"
	blkid --probe "$device" >/dev/null || status=$?
	if [ "$status" = 2 ]; then
		mkfs.ext4 -q "$device"
	fi
	add_mount "$device" /srv/fleet ext4 defaults
	for agent in consul nomad vault; do
		mkdir -p "/srv/fleet/$agent"
		add_mount "/srv/fleet/$agent" "/var/lib/$agent" none bind
	done
	# Another image may number these accounts differently.
	chown -R consul: /var/lib/consul
	chown -R vault: /var/lib/vault
}

add_mount() {
	grep -q " $2 " /etc/fstab || echo "$*" >>/etc/fstab
	mkdir -p "$2"
	mountpoint -q "$2" || mount "$2"
}

mount_volume
if [ "$INDEX" = 0 ]; then
	make_server_secret
fi
read_secret "$SERVER_SECRET" >secret.json
address=$(metadata local-ipv4)
jq -r .ca secret.json >ca.pem
jq -r .ca_key secret.json >ca.key
issue server "DNS:server.global.nomad,DNS:server.dc1.consul,DNS:$VAULT_HOST,DNS:localhost,IP:127.0.0.1,IP:$address"

rm -f /etc/nomad.d/yurt-{client,dedicated}.hcl
identity=(--arg name "server-$INDEX" --arg address "$address")
jq "${identity[@]}" '{node_name: $name, bind_addr: $address, encrypt: .consul_gossip,
	acl: {tokens: {master: .consul_token, agent: .consul_token}}}' secret.json | configure consul consul
jq "${identity[@]}" '{name: $name, bind_addr: $address, server: {encrypt: .nomad_gossip}}' secret.json | configure nomad root
install -m 600 -o vault -t /etc/vault.d ca.pem certificate.pem key.pem
systemctl enable --now consul nomad vault

if [ "$INDEX" = 0 ]; then
	initialise_vault
	bootstrap_nomad
	# Last, so that no client starts before the servers are ready for it.
	make_client_secret
fi
joined
