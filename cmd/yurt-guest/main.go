// Command yurt-guest is the init process and agent inside every sandbox, and its modprobe.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/yurt-sandbox/yurt/guest"
	"github.com/yurt-sandbox/yurt/guest/modules"
)

func main() {
	if filepath.Base(os.Args[0]) == filepath.Base(modules.Program) {
		if err := modules.Modprobe(os.Args[1:]); err != nil {
			fmt.Fprintln(os.Stderr, "modprobe:", err)
			os.Exit(1)
		}
		return
	}
	// The kernel panics when init exits, which ends the VM with this on its console.
	fmt.Fprintln(os.Stderr, "yurt-guest:", guest.Run())
	os.Exit(1)
}
