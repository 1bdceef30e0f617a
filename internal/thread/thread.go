// Package thread runs code that needs an operating-system thread to itself.
package thread

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// Throwaway runs f on a thread that ends with it, so that f may enter namespaces
// and cgroups without having to find its way back.
func Throwaway(f func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			done <- f()
			return
		}
		// Go parks the main thread instead of ending it, which would keep whatever
		// it had entered alive. Holding it forces the next attempt onto another.
		defer runtime.UnlockOSThread()
		done <- Throwaway(f)
	}()
	return <-done
}

// Lasting runs f on a thread that ends only with the process. A child's Pdeathsig
// follows the thread that started it, and any other may be thrown away.
func Lasting(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- f()
		select {}
	}()
	return <-done
}
