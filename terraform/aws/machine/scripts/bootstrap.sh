# shellcheck shell=bash
# What is done once in a fleet's life. Each step can be cut short and repeated.

# Ten years. Nothing renews these certificates.
days=3650
new_key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes)

# issue NAME ALT-NAMES writes certificate.pem and key.pem, under ca.pem and ca.key.
issue() {
	openssl req -x509 "${new_key[@]}" -CA ca.pem -CAkey ca.key -days "$days" -subj "/CN=$1" \
		-addext "subjectAltName=$2" -addext basicConstraints=critical,CA:FALSE \
		-addext extendedKeyUsage=serverAuth,clientAuth -keyout key.pem -out certificate.pem
}

# A failure to ask must not pass for an empty secret.
is_written() {
	local description
	description=$(aws secretsmanager describe-secret --secret-id "$1" --output json) || exit
	jq -e '.VersionIdsToStages | length > 0' <<<"$description" >/dev/null
}

# Secrets Manager refuses a second value under one request token.
write_once() {
	aws secretsmanager put-secret-value --secret-id "$1" --secret-string "file://$2" \
		--client-request-token the-first-version-of-this-secret >/dev/null
}

make_server_secret() {
	is_written "$SERVER_SECRET" && return
	openssl req -x509 "${new_key[@]}" -days "$days" -subj '/CN=Yurt fleet' \
		-addext keyUsage=critical,keyCertSign -keyout ca.key -out ca.pem
	openssl rand -base64 -out consul_gossip 32
	openssl rand -base64 -out nomad_gossip 32
	cat /proc/sys/kernel/random/uuid >consul_token
	cat /proc/sys/kernel/random/uuid >nomad_token
	jq -n --rawfile ca ca.pem --rawfile ca_key ca.key \
		--rawfile consul_gossip consul_gossip --rawfile nomad_gossip nomad_gossip \
		--rawfile consul_token consul_token --rawfile nomad_token nomad_token \
		'$ARGS.named | map_values(rtrimstr("\n"))' >new.json
	write_once "$SERVER_SECRET" new.json
}

initialise_vault() {
	# Vault shows its keys once, so they wait on the volume until they are stored.
	local keys=/srv/fleet/vault-init.json
	if ! is_written "$VAULT_SECRET"; then
		if [ ! -s "$keys" ]; then
			call --cacert ca.pem --request PUT --data '{"recovery_shares": 1, "recovery_threshold": 1}' \
				--output "$keys" https://127.0.0.1:8200/v1/sys/init
			sync "$keys"
		fi
		write_once "$VAULT_SECRET" "$keys"
	fi
	rm -f "$keys"
}

# as_operator nomad|consul PORT/v1/PATH [CURL-ARGUMENTS]
as_operator() {
	jq -r --arg agent "$1" '"X-\($agent)-Token: " + .[$agent + "_token"]' secret.json >header
	call --cacert ca.pem --header @header "${@:3}" "https://127.0.0.1:$2"
}

bootstrap_nomad() {
	as_operator nomad 4646/v1/acl/tokens >/dev/null 2>&1 && return
	jq '{BootstrapSecret: .nomad_token}' secret.json |
		call --cacert ca.pem --data @- https://127.0.0.1:4646/v1/acl/bootstrap >/dev/null
}

make_client_secret() {
	is_written "$CLIENT_SECRET" && return
	# A client is named for its instance, so this token cannot speak for a server.
	local rules='node_prefix "i-" { policy = "write" } service_prefix "" { policy = "read" }'
	as_operator consul 8501/v1/acl/policies >policies.json
	if ! jq -e 'any(.Name == "fleet-agent")' policies.json >/dev/null; then
		jq -n --arg rules "$rules" '{Name: "fleet-agent", Rules: $rules}' |
			as_operator consul 8501/v1/acl/policy --request PUT --data @- >/dev/null
	fi
	as_operator consul 8501/v1/acl/token --request PUT \
		--data '{"Description": "fleet-agent", "Policies": [{"Name": "fleet-agent"}]}' >token.json
	issue client DNS:client.global.nomad,DNS:client.dc1.consul
	jq --rawfile certificate certificate.pem --rawfile key key.pem --slurpfile token token.json \
		'{ca, consul_gossip, $certificate, $key, consul_agent_token: $token[0].SecretID}' secret.json >new.json
	write_once "$CLIENT_SECRET" new.json
}
