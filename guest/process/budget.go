package process

import (
	"sync"
	"syscall"
)

// memoryBytes is all that the guest's kernel has to give.
var memoryBytes = sync.OnceValue(func() int {
	var system syscall.Sysinfo_t
	_ = syscall.Sysinfo(&system)
	return int(system.Totalram) * int(system.Unit)
})

// fitted scales a budget of the agent's down in a small guest, which the agent could
// otherwise exhaust by itself.
func fitted(budget int) int {
	// A little under what a guest of 256 MiB has.
	const roomy = 192 << 20
	return budget * min(memoryBytes(), roomy) / roomy
}
