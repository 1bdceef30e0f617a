package trust

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"hash"
	"slices"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
)

const (
	// javaPassword is the one that every distribution's tools expect.
	javaPassword = "changeit"

	// A JKS file is a header that ends in a count, the entries, and a digest.
	jksCountAt, jksEntriesAt = 8, 12
	// The digest starts with the password in UTF-16, and a phrase that the format fixes.
	jksDigestPrefix = "\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00t" + "Mighty Aphrodite"
	jksEntryRoom    = 4096
)

// A jksDraft is a keystore that lacks only its last entry. Encoding and hashing
// the others takes an emulated guest longer than all the rest of a create.
type jksDraft struct {
	content []byte
	digest  hash.Hash
}

func draftJKS(entries keystore.KeyStore) jksDraft {
	d := jksDraft{slices.Grow(encodeJKS(entries), jksEntryRoom), sha1.New()}
	binary.BigEndian.PutUint32(d.content[jksCountAt:], uint32(len(entries.Aliases())+1))
	d.digest.Write([]byte(jksDigestPrefix))
	d.digest.Write(d.content)
	return d
}

// finish uses the draft up.
func (d jksDraft) finish(last certificate) []byte {
	entry := encodeJKS(newKeystore(last))[jksEntriesAt:]
	d.digest.Write(entry)
	return d.digest.Sum(append(d.content, entry...))
}

// encodeJKS leaves off the digest.
func encodeJKS(entries keystore.KeyStore) []byte {
	var content bytes.Buffer
	// It fails only on a writer's error, or an entry larger than any that it loads.
	_ = entries.Store(&content, []byte(javaPassword))
	return content.Bytes()[:content.Len()-sha1.Size]
}

func newKeystore(certificates ...certificate) keystore.KeyStore {
	entries := keystore.New()
	for _, c := range certificates {
		// It fails only on an empty certificate.
		_ = entries.SetTrustedCertificateEntry(c.name(), keystore.TrustedCertificateEntry{
			CreationTime: time.Unix(0, 0),
			Certificate:  keystore.Certificate{Type: "X.509", Content: c},
		})
	}
	return entries
}
