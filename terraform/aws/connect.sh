#!/bin/bash
# Runs a command, or a shell, as the fleet's operator: with tunnels to a server's Nomad,
# Consul and Vault and to PostgreSQL, their tokens, and the variables of the platform module and the jobs.
#
#   connect.sh [COMMAND...]
#
#   YURT_FLEET_DIR  Where Terraform has the output "connection". The default is beside this file.
#   YURT_SERVER     Which server to go through: 0, 1 or 2.
# shellcheck disable=SC2034 # It does not see that set -a exports.
set -euo pipefail

connection=$(terraform -chdir="${YURT_FLEET_DIR:-$(dirname "$0")}" output -json connection)
field() { jq -er "$2" <<<"$1"; }
region=$(field "$connection" .region)
server=$(field "$connection" ".servers[${YURT_SERVER:-0}]")

secret() {
	aws secretsmanager get-secret-value --region "$region" --secret-id "$(field "$connection" ".secrets.$1")" --query SecretString --output text || {
		echo "connect.sh: cannot read the $1 secret. A new fleet takes a few minutes to write it." >&2
		return 1
	}
}
# The servers write this one last.
secret clients >/dev/null
servers=$(secret servers)
vault=$(secret vault)

work=$(mktemp -d)
trap 'find "$work" -name "*.ssh" -exec ssh -S {} -O exit tunnel \; 2>/dev/null; rm -rf "$work"' EXIT
field "$servers" .ca >"$work/ca.pem"

set -a
NOMAD_ADDR=https://127.0.0.1:14646 CONSUL_HTTP_ADDR=https://127.0.0.1:18501 VAULT_ADDR=https://127.0.0.1:18200
NOMAD_CACERT=$work/ca.pem CONSUL_CACERT=$work/ca.pem VAULT_CACERT=$work/ca.pem
NOMAD_TOKEN=$(field "$servers" .nomad_token)
CONSUL_HTTP_TOKEN=$(field "$servers" .consul_token)
VAULT_TOKEN=$(field "$vault" .root_token)
NOMAD_VAR_cluster_ca=$(<"$work/ca.pem")
TF_VAR_nomad_ca_pem=$(<"$work/ca.pem")
TF_VAR_database_url=$(secret database)
eval "$(field "$connection" '.environment | to_entries[] | "\(.key)=\(.value | @sh)"')"
set +a

tunnel() {
	ssh -f -N -M -S "$work/$1.ssh" -o ExitOnForwardFailure=yes -o StrictHostKeyChecking=accept-new \
		-o ProxyCommand="aws ec2-instance-connect open-tunnel --region $region --instance-id %h" "${@:2}" "admin@$1"
}
tunnel "$server" -L 14646:127.0.0.1:4646 -L 18501:127.0.0.1:8501 -L 18200:127.0.0.1:8200

# Only control nodes reach PostgreSQL, which `yurt key` and `yurt vault grant` need.
control=$(aws autoscaling describe-auto-scaling-groups --region "$region" --auto-scaling-group-names "$(field "$connection" .control_group)" \
	--output text --query "AutoScalingGroups[0].Instances[?LifecycleState=='InService'] | [0].InstanceId")
database=${TF_VAR_database_url##*@}
if [ "$control" != None ] && tunnel "$control" -L "15432:${database%%/*}"; then
	export YURT_DATABASE_URL="${TF_VAR_database_url%@*}@127.0.0.1:15432/yurt?sslmode=require"
else
	echo "connect.sh: no control node is up yet, so there is no YURT_DATABASE_URL." >&2
fi
"${@:-${SHELL:-bash}}"
