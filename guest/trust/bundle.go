package trust

import (
	"os"
	"slices"
)

// The first of each list is Debian's and Alpine's, and is made if the image has none.
var (
	bundlePaths = []string{
		"/etc/ssl/certs/ca-certificates.crt",
		"/etc/pki/tls/certs/ca-bundle.crt",                  // RHEL
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora
		"/etc/ssl/ca-bundle.pem",                            // SUSE
		"/etc/ssl/cert.pem",                                 // LibreSSL
	}
	anchorPaths = []string{
		"/usr/local/share/ca-certificates",
		"/etc/pki/ca-trust/source/anchors",          // RHEL, Fedora
		"/etc/pki/trust/anchors",                    // SUSE
		"/etc/ca-certificates/trust-source/anchors", // Arch
	}
)

// addToBundles returns the bundle that variables should name.
func (s *Stores) addToBundles(found *survey, root certificate) (string, error) {
	if len(found.bundles) == 0 {
		var text []byte
		for _, c := range append(fallbackRoots(), root) {
			text = append(text, c.pem()...)
		}
		return bundlePaths[0], appendOnce(s.path(bundlePaths[0]), text)
	}
	for _, bundle := range found.bundles {
		if slices.ContainsFunc(bundle.roots, root.equal) {
			continue
		}
		if err := appendTo(s.path(bundle.path), root.pem()); err != nil {
			return "", err
		}
	}
	return found.bundles[0].path, nil
}

// addAnchor keeps root in the stores when the image's own tools rebuild them.
func (s *Stores) addAnchor(root certificate) error {
	for _, dir := range s.anchorDirs() {
		if err := appendOnce(s.path(dir+"/"+root.name()+".crt"), root.pem()); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stores) anchorDirs() []string {
	dirs := slices.DeleteFunc(slices.Clone(anchorPaths), func(name string) bool {
		info, err := os.Stat(s.path(name))
		return err != nil || !info.IsDir()
	})
	if len(dirs) == 0 {
		return []string{anchorPaths[0]}
	}
	return dirs
}
