package setup

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/mod/semver"
)

// vetStatic wants a program that runs in a root holding nothing else.
func vetStatic(path string) error {
	f, err := elf.Open(path)
	if err != nil {
		return fmt.Errorf("not a statically linked program: %w", err)
	}
	defer func() { _ = f.Close() }()
	for _, segment := range f.Progs {
		if segment.Type == elf.PT_INTERP {
			return errors.New("not statically linked")
		}
	}
	return nil
}

// vetGolangciLint looks for a command that v2 added, since conda-forge's build
// gives its version as "(devel)".
func vetGolangciLint(path string) error {
	help, err := ask(path, "--help")
	if err != nil {
		return err
	}
	if !strings.Contains(help, "formatters") {
		return errors.New("older than version 2")
	}
	return nil
}

// vetGCC catches a gcc without libc6-dev, which apt only recommends.
func vetGCC(path string) error {
	found, err := ask(path, "-print-file-name=crt1.o")
	if err != nil {
		return err
	}
	if !filepath.IsAbs(found) {
		return errors.New("the C library's development files are missing")
	}
	return nil
}

// vetPython catches Debian's Python without python3-venv.
func vetPython(path string) error {
	if _, err := ask(path, "-cimport ensurepip"); err != nil {
		return errors.New("it cannot make a virtual environment")
	}
	return nil
}

// vetNode holds Node.js, and any program beside it, to what E2B's JavaScript SDK needs.
func vetNode(path string) error {
	version, err := ask(filepath.Join(filepath.Dir(path), "node"), "--version")
	if err == nil && semver.Compare(strings.TrimSpace(version), "v22.19.0") < 0 {
		err = errors.New("Node.js is older than 22.19")
	}
	return err
}

// vetTerraform wants write-only arguments, which keep secrets out of the state.
func vetTerraform(path string) error {
	banner, err := ask(path, "-version")
	if words := strings.Fields(banner); err == nil && (len(words) < 2 || semver.Compare(words[1], "v1.11.0") < 0) {
		err = errors.New("Terraform is older than 1.11")
	}
	return err
}

// vetPrometheus catches Debian's build, from which discovery through Consul has been taken out.
func vetPrometheus(path string) error {
	banner, err := ask(path, "--version")
	if err == nil && strings.Contains(banner, "+ds") {
		err = errors.New("Debian's build cannot find targets in Consul")
	}
	return err
}

func ask(program, flag string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, flag)
	cmd.Env = append(cmd.Environ(), "CHECKPOINT_DISABLE=1") // or Terraform asks its makers for news
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("run with %s: %w", flag, err)
	}
	return string(out), nil
}
