package stack

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/supervisor"
)

// loadEgress applies this run's changes to the remembered settings. They are among
// the secrets, since a proxy's URL can hold a password.
func (l *launch) loadEgress(change func(*upstream.Settings) error) error {
	path := l.path("secrets", "egress.json")
	if err := atomicfile.ReadJSON(path, &l.egress); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if change != nil {
		if err := change(&l.egress); err != nil {
			return err
		}
	}
	if len(l.egress.AllowPrivate) > 0 {
		l.report("Policies may name these private ranges: %s", strings.Join(l.egress.AllowPrivate, ", "))
	}
	return atomicfile.WriteJSON(path, l.egress, atomicfile.Options{Mode: 0o600})
}

// upstream describes the arguments and variables that the gateway and the control plane reach out by.
func (l *launch) upstream() (service supervisor.Service, _ error) {
	service.Argv, service.Env = []string{"--resolver", l.egress.Resolver}, []string{"YURT_UPSTREAM_PROXY=" + l.egress.Proxy}
	if l.egress.Megabits != 0 {
		service.Argv = append(service.Argv, "--sandbox-mbps", fmt.Sprint(l.egress.Megabits))
	}
	for _, opening := range l.egress.AllowPrivate {
		service.Argv = append(service.Argv, "--allow-private", opening)
	}
	var ports []string
	for p := range portCount {
		ports = append(ports, strconv.Itoa(l.port(p)))
	}
	service.Argv = append(service.Argv, "--own-ports", strings.Join(ports, ","))
	if l.egress.Roots == "" {
		return service, nil
	}
	const file = "upstream-ca.pem"
	service.Argv, service.Inputs = append(service.Argv, "--upstream-ca", l.shared("conf", file)), fmt.Sprintf("%x", sha256.Sum256([]byte(l.egress.Roots)))
	return service, atomicfile.Update(l.path("conf", file), []byte(l.egress.Roots), atomicfile.Options{Mode: 0o644})
}
