package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/e2e/testnet"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// auditOf reads every page, oldest first.
func auditOf(t testing.TB, client *api.Client, filter api.AuditFilter) (events []api.AuditEvent) {
	t.Helper()
	for cursor := new(""); cursor != nil; {
		filter.Cursor = *cursor
		page := Must(client.Audit(t.Context(), filter))(t)
		events, cursor = append(events, page.Items...), page.NextCursor
	}
	slices.Reverse(events)
	return events
}

func TestTheAuditLogSaysWhatHappenedAndWho(t *testing.T) {
	began, tenant := time.Now(), newTenant(t, "audited", "one", true)
	store(t, tenant, api.Owner{}, "audited", boundTo("audited.test"))
	g := newGuestOf(t, tenant, api.CreateSandbox{UserID: "ann", Network: new(using("audited", "audited.test"))})
	g.get(t, "https://audited.test/a%2Fb?private=1").want(t, http.StatusOK, "")
	ask(g.dial(t, testnet.Public+":80"), "PUT /c?private=2 HTTP/1.1", "Host: Refused.test").want(t, http.StatusForbidden, "")
	say(g.dial(t, testnet.Public+":"+testnet.EchoPort), "refused")
	Must(tenant.SetCeiling(t.Context(), api.ScopeOrg, api.Ceiling{Deny: api.Hosts("a.test")}))(t)
	Check(t, tenant.DeleteCredential(t.Context(), api.Owner{}, "audited"))

	auditOf(t, tenant, api.AuditFilter{Sandbox: g.id})
	events := auditOf(t, tenant, api.AuditFilter{Limit: 3})
	keyID, _, _ := strings.Cut(events[0].Detail, ",")
	var lines []string
	for _, e := range events {
		line := fmt.Sprintln(e.Verdict, e.Actor, e.Action, e.Sandbox, e.UserID, e.Credential, e.Protocol, e.Method, e.Host, e.Path, e.Rule)
		lines = append(lines, strings.NewReplacer(keyID, "KEY", g.id, "SANDBOX").Replace(strings.Join(strings.Fields(line), " ")))
	}
	// Under sudo, the operator is whoever ran the tests.
	Contains(t, "the first event", lines[0], "changed operator:")
	Equal(t, "the rest", strings.Join(lines[1:], "\n"), `changed KEY credential.set audited
changed KEY network.set SANDBOX ann
injected SANDBOX ann audited https GET audited.test /a%2Fb the sandbox's policy allows "audited.test"
denied SANDBOX ann http PUT refused.test /c the sandbox's policy does not allow refused.test:80
denied SANDBOX ann tcp 203.0.113.10 the sandbox's policy does not allow 203.0.113.10:5432
changed KEY ceiling.set
changed KEY credential.delete audited`)

	for count, filter := range map[int]api.AuditFilter{
		0: {Until: began}, 1: {Host: "REFUSED.test."}, 2: {Verdict: api.VerdictDenied}, 3: {Credential: "audited"}, 4: {UserID: "ann"}, 8: {Since: began},
	} {
		Equal(t, fmt.Sprintf("the events for %+v", filter), len(auditOf(t, tenant, filter)), count)
	}
	Equal(t, "the events that another project of the organisation sees", len(auditOf(t, newTenant(t, "audited", "two", false), api.AuditFilter{})), 2)
	_, err := client.Audit(t.Context(), api.AuditFilter{Sandbox: g.id})
	wantProblem(t, err, api.CodeSandboxNotFound, g.id)

	command := yurt("audit", "--verdict", "injected", "--json")
	command.Env = append(command.Env, "YURT_API_KEY="+tenant.Key)
	var printed []api.AuditEvent
	Check(t, json.Unmarshal([]byte(outputOf(t, command)), &printed))
	Equal(t, "what `yurt audit` prints", fmt.Sprint(printed), fmt.Sprint(events[3:4]))
}

func TestTheAuditLogLosesNothingWhileTheControlPlaneIsDown(t *testing.T) {
	store(t, client, api.Owner{}, "unheard", boundTo("unheard.test"))
	down := make(chan struct{})
	world.Serve("starter.test", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-down }))
	g := newGuest(t, using("unheard", "unheard.test", "starter.test"))
	background(t, g.id, api.RunCommand{Cmd: "curl -s http://starter.test 'https://unheard.test/[1-20]' 'https://unheard.test:8443/[1-5]' http://unheard.test/finished"})
	awaitArrival(t, "starter.test", 1)

	release := hold(t, stack.Control)
	close(down)
	awaitArrival(t, "unheard.test/finished", 1)
	kill(t, pidOf(t, stack.Gateway))
	release()
	awaitHealthy(t)
	Eventually(t, func() error {
		counts := map[api.Verdict]int{}
		for _, event := range auditOf(t, client, api.AuditFilter{Host: "unheard.test"}) {
			counts[event.Verdict]++
		}
		if fmt.Sprint(counts) != "map[denied:5 injected:20]" {
			return fmt.Errorf("the log has %v", counts)
		}
		return nil
	})
}
