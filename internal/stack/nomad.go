package stack

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/internal/supervisor"
	"github.com/yurt-sandbox/yurt/jobs"
)

// Neither token gives root on the host, because the client loads no driver but ours.
var nomadPolicies = map[string]string{
	Control: jobs.ControlPolicy,
	operatorTokenHolder: `namespace "default" {
  capabilities = ["list-jobs", "parse-job", "read-job", "submit-job", "dispatch-job", "read-logs", "read-fs", "alloc-exec", "alloc-lifecycle"]
}
node { policy = "read" }`,
}

// nomadClient ignores the user's NOMAD_* variables, which may be for another cluster.
func nomadClient(address, token string) (*nomad.Client, error) {
	return nomad.NewClient(&nomad.Config{Address: address, SecretID: token, HttpClient: &http.Client{Transport: &http.Transport{}}})
}

// The server and the client are separate agents, so that one can die alone.
func (l *launch) nomadAgent(name string, uid int, http port, own object) (supervisor.Service, error) {
	return l.agent(name, "nomad", uid, []string{"agent", "-config"}, func(dataDir string) object {
		config := object{
			"name": hostName, "data_dir": dataDir, "log_level": "warn", "disable_update_check": true,
			"bind_addr": "127.0.0.1",
			"advertise": object{"http": "127.0.0.1", "rpc": "127.0.0.1", "serf": "127.0.0.1"},
			"ports":     object{"http": l.port(http), "rpc": l.port(portNomadRPC), "serf": l.port(portNomadSerf)},
			"acl":       object{"enabled": true},
			"limits":    object{"http_max_conns_per_client": 0, "rpc_max_conns_per_client": 0},
			// Nomad needs no Consul here. Left alone it would find the user's, and join their cluster.
			"consul": object{"address": "unix://" + l.shared("run", "no-consul"), "auto_advertise": false, "server_auto_join": false, "client_auto_join": false},
		}
		maps.Copy(config, own)
		return config
	})
}

func (l *launch) startNomad(ctx context.Context) error {
	admin, err := nomadClient(l.url(portNomad), l.secrets.get(nomadManagement))
	if err != nil {
		return err
	}
	server, err := l.nomadAgent(NomadServer, l.uid(NomadServer), portNomad, object{"server": object{
		"enabled": true, "bootstrap_expect": 1, "raft_multiplier": 1, "encrypt": l.secrets.get(nomadGossip),
	}})
	if err != nil {
		return err
	}
	if err := l.run(ctx, server, func(ctx context.Context) error { return l.configureNomad(ctx, admin) }); err != nil {
		return err
	}
	l.report("The Nomad server is up")
	return l.startNomadClient(ctx)
}

func (l *launch) configureNomad(ctx context.Context, admin *nomad.Client) error {
	query, write := new(nomad.QueryOptions).WithContext(ctx), new(nomad.WriteOptions).WithContext(ctx)
	if _, _, err := admin.ACLTokens().Self(query); err != nil {
		if _, _, bootstrapErr := admin.ACLTokens().BootstrapOpts(l.secrets.get(nomadManagement), write); bootstrapErr != nil {
			return err
		}
	}
	for holder, rules := range nomadPolicies {
		name := "yurt-" + holder
		if _, err := admin.ACLPolicies().Upsert(&nomad.ACLPolicy{Name: name, Rules: rules}, write); err != nil {
			return err
		}
		if err := l.secrets.ensure(nomadTokenPrefix+holder, func() (string, error) {
			token, _, err := admin.ACLTokens().Create(&nomad.ACLToken{Name: name, Type: "client", Policies: []string{name}}, write)
			if err != nil {
				return "", err
			}
			return token.SecretID, nil
		}); err != nil {
			return err
		}
	}
	return l.nomadCanSign(ctx)
}

// nomadCanSign must pass before the client starts: one that recovers its tasks
// before the server can sign their identities kills them.
func (s *Stack) nomadCanSign(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	anonymous, err := nomadClient(s.url(portNomad), "")
	if err != nil {
		return err
	}
	defer anonymous.Close()
	var signing struct{ Keys []any }
	if _, err := anonymous.Raw().Query("/.well-known/jwks.json", &signing, new(nomad.QueryOptions).WithContext(ctx)); err != nil || len(signing.Keys) == 0 {
		return errors.Join(errors.New("the Nomad server has no signing key yet"), err)
	}
	return nil
}

func (l *launch) startNomadClient(ctx context.Context) error {
	// The driver keeps what direct mode has left for as long as this is there.
	if err := os.RemoveAll(l.path("conf", driverConfigFile)); err != nil {
		return err
	}
	client, err := l.nomadAgent(NomadClient, 0, portNomadClient, object{
		"plugin_dir": l.shared("plugins"),
		"plugin":     []object{{driverBinary: []object{{"config": []object{l.driverConfig()}}}}},
		// Without publishing, Nomad does not ask the driver for tasks' stats at all.
		"telemetry": object{"collection_interval": "5s", "publish_allocation_metrics": true},
		"client": object{
			"enabled": true, "servers": []string{l.address(portNomadRPC)}, "network_interface": "lo",
			"alloc_mounts_dir": l.shared("data", NomadClient, "alloc_mounts"),
			"reserved":         object{"memory": 512},
			"gc_max_allocs":    20000, "gc_disk_usage_threshold": 99, "gc_inode_usage_threshold": 99,
			"options": object{
				"driver.allowlist": task.Driver,
				// The first four would probe the clouds' metadata addresses.
				"fingerprint.denylist": "env_aws,env_gce,env_azure,env_digitalocean,consul,vault",
			},
		},
	})
	if err != nil {
		return err
	}
	client.Inputs += l.driverDigest
	agent, err := nomadClient(l.url(portNomadClient), l.secrets.get(nomadManagement))
	if err != nil {
		return err
	}
	return l.run(ctx, client, func(ctx context.Context) error {
		if err := l.driverAnswers(ctx); err != nil {
			return l.explainDriver(ctx, agent, err)
		}
		return nil
	})
}

// explainDriver gives up on a driver that this run of the client has found unhealthy.
func (l *launch) explainDriver(ctx context.Context, client *nomad.Client, cause error) error {
	if driver, err := driverInfo(ctx, client); err == nil && !driver.Healthy && driver.UpdateTime.After(l.began) {
		return hopeless{fmt.Errorf("its driver is unhealthy: %s", driver.HealthDescription)}
	}
	return cause
}

func driverInfo(ctx context.Context, client *nomad.Client) (*nomad.DriverInfo, error) {
	nodes, _, err := client.Nodes().List((&nomad.QueryOptions{Filter: fmt.Sprintf("Name == %q", hostName)}).WithContext(ctx))
	if err != nil {
		return nil, err
	}
	if len(nodes) == 0 || nodes[0].Drivers[task.Driver] == nil {
		return nil, errors.New("the Nomad client has not reported the driver")
	}
	return nodes[0].Drivers[task.Driver], nil
}
