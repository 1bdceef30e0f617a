// Command yurt is Yurt's CLI, its one-machine stack and its three services.
package main

import (
	"os"

	"github.com/yurt-sandbox/yurt/internal/cli"
)

func main() { os.Exit(cli.Main()) }
