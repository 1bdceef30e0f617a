package e2e_test

import (
	"encoding/json"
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

const prometheusAddress = "127.0.0.1:11009"

// startPrometheus runs the example as it is shipped, with a token that has the policy which that names.
func startPrometheus(t *testing.T) {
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
	server := exec.Command(Must(setup.Find("prometheus"))(t), "--web.listen-address", prometheusAddress)
	server.Dir, server.Env, server.Stderr, server.SysProcAttr = dir, cleanEnv(), &log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Check(t, server.Start())
	t.Cleanup(func() {
		if _, _ = server.Process.Kill(), server.Wait(); t.Failed() {
			t.Log(log.String())
		}
	})
}

func wantEachServiceScraped(t *testing.T) {
	type target struct {
		Labels            struct{ Job, Instance string }
		ScrapeURL, Health string
	}
	Eventually(t, func() error {
		response, err := http.Get("http://" + prometheusAddress + "/api/v1/targets")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		var answer struct {
			Data struct{ ActiveTargets []target }
		}
		err = json.NewDecoder(response.Body).Decode(&answer)
		var seen []string
		for _, target := range answer.Data.ActiveTargets {
			seen = append(seen, strings.Join([]string{target.Labels.Job, target.Labels.Instance, target.ScrapeURL, target.Health}, " "))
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
