// Command yurt-guest is the init process and agent inside every sandbox.
package main

import (
	"fmt"
	"os"

	"github.com/yurt-sandbox/yurt/guest"
)

func main() {
	// The kernel panics when init exits, which ends the VM with this on its console.
	fmt.Fprintln(os.Stderr, "yurt-guest:", guest.Run())
	os.Exit(1)
}
