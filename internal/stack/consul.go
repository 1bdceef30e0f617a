package stack

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"

	consul "github.com/hashicorp/consul/api"

	"github.com/yurt-sandbox/yurt/internal/setup"
	"github.com/yurt-sandbox/yurt/terraform/platform/policies"
)

var consulPolicies = map[string]string{Control: policies.ConsulControl, operatorTokenHolder: policies.ConsulReader, Host: policies.ConsulHost}

func (l *launch) startConsul(ctx context.Context) error {
	modern, err := consulHasGRPCTLS(ctx)
	if err != nil {
		return err
	}
	management := l.secrets.get(consulManagement)
	ports := object{"http": l.port(portConsul), "server": l.port(portConsulRPC), "serf_lan": l.port(portConsulSerf), "serf_wan": -1, "dns": -1, "grpc": -1}
	tokens := object{"agent": management, "master": management}
	if modern {
		ports["grpc_tls"], tokens = -1, object{"agent": management, "initial_management": management}
	}
	service, err := l.agent(Consul, "consul", l.uid(Consul), []string{"agent", "-config-file"}, func(dataDir string) object {
		return object{
			"server": true, "bootstrap": true, "node_name": hostName, "data_dir": dataDir, "log_level": "warn",
			"bind_addr": "127.0.0.1", "client_addr": "127.0.0.1", "ports": ports,
			"encrypt": l.secrets.get(consulGossip), "disable_update_check": true,
			"connect":     object{"enabled": false},
			"performance": object{"raft_multiplier": 1},
			"acl":         object{"enabled": true, "default_policy": "deny", "tokens": tokens},
		}
	})
	if err != nil {
		return err
	}
	client, err := consul.NewClient(&consul.Config{Address: l.address(portConsul), Scheme: "http", Token: management})
	if err != nil {
		return err
	}
	err = l.run(ctx, service, func(ctx context.Context) error {
		for holder, rules := range consulPolicies {
			if err := l.ensureConsulToken(ctx, client.ACL(), holder, rules); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		l.report("Consul is up")
	}
	return err
}

func (l *launch) ensureConsulToken(ctx context.Context, acl *consul.ACL, holder, rules string) error {
	options := new(consul.WriteOptions).WithContext(ctx)
	written, _, err := acl.PolicyList(new(consul.QueryOptions).WithContext(ctx))
	if err != nil {
		return err
	}
	policy, save := &consul.ACLPolicy{Name: "yurt-" + holder, Rules: rules}, acl.PolicyCreate
	for _, existing := range written {
		if existing.Name == policy.Name {
			policy.ID, save = existing.ID, acl.PolicyUpdate
		}
	}
	if _, _, err := save(policy, options); err != nil {
		return err
	}
	return l.secrets.ensure(consulTokenPrefix+holder, func() (string, error) {
		token, _, err := acl.TokenCreate(&consul.ACLToken{Description: policy.Name, Policies: []*consul.ACLTokenPolicyLink{{Name: policy.Name}}}, options)
		if err != nil {
			return "", err
		}
		return token.SecretID, nil
	})
}

// consulHasGRPCTLS is true from 1.14, which opens that port unless told not to.
// Earlier versions refuse the setting.
func consulHasGRPCTLS(ctx context.Context) (bool, error) {
	program, err := setup.Find("consul")
	if err != nil {
		return false, err
	}
	banner, err := exec.CommandContext(ctx, program, "version").Output()
	if err != nil {
		return false, fmt.Errorf("run %s: %w", program, err)
	}
	match := regexp.MustCompile(`(\d+)\.(\d+)\.`).FindSubmatch(banner)
	if match == nil {
		return false, fmt.Errorf("%s gave no version: %s", program, banner)
	}
	major, _ := strconv.Atoi(string(match[1]))
	minor, _ := strconv.Atoi(string(match[2]))
	return major > 1 || minor >= 14, nil
}
