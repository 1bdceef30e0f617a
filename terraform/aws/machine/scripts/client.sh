#!/bin/bash
# The first boot of a host or a control node.
# shellcheck source-path=SCRIPTDIR source=lib.sh
. "$(dirname "$(readlink -f "$0")")/lib.sh"

prepare_host() {
	# With no disk of its own, a host keeps its VMs in an image on the root volume.
	local disks=(/dev/disk/by-id/nvme-Amazon_EC2_NVMe_Instance_Storage_*)
	if [ -e "${disks[0]}" ]; then
		echo "YURT_DATA_DEVICE=${disks[0]}" >/etc/default/yurt-machine
	fi
	systemctl enable --now yurt-machine
}

prepare_control_node() {
	rm -f /etc/nomad.d/yurt-client.hcl /var/lib/nomad/plugins/nomad-driver-yurt
	# The database's certificate is from an authority of RDS's own.
	call --output rds.crt "https://truststore.pki.rds.amazonaws.com/$REGION/$REGION-bundle.pem"
	install -m 644 rds.crt /usr/local/share/ca-certificates/
	(umask 022 && update-ca-certificates)
}

read_secret "$CLIENT_SECRET" >secret.json
name=$(metadata instance-id)
address=$(metadata local-ipv4)
for part in ca certificate key; do
	jq -r ".$part" secret.json >"$part.pem"
done
identity=(--arg name "$name" --arg address "$address")
jq "${identity[@]}" '{node_name: $name, bind_addr: $address, encrypt: .consul_gossip,
	acl: {tokens: {agent: .consul_agent_token}}}' secret.json | configure consul consul
jq -n "${identity[@]}" '{name: $name, bind_addr: $address}' | configure nomad root

if [ "$ROLE" = host ]; then
	prepare_host
else
	prepare_control_node
fi
systemctl enable --now consul nomad
joined
