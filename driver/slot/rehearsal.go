package slot

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/driver/machine"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// tidyTime is for what the guest does after a command, which would otherwise be left for the claim.
const tidyTime = 50 * time.Millisecond

// awaitedFor is how long the sandbox that a slot was started for has to claim it.
var awaitedFor = time.Second

// Exercise rehearses a claim, a network and a first command, so that the real ones find their
// pages resident and, under emulation, their code translated.
func Exercise(ctx context.Context, vm *machine.Machine, machineID string) error {
	// A full disk, say, is no reason to withhold the VM.
	if err := vm.Agent.Rehearse(ctx); err != nil && !agent.HasCode(err, agent.CodeFault) {
		return fmt.Errorf("rehearse a network's set-up: %w", err)
	}
	for _, command := range []agent.Start{{Shell: "echo"}, {Argv: []string{"/bin/true"}}} {
		if err := identify(ctx, vm, "yurt", machineID, nil); err != nil {
			return err
		}
		command.ID, command.Follow, command.Unlisted = rand.Text(), true, true
		// An image need not have either program.
		if _, err := vm.Agent.Start(ctx, command, nil, agent.Stream{}); err != nil && !agent.HasCode(err, agent.CodeExecutableNotFound) {
			return fmt.Errorf("run a first command: %w", err)
		}
	}
	beacon.Sleep(ctx, tidyTime)
	return context.Cause(ctx)
}

// rehearseIfLeft is for an awaited slot, whose sandbox may have found another.
func (s *Slot) rehearseIfLeft(after time.Duration) {
	beacon.Wait(context.Background(), s.done, after)
	s.changing.Lock()
	defer s.changing.Unlock()
	s.manager.mu.Lock()
	vacant := s.vacant()
	s.manager.mu.Unlock()
	if !vacant {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), identifyTimeout)
	defer cancel()
	vm := s.machine()
	err := vm.Resume(ctx)
	if err == nil {
		err = Exercise(ctx, vm, s.MachineID)
	}
	if err == nil {
		err = vm.Pause(ctx)
	}
	if err != nil {
		s.End(Exit{Reason: "the VM failed its rehearsal: " + err.Error(), Fault: true})
	}
}
