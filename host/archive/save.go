package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// SaveLimit is the longest that a Save may take. A context's deadline shortens
	// it, and with it the time for which a killed Save's chunks are kept.
	SaveLimit = 6 * time.Hour
	// ClaimSlack must exceed the difference between any two hosts' clocks, plus the
	// longest that a request can take to reach the bucket.
	ClaimSlack = time.Hour
)

// A Snapshot is what Save stores.
type Snapshot struct {
	// ID may be saved again, even by several hosts at once, but only with the same
	// files. Others are refused with ErrIDTaken, unless the two Saves overlap.
	ID       string
	Metadata []byte
	// Files must not change while they are saved.
	Files Files
	// Parent, if any, is of the same space or a template. Its chunks are not uploaded
	// again, and where Files are reflink clones of its files, they are not even read.
	Parent Local
}

// Save returns once the snapshot is durable. After an error the snapshot is either
// whole or absent, and Save may be repeated or the rest left to Collect.
func (s *Store) Save(ctx context.Context, space Space, snapshot Snapshot) (*Manifest, Cost, error) {
	var cost meter
	m := &Manifest{space: space, id: snapshot.ID, upload: newUploadID(), metadata: bytes.Clone(snapshot.Metadata), chunkSize: s.chunkSize}
	if err := s.save(ctx, m, snapshot, &cost); err != nil {
		return nil, cost.cost(), fmt.Errorf("save snapshot %s: %w", snapshot.ID, err)
	}
	return m, cost.cost(), nil
}

func (s *Store) save(ctx context.Context, m *Manifest, snapshot Snapshot, cost *meter) error {
	if err := snapshot.check(m.space); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, SaveLimit)
	defer cancel()
	limit, _ := ctx.Deadline()
	// By the wall clock, which collectors go by and which runs while a host sleeps.
	deadline := s.now().Round(0).Add(time.Until(limit))

	lenders, earlier, err := s.findLenders(ctx, m, snapshot.Parent.Manifest)
	if err != nil {
		return err
	}
	claim := announcementObject(claimRecord, deadline.Add(ClaimSlack))
	u := &upload{store: s, manifest: m, cost: cost}
	if u.available, err = s.borrow(ctx, claim, m.upload, lenders); err == nil {
		err = u.files(ctx, snapshot)
	}
	if err == nil && earlier != nil && !m.sameFiles(earlier) {
		err = ErrIDTaken
	}
	if full(err) {
		u.discard(ctx)
	}
	if err != nil {
		s.withdraw(ctx, claim)
		return err
	}
	return s.commit(ctx, m, claim, deadline)
}

func (s *Store) commit(ctx context.Context, m *Manifest, claim string, deadline time.Time) error {
	data := m.Marshal()
	// The put may replace a sound manifest, so a claim that is lost must stop it.
	err := s.checkStanding(ctx, claim)
	if s.now().After(deadline) {
		err = ErrExpired
	}
	if err != nil {
		s.withdraw(ctx, claim)
		return err
	}
	if err := s.bucket.Put(ctx, m.object(), data); err != nil {
		return err // the manifest may land yet, so the claim stays
	}
	err = s.checkStanding(ctx, claim)
	if errors.Is(err, ErrExpired) {
		// Some clock is far out. Chunks may be gone, and a repeat must not borrow them.
		// If another Save has replaced the manifest, that one is sound.
		if ours, err := s.stillStored(ctx, m); ours || err != nil {
			s.withdraw(ctx, m.object())
		}
	}
	s.withdraw(ctx, claim)
	return err
}

func (s Snapshot) check(space Space) error {
	if len(s.Metadata) > MaxMetadata {
		return fmt.Errorf("the metadata has %d bytes, and the limit is %d", len(s.Metadata), MaxMetadata)
	}
	if s.Files == (Files{}) {
		return errors.New("there are no files")
	}
	if s.Parent.Manifest == nil {
		return nil
	}
	return s.Parent.Manifest.servesIn(space)
}
