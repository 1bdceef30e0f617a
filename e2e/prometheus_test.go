package e2e_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	consul "github.com/hashicorp/consul/api"
	promapi "github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"

	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/monitor/monitortest"
	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func shipped(t testing.TB, path string) string {
	return string(Must(os.ReadFile(filepath.Join(Root(), path)))(t))
}

// wantNamedMetricsToExist needs a stack that has done something of everything.
func wantNamedMetricsToExist(t *testing.T) {
	served := map[string]bool{}
	for _, scrape := range scrapeAll(t) {
		for name := range scrape {
			served[name] = true
		}
	}
	manual := shipped(t, "docs/monitoring.md")
	for _, name := range regexp.MustCompile(`\byurt_[a-z_]*[a-z]\b`).FindAllString(manual+shipped(t, "monitoring/alerts.yml"), -1) {
		Equal(t, "whether "+name+" is served", served[monitortest.Family(name)], true)
	}
	for name := range served {
		Equal(t, "whether the manual has "+name, !strings.HasPrefix(name, "yurt_") || strings.Contains(manual, "`"+name+"`"), true)
	}
}

// startPrometheus runs the example as it is shipped, with a token that has the policy which that names.
func startPrometheus(t *testing.T) promv1.API {
	const address = "127.0.0.1:11009"
	var tokens map[string]string
	Check(t, atomicfile.ReadJSON(filepath.Join(local.Root, "secrets", "tokens.json"), &tokens))
	acl := consulAPI(t, tokens["consul_management_token"]).ACL()
	policy, _, err := acl.PolicyCreate(&consul.ACLPolicy{Name: "yurt-prometheus", Rules: shipped(t, "terraform/platform/policies/consul-prometheus.hcl")}, nil)
	Check(t, err)
	t.Cleanup(func() { Must(acl.PolicyDelete(policy.ID, nil))(t) })
	token, _, err := acl.TokenCreate(&consul.ACLToken{Policies: []*consul.ACLTokenPolicyLink{{ID: policy.ID}}}, nil)
	Check(t, err)

	dir := t.TempDir()
	config := strings.NewReplacer("127.0.0.1:8500", strings.TrimPrefix(access.ConsulAddr, "http://"), "15s", "2s").Replace(shipped(t, "monitoring/prometheus.yml"))
	for name, text := range map[string]string{"prometheus.yml": config, "alerts.yml": shipped(t, "monitoring/alerts.yml"), "consul-token": token.SecretID} {
		Check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	var log strings.Builder
	server := exec.Command(Must(setup.Find("prometheus"))(t), "--web.listen-address", address)
	server.Dir, server.Env, server.Stderr, server.SysProcAttr = dir, cleanEnv(), &log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Check(t, server.Start())
	t.Cleanup(func() {
		if _, _ = server.Process.Kill(), server.Wait(); t.Failed() {
			t.Log(log.String())
		}
	})
	return promv1.NewAPI(Must(promapi.NewClient(promapi.Config{Address: "http://" + address, Client: http.DefaultClient}))(t))
}

func wantEachServiceScraped(t *testing.T, prometheus promv1.API) {
	Eventually(t, func() error {
		targets, err := prometheus.Targets(t.Context())
		var seen []string
		for _, target := range targets.Active {
			seen = append(seen, fmt.Sprint(target.Labels["job"], " ", target.Labels["instance"], " ", target.ScrapeURL, " ", target.Health))
		}
		var wanted []string
		for _, service := range monitored {
			wanted = append(wanted, "yurt-"+service+" local "+local.MetricsURL(service)+" up")
		}
		if slices.Sort(seen); !slices.Equal(seen, slices.Sorted(slices.Values(wanted))) {
			return errors.Join(fmt.Errorf("Prometheus has %q", seen), err)
		}
		return nil
	})
}
