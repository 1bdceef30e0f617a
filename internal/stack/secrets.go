package stack

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/google/uuid"

	"github.com/yurt-sandbox/yurt/internal/atomicfile"
)

// The names of the stack's secrets.
const (
	databasePassword    = "database_password"
	databaseAdmin       = "database_admin_password"
	consulManagement    = "consul_management_token"
	consulGossip        = "consul_gossip_key"
	nomadManagement     = "nomad_management_token"
	nomadGossip         = "nomad_gossip_key"
	vaultRoot           = "vault_root_token"
	apiKey              = "api_key"
	consulTokenPrefix   = "consul_token_"
	vaultTokenPrefix    = "vault_token_"
	nomadTokenPrefix    = "nomad_token_"
	operatorTokenHolder = "operator"
)

// secrets is the file of generated passwords and tokens. Only root can read it,
// and no running service does.
type secrets struct {
	path   string
	mu     sync.Mutex
	values map[string]string
}

func (s *Stack) openSecrets() (*secrets, error) {
	file := &secrets{path: s.path("secrets", "tokens.json"), values: map[string]string{}}
	if err := atomicfile.ReadJSON(file.path, &file.values); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return file, nil
}

func (s *secrets) get(name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values[name]
}

// ensure calls obtain, and saves the result, unless the secret exists.
func (s *secrets) ensure(name string, obtain func() (string, error)) error {
	if s.get(name) != "" {
		return nil
	}
	value, err := obtain()
	if err != nil {
		return fmt.Errorf("make the %s: %w", name, err)
	}
	return s.set(name, value)
}

func (s *secrets) set(name, value string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.values[name] = value
	return atomicfile.WriteJSON(s.path, s.values, atomicfile.Options{Mode: 0o600})
}

// generate makes the secrets that can be chosen before their services first run,
// so that no crash leaves a service with one that was never saved.
func (s *secrets) generate() error {
	gossipKey := func() string {
		key := make([]byte, 32)
		_, _ = rand.Read(key)
		return base64.StdEncoding.EncodeToString(key)
	}
	for name, generate := range map[string]func() string{
		databasePassword: rand.Text, databaseAdmin: rand.Text,
		consulManagement: uuid.NewString, nomadManagement: uuid.NewString,
		consulGossip: gossipKey, nomadGossip: gossipKey,
	} {
		if err := s.ensure(name, func() (string, error) { return generate(), nil }); err != nil {
			return err
		}
	}
	return nil
}
