package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// becomeRoot returns at once for root, and otherwise runs this command line again
// under sudo in place of this process.
func becomeRoot(why string) error {
	if os.Geteuid() == 0 {
		return nil
	}
	sudo, err := exec.LookPath("sudo")
	if err != nil {
		return errors.New("root is needed " + why + ", and sudo is not installed; run this as root")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// Named and not given, since a command line is public and a proxy's URL can hold a password.
	var kept []string
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "YURT_") && name != "YURT_API_KEY" || strings.HasSuffix(strings.ToLower(name), "_proxy") || name == accessKeyVariable || name == secretKeyVariable {
			kept = append(kept, name)
		}
	}
	argv := []string{"sudo"}
	if len(kept) > 0 {
		argv = append(argv, "--preserve-env="+strings.Join(kept, ","))
	}
	fmt.Fprintf(os.Stderr, "Using sudo %s.\n", why)
	return syscall.Exec(sudo, slices.Concat(argv, []string{"env", "PATH=" + os.Getenv("PATH"), self}, os.Args[1:]), os.Environ())
}

// invoker is the user behind sudo, or 0.
func invoker() int {
	uid, _ := strconv.Atoi(os.Getenv("SUDO_UID"))
	return uid
}
