package mcptools

import (
	"fmt"
	"net/url"
	"reflect"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func settingsOf(t *testing.T, query string) (Settings, error) {
	settings, err := ParseQuery(Must(url.ParseQuery(query))(t))
	if err != nil {
		return settings, err
	}
	return settings.standard()
}

func TestAQueryGivesTheSettings(t *testing.T) {
	got := Must(settingsOf(t, `allow=A.test,b.test&allow=c.test:22&deny=https://d.test/&credential=+key&policy={"allow":[{"host":"e.test","methods":["GET"]}]}`+
		`&template=web&template=base&vcpus=2&memory-mb=512&disk-mb=2048&ttl=30m&max-sandboxes=3&public-ports=true&user-id=u&name=n&max-output-bytes=2000`))(t)
	want := Settings{OutputBytes: 2000, Policy: Policy{
		Name: "n", UserID: "u", Templates: []string{"web", "base"}, Size: api.Resources{VCPUs: 2, MemoryMB: 512, DiskMB: 2048}, TTL: 30 * time.Minute, Sandboxes: 3, PublicPorts: true,
		Network: api.Network{
			Allow: append([]api.Rule{{Host: "e.test", Methods: []string{"GET"}}}, api.Hosts("a.test", "b.test", "c.test:22")...), Deny: api.Hosts("d.test"), Credentials: []string{"key"},
		},
	}}
	// The control plane spells it once more, and must arrive at the same.
	if again := Must(got.standard())(t); !reflect.DeepEqual(got, want) || !reflect.DeepEqual(again, want) {
		t.Errorf("got %+v and then %+v, want %+v", got, again, want)
	}
	Equal(t, "whether no query is the default policy", Must(settingsOf(t, "max-output-bytes=2000"))(t).isDefault(), true)
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for query, cause := range map[string]string{
		"alow=a.test":                    `"alow" is unknown`,
		"deny=":                          "deny is empty",
		"deny=a.test%0Ab.test":           "line break",
		"deny=a.test,":                   "deny[1]",
		"allow=a.test/path":              "allow[0]",
		"template=base,":                 "template is empty",
		"ttl=1h&ttl=2h":                  "ttl is given twice",
		"ttl=0":                          "ttl is 0s",
		"ttl=60":                         "a time such as",
		"max-sandboxes=0":                "max-sandboxes is 0",
		"max-sandboxes=1001":             "max-sandboxes is 1001",
		"max-output-bytes=1023":          "max-output-bytes is 1023",
		"vcpus=-1":                       "vcpus is -1",
		"memory-mb=127":                  "memory-mb is 127",
		"disk-mb=262145":                 "disk-mb is 262145",
		"public-ports=no":                "true or false",
		`policy={"headers":{"id":"h1"}}`: "only allow, deny and credentials",
		`policy={"denny":[]}`:            "denny",
		`policy={"deny":[],"deny":[]}`:   "deny",
		`policy={}{"deny":["a.test"]}`:   "after top-level value",
		`policy={"allow":[{"verbs":1}]}`: "verbs",
	} {
		_, err := settingsOf(t, query)
		Contains(t, query, fmt.Sprint(err), cause)
	}
}

func TestEveryPartOfAPolicyIsInItsFingerprint(t *testing.T) {
	seen := map[string]string{}
	for _, query := range []string{
		"", "name=a", "user-id=a", "allow=a.test", "deny=a.test", "credential=a", "template=a", "vcpus=2", "memory-mb=512", "disk-mb=2048", "ttl=2h", "max-sandboxes=6", "public-ports=true",
	} {
		fingerprint := Must(settingsOf(t, query))(t).fingerprint()
		if other, taken := seen[fingerprint]; taken {
			t.Errorf("%q and %q share their sandboxes", query, other)
		}
		seen[fingerprint] = query
	}
	Equal(t, "the policy that another spelling shares with", seen[Must(settingsOf(t, "allow=A.test.&max-output-bytes=2000"))(t).fingerprint()], "allow=a.test")
}

func TestASandboxThatIsWiderThanThePolicy(t *testing.T) {
	policy := Must(settingsOf(t, `policy={"allow":[{"host":"api.test","methods":["GET"]}]}&allow=*&deny=bad.test&credential=key&memory-mb=512`))(t)
	for name, c := range map[string]struct {
		change func(*api.Sandbox)
		want   string
	}{
		"as it was made":       {func(*api.Sandbox) {}, ""},
		"no network":           {func(s *api.Sandbox) { s.Network = nil }, ""},
		"another deny":         {func(s *api.Sandbox) { s.Network.Deny = api.Hosts("worse.test", "bad.test") }, ""},
		"no credential":        {func(s *api.Sandbox) { s.Network.Credentials = nil }, ""},
		"less memory":          {func(s *api.Sandbox) { s.Resources.MemoryMB = 511 }, ""},
		"another allow":        {func(s *api.Sandbox) { s.Network.Allow = append(api.Hosts("10.0.0.1"), s.Network.Allow...) }, "network"},
		"the wildcard alone":   {func(s *api.Sandbox) { s.Network.Allow = api.Hosts("*") }, "network"},
		"any method":           {func(s *api.Sandbox) { s.Network.Allow = api.Hosts("api.test", "*") }, "network"},
		"no deny":              {func(s *api.Sandbox) { s.Network.Deny = nil }, "network"},
		"header rules":         {func(s *api.Sandbox) { s.Network.Headers = &api.HeaderRules{ID: "h1"} }, "network"},
		"another credential":   {func(s *api.Sandbox) { s.Network.Credentials = []string{"key", "root"} }, "credentials"},
		"a user's credentials": {func(s *api.Sandbox) { s.UserID = "alice" }, "credentials"},
		"more memory":          {func(s *api.Sandbox) { s.Resources.MemoryMB = 513 }, "size"},
		"a volume":             {func(s *api.Sandbox) { s.Volumes = []api.Mount{{Name: "work"}} }, "volumes"},
		"every port public":    {func(s *api.Sandbox) { s.AllPorts = &api.AllPorts{Public: true} }, "ports"},
		"not yet ready":        {func(s *api.Sandbox) { s.State, s.ExpiresAt = api.StateCreating, nil }, ""},
		"no expiry":            {func(s *api.Sandbox) { s.ExpiresAt = nil }, "time to live"},
		"a suspend at expiry":  {func(s *api.Sandbox) { s.OnExpiry = api.ExpirySuspend }, "time to live"},
	} {
		sandbox := api.Sandbox{Network: new(policy.Network), Resources: api.Resources{VCPUs: 1, MemoryMB: 512}, ExpiresAt: new(time.Now()), OnExpiry: api.ExpiryDelete}
		c.change(&sandbox)
		Equal(t, name, policy.exceededBy(sandbox), c.want)
	}
}
