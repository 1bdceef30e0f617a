package modules

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

type loader struct {
	index index
	// insert is given a module's file, after those that it depends on.
	insert func(file, parameters string) error
	// seen ends any cycle of companions.
	seen map[string]bool
}

// load succeeds if any module that the name stands for loads: a cipher has one for
// each kind of processor.
func (l loader) load(name, parameters string) error {
	modules := l.index.resolve(name)
	if len(modules) == 0 && !l.index.builtIn(name) {
		return fmt.Errorf("the kernel has no module %q", name)
	}
	var errs []error
	for _, module := range modules {
		if err := l.loadModule(module, parameters); err != nil {
			errs = append(errs, err)
		}
	}
	if len(errs) < len(modules) {
		return nil
	}
	return errors.Join(errs...)
}

func (l loader) loadModule(module, parameters string) error {
	files := l.index.files(module)
	for i, file := range files {
		var before, after []string
		if !l.seen[file] {
			l.seen[file] = true
			before, after = l.index.companions(nameOf(file))
		}
		l.try(before)
		own := ""
		if i == len(files)-1 {
			own = parameters
		}
		if err := l.insert(file, own); err != nil {
			return fmt.Errorf("load %s: %w", nameOf(file), err)
		}
		l.try(after)
	}
	return nil
}

func (l loader) try(names []string) {
	for _, name := range names {
		_ = l.load(name, "")
	}
}

func (i image) insert(name, parameters string) error {
	// The kernel would read and verify the whole file before it noticed.
	if state, err := unix.Open("/sys/module/"+nameOf(name)+"/initstate", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
		text := make([]byte, len("live"))
		_, _ = unix.Read(state, text)
		if _ = unix.Close(state); string(text) == "live" {
			return nil
		}
	}
	file, err := i.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := unix.FinitModule(int(file.Fd()), parameters, 0); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}
