package stack

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/pool"
	"github.com/yurt-sandbox/yurt/interpreter"
)

// ReserveMB is the memory that direct mode leaves to the services and the rest of the machine.
const ReserveMB = 1024

// DirectOptions change the settings of direct mode. What is left unset keeps the last.
type DirectOptions struct {
	On *bool
	// MemoryLimitMB is 0 for all but ReserveMB.
	MemoryLimitMB *int
	// Each of SetPools is NAME, and then any of a Definition's settings, with commas between.
	SetPools, RemovePools []string
}

// directSettings are kept while the stack runs with Nomad, and do nothing then.
type directSettings struct {
	Direct        bool `json:"direct,omitempty"`
	MemoryLimitMB int  `json:"memory_limit_mb,omitempty"`
	// Pools has those that were added or changed.
	Pools map[string]pool.Definition `json:"pools,omitempty"`
}

func (s *Stack) applyDirect(options DirectOptions) error {
	if options.On != nil && *options.On != s.Direct {
		// Each mode would be blind to the other's VMs. A record lasts until `down`, even if its process has died.
		if slices.ContainsFunc(s.services(), func(name string) bool { record, _ := s.dirs().Lookup(name); return record.Starts > 0 }) {
			return errors.New("the stack can change its mode only while it is down; run `yurt down` first, which saves its sandboxes")
		}
		s.Direct = *options.On
	}
	if !s.Direct {
		if options.MemoryLimitMB != nil || len(options.SetPools)+len(options.RemovePools) > 0 {
			return errors.New("--memory-limit-mb, --pool and --remove-pool go with --direct; under Nomad a pool is a job")
		}
		return nil
	}
	if s.MemoryLimitMB = *cmp.Or(options.MemoryLimitMB, &s.MemoryLimitMB); s.MemoryLimitMB < 0 {
		return fmt.Errorf("--memory-limit-mb is %d, and cannot be negative", s.MemoryLimitMB)
	}
	for _, name := range options.RemovePools {
		if _, builtIn := s.builtInPools()[name]; builtIn {
			return fmt.Errorf("pool %s is built in; `--pool %[1]s,warm=0` keeps nothing warm in it", name)
		} else if _, known := s.Pools[name]; !known {
			return fmt.Errorf("there is no pool %q to remove; `yurt pool ls` lists them", name)
		}
		delete(s.Pools, name)
	}
	for _, text := range options.SetPools {
		if err := s.setPool(text); err != nil {
			return fmt.Errorf("--pool %s: %w", text, err)
		}
	}
	for name, definition := range s.pools() {
		if needs := definition.Pool(name).Shape.ReservedMB(); needs > s.memoryLimitMB() {
			return fmt.Errorf("a sandbox of pool %s needs %d MiB, and the limit is %d; raise --memory-limit-mb, or lower it with `--pool %[1]s,memory_mb=N`",
				name, needs, s.memoryLimitMB())
		}
	}
	return nil
}

func (s *Stack) setPool(text string) error {
	parts := strings.Split(text, ",")
	name := strings.TrimSpace(parts[0])
	switch {
	case strings.Contains(name, "="):
		return errors.New("the pool's name comes first, as in large,memory_mb=2048")
	case name == interpreter.Template && s.NoInterpreter:
		return errors.New("that pool needs --code-interpreter")
	}
	definition := cmp.Or(s.pools()[name], pool.DefaultDefinition)
	for _, setting := range parts[1:] {
		if err := definition.Set(setting); err != nil {
			return err
		}
	}
	if s.Pools == nil {
		s.Pools = map[string]pool.Definition{}
	}
	s.Pools[name] = definition
	return definition.Pool(name).Invalid
}

func (s *Stack) builtInPools() map[string]pool.Definition {
	pools := map[string]pool.Definition{api.DefaultTemplate: pool.DefaultDefinition}
	if !s.NoInterpreter {
		code := pool.DefaultDefinition
		code.Template, code.Warm, code.MemoryMB = interpreter.Template, interpreterWarm, interpreterMB
		pools[interpreter.Template] = code
	}
	return pools
}

func (s *Stack) pools() map[string]pool.Definition {
	pools := s.builtInPools()
	if maps.Copy(pools, s.Pools); s.NoInterpreter {
		delete(pools, interpreter.Template)
	}
	return pools
}

func (s *Stack) memoryLimitMB() int {
	var system unix.Sysinfo_t
	_ = unix.Sysinfo(&system)
	return cmp.Or(s.MemoryLimitMB, max(0, int(system.Totalram*uint64(system.Unit)>>20)-ReserveMB))
}

const (
	poolsFile        = "pools.json"
	driverConfigFile = "driver.json"
)
