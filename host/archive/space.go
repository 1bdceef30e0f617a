package archive

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"
)

const (
	// KeySize is the length of a project's data key.
	KeySize = 32
	// TemplatesName is the name of the templates' space, which no project can have.
	TemplatesName = "_templates"
)

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)

// A Space is where snapshots are kept, with the key to them. The zero Space is refused.
type Space struct {
	name string
	// derive is nil for templates. As a function, it cannot be printed or marshalled.
	derive func(purpose string, input []byte) hash
}

// Templates is the unencrypted space whose chunks all projects share.
func Templates() Space { return Space{name: TemplatesName} }

// Project is one project's space. The key must be random.
func Project(name string, key []byte) (Space, error) {
	if !validName.MatchString(name) {
		return Space{}, fmt.Errorf("%q cannot name a project", name)
	}
	if len(key) != KeySize {
		return Space{}, fmt.Errorf("the key of project %s has %d bytes, not %d", name, len(key), KeySize)
	}
	// With the name mixed in, even projects that are given one key share nothing.
	root := mac(key, "yurt archive project", []byte(name))
	return Space{name, func(purpose string, input []byte) hash { return mac(root[:], purpose, input) }}, nil
}

// Name is the project's, or TemplatesName.
func (s Space) Name() string { return s.name }

// Format prints the name alone.
func (s Space) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.name) }

func (s Space) shared() bool { return s.name == TemplatesName }

func mac(key []byte, purpose string, input []byte) hash {
	h := hmac.New(sha256.New, key)
	h.Write(append([]byte(purpose), 0))
	h.Write(input)
	return hash(h.Sum(nil))
}

// keyID tells a wrong key from damage.
func (s Space) keyID() hash {
	if s.shared() {
		return hash{}
	}
	return s.derive("key id", nil)
}

// contentOf names content, given its SHA-256.
func (s Space) contentOf(digest hash) content {
	if s.shared() {
		return content{digest, true}
	}
	return content{s.derive("chunk name", digest[:]), false}
}

func (s Space) seal(object string, plain, associated []byte) []byte {
	if s.shared() {
		return plain
	}
	return s.cipher(object).Seal(nil, nil, plain, associated)
}

func (s Space) unseal(object string, sealed, associated []byte) ([]byte, error) {
	if s.shared() {
		return sealed, nil
	}
	return s.cipher(object).Open(nil, nil, sealed, associated)
}

// A key for each object binds it to its name, and keeps random nonces far from their limit.
func (s Space) cipher(object string) cipher.AEAD {
	key := s.derive("object key", []byte(object))
	return must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(key[:]))))
}

// must is for constructors that fail only on arguments that are constant here.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
