package slot

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/driver/machine"
)

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.Read(data)
	return data
}

// newID names a file, or a base.
func newID() string { return hex.EncodeToString(randomBytes(8)) }

func newMachineID() string { return hex.EncodeToString(randomBytes(16)) }

func identify(ctx context.Context, vm *machine.Machine, hostname, machineID string, env map[string]string) error {
	err := vm.Agent.Identify(ctx, agent.Identity{
		Name:     agent.Name{Hostname: hostname, MachineID: machineID},
		Entropy:  randomBytes(32),
		UnixNano: time.Now().UnixNano(),
		Env:      env,
	})
	if err != nil {
		return fmt.Errorf("give the guest its identity: %w", err)
	}
	return nil
}
