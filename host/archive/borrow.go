package archive

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/yurt-sandbox/yurt/host/archive/bucket"
)

// findLenders returns the stored manifests from which a Save may borrow: its
// parent's, and that of an earlier attempt, which it also returns apart.
func (s *Store) findLenders(ctx context.Context, saving, parent *Manifest) (lenders []*Manifest, earlier *Manifest, err error) {
	// Saving again mends a damaged manifest, but replaces none that may be sound.
	switch earlier, err = s.Open(ctx, saving.space, saving.id); {
	case err == nil:
		lenders = append(lenders, earlier)
	case !errors.Is(err, ErrMissingManifest) && !errors.Is(err, ErrDamagedManifest):
		return nil, nil, err
	}
	if parent == nil {
		return lenders, earlier, nil
	}
	stored, err := s.stillStored(ctx, parent)
	if err == nil && !stored {
		// Another host may have saved it again, as it will a template.
		parent, err = s.Open(ctx, parent.space, parent.id)
	}
	if err == nil {
		lenders = append(lenders, parent)
	} else if !unusable(err) {
		return nil, nil, err
	}
	return lenders, earlier, nil
}

// stillStored reads no further than the upload's id, with which a manifest begins.
func (s *Store) stillStored(ctx context.Context, m *Manifest) (bool, error) {
	head, err := s.bucket.Get(ctx, m.object(), recordHeaderSize+len(m.upload))
	if errors.Is(err, bucket.ErrNotFound) {
		return false, nil
	}
	return bytes.HasSuffix(head, m.upload[:]), err
}

// borrow puts the claim, and returns the stored chunks that are safe while it stands.
// The order of its steps is the protocol's.
func (s *Store) borrow(ctx context.Context, claim string, own uploadID, lenders []*Manifest) (map[content]chunk, error) {
	if err := s.bucket.Put(ctx, claim, marshalClaim(own, lenders)); err != nil {
		return nil, err
	}
	borrowed, condemned := map[content]chunk{}, map[chunk]bool{}
	err := s.readAnnouncements(ctx, noticeRecord, func(r *reader) {
		for _, c := range r.chunks() {
			condemned[c] = true
		}
	})
	if unusable(err) {
		return borrowed, nil // the notice might name any chunk
	}
	if err != nil {
		return nil, err
	}
	// Of two copies, the earlier lender's wins.
	for _, lender := range slices.Backward(lenders) {
		stored, err := s.stillStored(ctx, lender)
		if err != nil {
			return nil, err
		}
		for c := range lender.chunks() {
			if stored && !condemned[c] {
				borrowed[c.content] = c
			}
		}
	}
	return borrowed, nil
}

// A claim names uploads and not chunks, which keeps it small.
func marshalClaim(own uploadID, lenders []*Manifest) []byte {
	uploads := map[uploadID]bool{own: true}
	for _, lender := range lenders {
		for c := range lender.chunks() {
			uploads[c.upload] = true
		}
	}
	var w writer
	w.number(len(uploads))
	for upload := range uploads {
		w.raw(upload[:])
	}
	return claimRecord.wrap(w)
}

func (s *Store) readClaims(ctx context.Context) (map[uploadID]bool, error) {
	claimed := map[uploadID]bool{}
	return claimed, s.readAnnouncements(ctx, claimRecord, func(r *reader) {
		for range r.count(len(uploadID{})) {
			claimed[r.upload()] = true
		}
	})
}
