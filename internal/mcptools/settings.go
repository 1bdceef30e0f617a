package mcptools

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/policy"
	"github.com/yurt-sandbox/yurt/internal/strictjson"
)

const (
	defaultTTL, maxTTL                                 = time.Hour, 365 * 24 * time.Hour
	defaultSandboxes, maxSandboxes                     = 5, 1000
	minOutputBytes, defaultOutputBytes, maxOutputBytes = 1 << 10, 16 << 10, 1 << 20
	maxMB                                              = 256 << 10
)

// Settings are the operator's. No tool's argument changes one.
type Settings struct {
	Policy
	// OutputBytes is the most that a result holds of a command's output, a file or a folder.
	OutputBytes int
}

// Policy decides what sandboxes a server makes, and so which it may use.
type Policy struct {
	// Name tells apart servers whose policies are otherwise the same.
	Name        string
	UserID      string
	Network     api.Network
	Templates   []string
	Size        api.Resources
	TTL         time.Duration
	Sandboxes   int
	PublicPorts bool
}

// AddFlags sets the defaults, and gives all but the network a flag.
func (s *Settings) AddFlags(flags *pflag.FlagSet) {
	flags.StringSliceVarP(&s.Templates, "template", "t", []string{api.DefaultTemplate}, "a template that the model may choose; the first is its default")
	flags.IntVar(&s.Size.VCPUs, "vcpus", 0, "each sandbox's virtual CPUs")
	flags.IntVar(&s.Size.MemoryMB, "memory-mb", 0, "each sandbox's memory in MiB")
	flags.IntVar(&s.Size.DiskMB, "disk-mb", 0, "each sandbox's disk in MiB")
	flags.DurationVar(&s.TTL, "ttl", defaultTTL, "delete a sandbox this long after the last tool call on it")
	flags.IntVar(&s.Sandboxes, "max-sandboxes", defaultSandboxes, "how many sandboxes there may be at once")
	flags.BoolVar(&s.PublicPorts, "public-ports", false, "let the model open a port to anyone")
	flags.StringVar(&s.UserID, "user-id", "", "the end user whose credentials the sandboxes get")
	flags.StringVar(&s.Name, "name", "", "servers with the same name and policy share their sandboxes (default the key's id)")
	flags.IntVar(&s.OutputBytes, "max-output-bytes", defaultOutputBytes, "trim each result to about this")
}

// ParseQuery reads settings from a URL, where they have the names of the flags of `yurt mcp`.
func ParseQuery(query url.Values) (s Settings, _ error) {
	var allow, deny, credentials []string
	var document string
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	s.AddFlags(flags)
	flags.StringSliceVar(&allow, "allow", nil, "")
	flags.StringSliceVar(&deny, "deny", nil, "")
	flags.StringSliceVar(&credentials, "credential", nil, "")
	flags.StringVar(&document, "policy", "", "")
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if err := setFlag(flags, name, query[name]); err != nil {
			return s, err
		}
	}
	if document != "" {
		if err := decodeStrictly(document, &s.Network); err != nil {
			return s, fmt.Errorf("the query parameter policy must be a network policy in JSON: %w", err)
		}
	}
	s.Network.Allow, s.Network.Deny = append(s.Network.Allow, api.Hosts(allow...)...), append(s.Network.Deny, api.Hosts(deny...)...)
	s.Network.Credentials = append(s.Network.Credentials, credentials...)
	return s, nil
}

func decodeStrictly(document string, into any) error {
	decoder := json.NewDecoder(strings.NewReader(document))
	decoder.DisallowUnknownFields()
	// A decoder alone would pass over whatever follows the first value.
	return cmp.Or(json.Unmarshal([]byte(document), new(json.RawMessage)), decoder.Decode(into), strictjson.CheckUnique([]byte(document)))
}

func setFlag(flags *pflag.FlagSet, name string, values []string) error {
	flag := flags.Lookup(name)
	if flag == nil {
		var known []string
		flags.VisitAll(func(flag *pflag.Flag) { known = append(known, flag.Name) })
		return fmt.Errorf("the query parameter %.64q is unknown; there are %s", name, strings.Join(known, ", "))
	}
	if _, list := flag.Value.(pflag.SliceValue); !list && len(values) > 1 {
		return fmt.Errorf("the query parameter %s is given twice", name)
	}
	for _, value := range values {
		// A list's flag would drop all that follows a line break.
		if value == "" || name != "policy" && strings.ContainsAny(value, "\r\n") {
			return fmt.Errorf("the query parameter %s is empty or has a line break; give it a value, or leave it out", name)
		}
		if flag.Value.Set(value) != nil {
			kinds := map[string]string{"int": "a whole number", "bool": "true or false", "duration": "a time such as 30m"}
			return fmt.Errorf("the query parameter %s is %.64q, and must be %s", name, value, cmp.Or(kinds[flag.Value.Type()], "a list with commas"))
		}
	}
	return nil
}

// standard checks the settings, and spells the network as a sandbox's record will.
func (s Settings) standard() (Settings, error) {
	if !onlyLists(s.Network) {
		return s, errors.New("policy takes only allow, deny and credentials")
	}
	allow, allowErr := policy.Standardise("allow", s.Network.Allow)
	deny, denyErr := policy.Standardise("deny", s.Network.Deny)
	network := api.Network{Allow: allow, Deny: deny}
	for _, name := range s.Network.Credentials {
		network.Credentials = append(network.Credentials, strings.TrimSpace(name))
	}
	s.Network = network
	switch {
	case s.TTL < time.Second || s.TTL > maxTTL:
		return s, fmt.Errorf("ttl is %v, and must be from a second to 365 days", s.TTL)
	case len(s.Templates) == 0 || slices.Contains(s.Templates, ""):
		return s, errors.New("template is empty; give it a value, or leave it out")
	}
	// A size is checked here too, since otherwise only the model would hear of a mistake.
	return s, cmp.Or(allowErr, denyErr,
		inRange("max-sandboxes", s.Sandboxes, 1, maxSandboxes), inRange("max-output-bytes", s.OutputBytes, minOutputBytes, maxOutputBytes),
		inRange("vcpus", cmp.Or(s.Size.VCPUs, 1), 1, 32), inRange("memory-mb", cmp.Or(s.Size.MemoryMB, 128), 128, maxMB), inRange("disk-mb", cmp.Or(s.Size.DiskMB, 1024), 1024, maxMB))
}

func inRange(name string, value, least, most int) error {
	if value < least || value > most {
		return fmt.Errorf("%s is %d, and must be from %d to %d", name, value, least, most)
	}
	return nil
}
