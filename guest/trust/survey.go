package trust

import (
	"io/fs"
	"os"
	"slices"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
)

// A survey is what the stores held at one moment. It serves for adding one root.
type survey struct {
	stamps  []fs.FileInfo
	bundles []pemBundle

	javaPath    string
	javaEntries keystore.KeyStore
	javaDraft   jksDraft
}

type pemBundle struct {
	path  string
	roots []certificate
}

func (s *Stores) survey() *survey {
	found := &survey{stamps: s.stamps()}
	var seen []fs.FileInfo
	for _, name := range bundlePaths {
		info := statFile(s.path(name))
		if info == nil || slices.ContainsFunc(seen, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
			continue
		}
		seen = append(seen, info)
		text, _ := os.ReadFile(s.path(name))
		if roots := parseCertificates(text); len(roots) > 0 {
			found.bundles = append(found.bundles, pemBundle{name, roots})
		}
	}
	if len(found.bundles) > 0 {
		found.javaPath, found.javaEntries = s.readJavaStore(found.bundles[0].roots)
	} else {
		found.javaPath, found.javaEntries = s.readJavaStore(fallbackRoots())
	}
	found.javaDraft = draftJKS(found.javaEntries)
	return found
}

// takeSurvey uses the one made at boot, unless a store has changed since.
func (s *Stores) takeSurvey() *survey {
	found := s.prepared
	s.prepared = nil
	if found == nil || !slices.EqualFunc(found.stamps, s.stamps(), unchanged) {
		return s.survey()
	}
	return found
}

func (s *Stores) stamps() (stamps []fs.FileInfo) {
	for _, name := range slices.Concat(bundlePaths, javaPaths) {
		if info := statFile(s.path(name)); info != nil {
			stamps = append(stamps, info)
		}
	}
	return stamps
}

func unchanged(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
