package controlplane

import (
	"context"
	"crypto/subtle"
	"encoding/hex"
	"regexp"

	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// A pass lets its holder act for a key on one subject, for as long as that key works. It is
// stored nowhere: it holds the key's id, and a MAC of that and the subject.
var passPattern = regexp.MustCompile(`^yurt_[a-z]{3}_([a-z0-9]{21})_[0-9a-f]{48}$`)

// passKind keeps a pass for one kind of subject from opening another.
type passKind string

const (
	volumePass passKind = "vol"
	uploadPass passKind = "put"
)

func (k tokenKey) pass(kind passKind, keyID, subject string) string {
	return "yurt_" + string(kind) + "_" + keyID + "_" + hex.EncodeToString(k.derive("pass " + string(kind) + " " + keyID + " " + subject)[:24])
}

// admitPass is Admit, with the role and the rate limits of the key that asked for the pass.
func (s *Service) admitPass(ctx context.Context, pass string, kind passKind, subject string, action Action) (Admission, error) {
	unknown := store.KeyEnded("is unknown, or is for something else")
	match := passPattern.FindStringSubmatch(pass)
	if match == nil {
		return Admission{}, unknown
	}
	key, err := s.tokenKey(ctx)
	if err != nil {
		return Admission{}, err
	}
	if subtle.ConstantTimeCompare([]byte(pass), []byte(key.pass(kind, match[1], subject))) != 1 {
		return Admission{}, unknown
	}
	identity, err := s.store.AdmitKeyID(ctx, match[1])
	if err != nil {
		return Admission{}, err
	}
	return s.admitKnown(ctx, identity, action, "")
}
