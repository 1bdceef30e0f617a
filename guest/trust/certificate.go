package trust

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"encoding/pem"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const pemType = "CERTIFICATE"

// A certificate is DER. Nothing here looks inside, which keeps the agent small.
type certificate []byte

func parseCertificates(text []byte) (certificates []certificate) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == pemType && len(block.Bytes) > 0 {
			certificates = append(certificates, block.Bytes)
		}
	}
	return certificates
}

func (c certificate) equal(other certificate) bool { return bytes.Equal(c, other) }

func (c certificate) pem() []byte { return pem.EncodeToMemory(&pem.Block{Type: pemType, Bytes: c}) }

// name is the same on every call, and differs between roots.
func (c certificate) name() string {
	fingerprint := sha1.Sum(c)
	return "yurt-" + hex.EncodeToString(fingerprint[:8])
}

// fallbackRoots are Mozilla's, less those with limits that a file cannot express.
func fallbackRoots() (certificates []certificate) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			certificates = append(certificates, root.Certificate)
		}
	}
	return certificates
}
