package trust

import (
	"bytes"
	"os"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
)

// spareJavaPath is for an image whose own store is not JKS, or has another password.
const spareJavaPath = "/etc/ssl/yurt-cacerts"

// The first is Debian's and Alpine's, which a JRE installed later adopts.
var javaPaths = []string{"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts", spareJavaPath}

// readJavaStore loads the image's keystore, or else starts one with the public roots.
func (s *Stores) readJavaStore(public []certificate) (string, keystore.KeyStore) {
	path := javaPaths[0]
	for _, name := range javaPaths {
		if statFile(s.path(name)) == nil {
			continue
		}
		entries := keystore.New()
		content, err := os.ReadFile(s.path(name))
		if err == nil && entries.Load(bytes.NewReader(content), []byte(javaPassword)) == nil {
			return name, entries
		}
		path = spareJavaPath
	}
	return path, newKeystore(public...)
}

func (s *Stores) addToJavaStore(found *survey, root certificate) error {
	draft := found.javaDraft
	if found.javaEntries.IsTrustedCertificateEntry(root.name()) {
		found.javaEntries.DeleteEntry(root.name())
		draft = draftJKS(found.javaEntries)
	}
	return replace(s.path(found.javaPath), draft.finish(root), 0o644)
}
