// Package trust makes a guest's tools accept the gateway's certificates.
//
// A root goes into the image's own stores, and into the folder that the image
// rebuilds them from. Variables then point the tools that carry their own roots
// at those stores, so whatever a user adds to them later counts as well.
package trust

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// Stores are the certificate stores of one file tree.
type Stores struct {
	top string

	mu       sync.Mutex
	added    []certificate
	env      map[string]string
	prepared *survey
}

// Prepare does the slow reading ahead of any call, and changes no file.
func Prepare(top string) *Stores {
	s := &Stores{top: top}
	s.prepared = s.survey()
	// These bring the folders that a call writes to into the kernel's cache.
	for _, dir := range append(s.anchorDirs(), filepath.Dir(sudoersFile), filepath.Dir(rootsFile)) {
		_ = statFile(s.path(dir + "/yurt"))
	}
	return s
}

// Apply adds trust's roots, and gives setEnv the variables for later commands.
func (s *Stores) Apply(trust agent.Trust, setEnv func(map[string]string)) error {
	roots := parseCertificates([]byte(trust.Root))
	if len(roots) == 0 {
		return agent.Errorf(agent.CodeInvalid, "the root to trust holds no certificate in PEM")
	}
	for name, value := range trust.Env {
		// One such variable would keep every later command from starting.
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return agent.Errorf(agent.CodeInvalid, "%q cannot be set as an environment variable", name)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, root := range roots {
		if slices.ContainsFunc(s.added, root.equal) {
			continue
		}
		if err := s.add(root); err != nil {
			return fmt.Errorf("trust the gateway's root: %w", err)
		}
		s.added = append(s.added, root)
	}
	env := maps.Clone(s.env)
	maps.Copy(env, trust.Env)
	setEnv(env)
	return nil
}

// add is repeatable, since the disk may have come from another sandbox or boot.
func (s *Stores) add(root certificate) error {
	found := s.takeSurvey()
	if err := s.addToJavaStore(found, root); err != nil {
		return err
	}
	bundle, err := s.addToBundles(found, root)
	if err != nil {
		return err
	}
	if err := s.addAnchor(root); err != nil {
		return err
	}
	if err := appendOnce(s.path(rootsFile), root.pem()); err != nil {
		return err
	}
	s.env = variables(bundle, found.javaPath)
	return s.keepUnderSudo()
}

func (s *Stores) path(name string) string { return filepath.Join(s.top, name) }
