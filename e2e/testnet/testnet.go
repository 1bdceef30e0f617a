// Package testnet is a small internet for tests: a resolver and origins that
// record what reaches them, in network namespaces with no route to anything else.
package testnet

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/internal/thread"
)

// The addresses. Those from documentation ranges stand for public ones.
const (
	Public   = "203.0.113.10"
	Public2  = "203.0.113.20"
	PublicV6 = "2001:db8:1::10"
	// Opened is in OpenedRange, and Private is in no range that tests open.
	Opened      = "10.77.0.10"
	OpenedRange = "10.77.0.0/24"
	Private     = "10.78.0.10"
	// HostOwn is the test process's side of the link.
	HostOwn = "192.0.2.1"
)

const isolatedVariable = "YURT_TEST_ISOLATED"

// Isolate runs this program again in network and mount namespaces of its own, and exits
// with its code. In that second process it returns.
func Isolate() error {
	if os.Getenv(isolatedVariable) != "" {
		return ip("link set lo up")
	}
	// The death signal follows the thread that forked.
	runtime.LockOSThread()
	again := exec.Command("/proc/self/exe", os.Args[1:]...)
	again.Env, again.Stdout, again.Stderr = append(os.Environ(), isolatedVariable+"=1"), os.Stdout, os.Stderr
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if err := again.Run(); again.ProcessState == nil {
		return fmt.Errorf("enter a new network namespace, which needs root: %w", err)
	}
	os.Exit(again.ProcessState.ExitCode())
	return nil
}

// Net is the resolver and the origins. It lasts as long as the process.
type Net struct {
	*Resolver
	*Origins
}

// Start needs Isolate to have been called.
func Start() (*Net, error) {
	if os.Getenv(isolatedVariable) == "" {
		return nil, errors.New("refusing to add links and routes outside a namespace of the test's own")
	}
	n := &Net{}
	var err error
	if n.Resolver, err = startResolver(); err != nil {
		return nil, err
	}
	// The origins' sockets keep their namespace alive once this thread has gone.
	err = thread.Throwaway(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		if err := ip(
			fmt.Sprintf("link add inside type veth peer name outside netns %d", os.Getpid()), "link set lo up", "link set inside up",
			"addr add 192.0.2.2/30 dev inside", "addr add 2001:db8::2/64 dev inside nodad", "addr add "+PublicV6+" dev inside nodad",
			"addr add "+Public+" dev lo", "addr add "+Public2+" dev lo", "addr add "+Opened+" dev lo", "addr add "+Private+" dev lo",
			"route add default via "+HostOwn,
		); err != nil {
			return err
		}
		n.Origins, err = startOrigins()
		return err
	})
	if err != nil {
		return nil, err
	}
	return n, ip(
		"link set outside up", "addr add "+HostOwn+"/30 dev outside", "addr add 2001:db8::1/64 dev outside nodad",
		"route add 203.0.113.0/24 via 192.0.2.2", "route add 10.76.0.0/14 via 192.0.2.2", "route add "+PublicV6+" dev outside",
	)
}

// ip acts on the calling thread's namespace.
func ip(commands ...string) error {
	command := exec.Command("ip", "-batch", "-")
	command.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("ip: %w: %s", err, output)
	}
	return nil
}
