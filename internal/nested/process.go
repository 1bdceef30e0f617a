package nested

import (
	"os/exec"
	"syscall"

	"github.com/yurt-sandbox/yurt/internal/thread"
)

// start starts cmd so that it dies with this process, and returns a function
// that kills it and waits. prepare, if not nil, runs first on the thread that
// forks, and may change that thread for good.
func start(cmd *exec.Cmd, prepare func() error) (stop func(), err error) {
	// As the first process of a PID namespace, it takes its children with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Cloneflags: syscall.CLONE_NEWPID}
	started, exited := make(chan error), make(chan struct{})
	// Pdeathsig follows the thread, so that is kept until cmd exits.
	go func() {
		defer close(exited)
		_ = thread.Throwaway(func() error {
			if prepare != nil {
				if err := prepare(); err != nil {
					started <- err
					return nil
				}
			}
			started <- cmd.Start()
			return cmd.Wait()
		})
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return func() {
		_ = cmd.Process.Kill()
		<-exited
	}, nil
}
