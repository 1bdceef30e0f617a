# shellcheck shell=bash
# Secrets pass through files and pipes, since a command line is public.
set -euo pipefail
shopt -s inherit_errexit
umask 077

work=$(mktemp -d -p /run)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
	echo "$*" >&2
	exit 1
}

call() { curl --fail --silent --show-error --max-time 120 "$@"; }

metadata() {
	local service=${AWS_EC2_METADATA_SERVICE_ENDPOINT:-http://169.254.169.254}/latest session
	session=$(call --request PUT --header 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$service/api/token")
	call --header @- "$service/meta-data/$1" <<<"X-aws-ec2-metadata-token: $session"
}

read_secret() { aws secretsmanager get-secret-value --secret-id "$1" --query SecretString --output text; }

# configure AGENT OWNER gives it the three PEM files here, and stdin as its machine.json.
configure() {
	cat >machine.json
	install -m 600 -o "$2" -t "/etc/$1.d" ca.pem certificate.pem key.pem machine.json
}

joined() { touch /var/lib/yurt-aws-joined; }
