package terraform_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/terraform/terraformtest"
)

// The job has the host service's identity, and lasts until a drain has waited for it.
const probeJob = `job "yurt-host" {
  type = "batch"
  group "probe" {
    task "probe" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", "cp local/token /run/probe; until [ -e /run/moved ]; do sleep 0.2; done"]
      }
      vault { role = "yurt-host" }
      identity {
        name = "vault_default"
        aud  = ["vault.io"]
        ttl  = "1h"
      }
      template {
        destination = "local/token"
        data        = "{{ with secret \"yurt-services/data/host\" }}{{ .Data.data.s3_access_key }}{{ end }}"
      }
    }
  }
}`

const allowRawExec = `echo 'client { options = { "driver.allowlist" = "raw_exec" } }
plugin "raw_exec" { config { enabled = true } }' >/etc/nomad.d/zz-test.hcl`

func (c *cloud) launchServer(t *testing.T, index int) *machine {
	variables := object{"role": "server", "server": object{"index": index, "volume": "vol-1", "unseal_key": "key", "server_secret": "servers", "vault_secret": "vault"}}
	return c.launch(t, fmt.Sprint("server-", index), serverAddresses[index], variables,
		`truncate -s 1G "$FLEET/$MACHINE.volume"; ln -s "$FLEET/$MACHINE.volume" /dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_vol1`)
}

func (c *cloud) launchClient(t *testing.T, role, address, prepare string) *machine {
	return c.launch(t, "i-"+role, address, object{"role": role, "client": object{"group": "yurt-" + role, "hook": "drain", "drain_seconds": 600}}, prepare)
}

// operate runs a script under connect.sh, on a server, where the ports are not a tunnel's.
func (m *machine) operate(script string, args ...string) (string, error) {
	const direct = `for name in NOMAD_ADDR CONSUL_HTTP_ADDR VAULT_ADDR; do export "$name=$(sed 's/1:1/1:/' <<<"${!name}")"; done; `
	return m.run(`"$CHECKOUT/terraform/aws/connect.sh" bash -euo pipefail -c "$1" bash "${@:2}"`, append([]string{direct + script}, args...)...)
}

func await(t *testing.T, run func(string, ...string) (string, error), script, want string) {
	t.Helper()
	Eventually(t, func() error {
		got, err := run(script)
		if err == nil && got != want {
			err = fmt.Errorf("%s gave %q, want %q", script, got, want)
		}
		return err
	})
}

func awaitJoined(t *testing.T, machines ...*machine) {
	t.Helper()
	for _, m := range machines {
		await(t, m.run, "test -e /var/lib/yurt-aws-joined", "")
	}
}

// This runs the module's user data, with real Nomad, Consul and Vault, and stand-ins for AWS and systemd.
func TestAFleetBootsFromItsUserData(t *testing.T) {
	onlyForFleet(t)
	c := newCloud(t)
	Check(t, os.WriteFile(filepath.Join(c.dir, "database"), []byte(databaseURL), 0o600))
	// The clients come first, as they may.
	host := c.launchClient(t, "host", "10.99.0.20", allowRawExec+"; touch /dev/disk/by-id/nvme-Amazon_EC2_NVMe_Instance_Storage_A")
	control := c.launchClient(t, "control", "10.99.0.30", "")
	third, second, first := c.launchServer(t, 2), c.launchServer(t, 1), c.launchServer(t, 0)
	awaitJoined(t, first, second, third, host, control)

	operate := second.operate
	awaitWhole := func(t *testing.T) {
		await(t, operate, `vault operator raft list-peers -format=json | jq '.data.config.servers | map(select(.voter)) | length'`, "3")
		await(t, operate, `nomad operator api /v1/operator/autopilot/health </dev/null | jq -c '[.Healthy, (.Voters | length)]'`, "[true,3]")
		await(t, operate, `consul operator raft list-peers | grep -c true`, "3")
		await(t, operate, `consul catalog nodes | awk 'NR > 1 { print $1 }' | xargs`, "i-control i-host server-0 server-1 server-2")
		await(t, operate, `nomad node status -json | jq -r '.[] | .Name + "/" + .NodePool + "/" + .Status' | sort | xargs`, "i-control/control/ready i-host/default/ready")
	}
	awaitWhole(t)
	for _, m := range []*machine{first, host, control} {
		Must(m.run("nomad config validate /etc/nomad.d && consul validate /etc/consul.d"))(t)
	}
	Contains(t, "the host's disk", Must(host.run("cat /etc/default/yurt-machine"))(t), "Instance_Storage_A")
	Must(control.run("openssl verify -CAfile /etc/ssl/certs/ca-certificates.crt /etc/nomad.d/certificate.pem"))(t)
	Equal(t, "a job's variable", Must(operate(`echo "$NOMAD_VAR_storage"`))(t), "s3://a b; false")
	Equal(t, "the database's tunnel", Must(operate(`echo "$YURT_DATABASE_URL"`))(t), "postgres://yurt:"+password+"@127.0.0.1:15432/yurt?sslmode=require")

	t.Run("a host has nothing of the servers'", func(t *testing.T) {
		var servers map[string]string
		Check(t, json.Unmarshal([]byte(Must(c.read("servers"))(t)), &servers))
		held := Must(host.run(`jq -r '.[]' "$FLEET/clients"; cat /etc/{nomad,consul}.d/*`))(t)
		for name, value := range servers {
			Equal(t, "whether it has "+name, strings.Contains(held, value), name == "ca" || name == "consul_gossip")
		}
		wantError(t, "its certificate as a server's", errOf(host.run("openssl verify -CAfile /etc/nomad.d/ca.pem -verify_hostname server.global.nomad /etc/nomad.d/certificate.pem")), "mismatch")
		wantError(t, "Nomad with no token", errOf(host.run("nomad node status -address=https://127.0.0.1:4646 -ca-cert=/etc/nomad.d/ca.pem -tls-server-name=client.global.nomad")), denied)
		wantError(t, "its agent's token on a server's node", errOf(host.run(`curl -s -X PUT -d '{"Node": "server-0", "Address": "10.99.0.20"}' --fail-with-body \
			-H "X-Consul-Token: $(jq -r .consul_agent_token "$FLEET/clients")" 127.0.0.1:8500/v1/catalog/register`)), denied)
	})

	authority := filepath.Join(c.dir, "ca.pem")
	tokens := strings.Fields(Must(operate(`cp "$VAULT_CACERT" "$1"; echo "$VAULT_TOKEN $CONSUL_HTTP_TOKEN"`, authority))(t))
	platform := terraformtest.ApplyPlatform(t, terraformtest.Servers{
		VaultAddress: "https://127.0.0.1:8200", VaultToken: tokens[0], ConsulAddress: "https://127.0.0.1:8501", ConsulToken: tokens[1],
		CAFile: authority, Within: second.within(),
	}, object{
		"nomad_jwks_url": "https://127.0.0.1:4646/.well-known/jwks.json", "nomad_ca_pem": Must(c.read("ca.pem"))(t),
		"database_url": databaseURL, "s3_access_key": "from-vault", "s3_secret_key": "s", "control_cidrs": []string{control.address + "/32"},
	})

	// A new server 0 finds its volume, and makes nothing anew.
	first.stop()
	await(t, c.hub.run, `losetup --associated "$FLEET/server-0.volume"`, "")
	first = c.launchServer(t, 0)
	awaitJoined(t, first)
	await(t, first.operate, "vault status -format=json | jq .sealed", "false")
	awaitWhole(t)
	platform.WantCleanPlan(t)

	t.Run("a host drains before it ends", func(t *testing.T) {
		Must(second.operate(`unset "${!NOMAD_VAR_@}"; nomad job run -detach - <<<"$1"`, probeJob))(t)
		await(t, host.run, "cat /run/probe", "from-vault")
		Must(host.run("mkdir /var/lib/yurt/vms/slots/one"))(t)
		c.tell(host, "autoscaling/target-lifecycle-state", "Terminated")
		await(t, operate, `nomad node status -json | jq -r '.[] | select(.Drain) | .Name'`, "i-host")
		Equal(t, "the drain", Must(operate(`nomad node status -json "$(nomad node status -quiet -filter 'Name == "i-host"')" | jq -c '.DrainStrategy | [.Deadline / 1e9, .IgnoreSystemJobs]'`))(t), "[600,true]")

		Must(host.run("touch /run/moved"))(t)
		await(t, host.run, `tail -n 1 "$FLEET/i-host.yurt-drain.log"`, "this host still has slots")
		wantError(t, "the hook, with a slot left", errOf(c.read("i-host.released")), "no such file")
		Must(host.run("rmdir /var/lib/yurt/vms/slots/one"))(t)
		await(t, host.run, `cat "$FLEET/i-host.released"`, "yurt-host drain")
		wantError(t, "the other machine's hook", errOf(c.read("i-control.released")), "no such file")
	})
}
