package setup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

var errNotInstalled = errors.New("not installed")

// wellKnownDirs hold programs that are often not on PATH, sudo's or a user's.
var wellKnownDirs = []string{
	"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin",
	"/usr/libexec", "/usr/lib/qemu",
}

func (m *machine) find(name string) (string, error) {
	for _, t := range m.tools {
		if !slices.Contains(t.programs, name) {
			continue
		}
		path, err := m.locate(t, name)
		if err != nil {
			return "", fmt.Errorf("%s: %w; %s", name, err, m.fix(t, max(t.purpose, Run)))
		}
		return path, nil
	}
	path, err := m.locate(tool{}, name)
	if err != nil {
		return "", fmt.Errorf("%s: %w, and `yurt setup` does not provide it", name, err)
	}
	return path, nil
}

// locate returns the first usable copy of one of t's programs. Failing that, it
// says what was wrong with the first copy that it passed over.
func (m *machine) locate(t tool, program string) (string, error) {
	if t.dataFile != "" {
		path := m.system(t.dataFile)
		if _, err := os.Stat(path); err != nil {
			return "", errNotInstalled
		}
		return path, nil
	}
	var passedOver error
	for _, dir := range m.searchDirs(t) {
		// Searching for one program on behalf of all keeps them from diverging.
		lead := program
		if t.oneDirectory {
			lead = t.programs[0]
		}
		path := filepath.Join(dir, lead)
		if !isExecutable(path) {
			continue
		}
		var err error
		if t.oneDirectory {
			path, err = t.usableSibling(path, program)
		} else {
			err = t.usable(path)
		}
		if err == nil {
			return path, nil
		}
		passedOver = cmp.Or(passedOver, err)
	}
	return "", cmp.Or(passedOver, errNotInstalled)
}

// locateAll reports why t is not completely installed.
func (m *machine) locateAll(t tool) error {
	for _, program := range t.programs {
		if _, err := m.locate(t, program); err != nil {
			return fmt.Errorf("%s: %w", program, err)
		}
	}
	return nil
}

func (t tool) usable(path string) error {
	if t.unprivileged && !Reachable(path) {
		return fmt.Errorf("%s is out of reach of the unprivileged users that run it", path)
	}
	if t.vet == nil {
		return nil
	}
	if err := t.vet(path); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// usableSibling returns program from the directory where lead really is, provided
// that all of t's programs are there.
func (t tool) usableSibling(lead, program string) (string, error) {
	lead, err := filepath.EvalSymlinks(lead)
	if err != nil {
		return "", err
	}
	dir := filepath.Dir(lead)
	for _, name := range t.programs {
		path, err := filepath.EvalSymlinks(filepath.Join(dir, name))
		if err != nil || filepath.Dir(path) != dir || !isExecutable(path) {
			return "", fmt.Errorf("%s has no %s beside it", lead, name)
		}
		if err := t.usable(path); err != nil {
			return "", err
		}
	}
	return filepath.Join(dir, program), nil
}

func (m *machine) searchDirs(t tool) []string {
	var dirs []string
	if dir := os.Getenv(t.dirVariable); dir != "" {
		if abs, err := filepath.Abs(dir); err == nil {
			dirs = append(dirs, abs)
		}
	}
	for _, dir := range m.path {
		// A relative entry would have root run whatever the working directory holds.
		if filepath.IsAbs(dir) {
			dirs = append(dirs, dir)
		}
	}
	dirs = append(dirs, m.binDir())
	for _, dir := range wellKnownDirs {
		dirs = append(dirs, m.system(dir))
	}
	return append(dirs, m.postgresDirs()...)
}

// postgresDirs lists Debian's directories of PostgreSQL programs, newest first.
func (m *machine) postgresDirs() []string {
	dirs, _ := filepath.Glob(m.system("/usr/lib/postgresql/*/bin")) // the pattern is well formed
	version := func(dir string) float64 {
		v, _ := strconv.ParseFloat(filepath.Base(filepath.Dir(dir)), 64) // anything else sorts last
		return v
	}
	slices.SortFunc(dirs, func(a, b string) int { return cmp.Compare(version(b), version(a)) })
	return dirs
}

func isExecutable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}
