package store

import "context"

// AdmitKeyID is Admit for a request that has proved by other means that it acts for a key.
func (s *Store) AdmitKeyID(ctx context.Context, id string) (Identity, error) {
	key, err := one[struct{ Hash []byte }](ctx, s.db, KeyEnded(KeyUnknown), `SELECT hash FROM api_keys WHERE id = $1`, id)
	if err != nil {
		return Identity{}, err
	}
	return s.admitHash(ctx, key.Hash, Ordinary)
}
