package archive

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/host/archive/bucket"
)

// withdrawLimit bounds tidying up after a call whose own context may have ended.
const withdrawLimit = 5 * time.Second

// announcementObject names a claim or notice. With its expiry in its name, even one
// that cannot be read goes away in the end.
func announcementObject(kind recordKind, expiry time.Time) string {
	return fmt.Sprintf("%s/%d.%s", kind.folder, expiry.Unix(), rand.Text())
}

// checkStanding fails if a collector has taken the announcement for a dead process's.
func (s *Store) checkStanding(ctx context.Context, object string) error {
	_, err := s.bucket.Get(ctx, object, 1)
	if errors.Is(err, bucket.ErrNotFound) {
		return ErrExpired
	}
	return err
}

// withdraw deletes an object if it can. An announcement that stays will expire.
func (s *Store) withdraw(ctx context.Context, object string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawLimit)
	defer cancel()
	_ = s.bucket.Delete(ctx, object)
}

// readAnnouncements parses all that stand, expired or not: only deletion ends one,
// since that is what its owner can check.
func (s *Store) readAnnouncements(ctx context.Context, kind recordKind, parse func(*reader)) error {
	return s.bucket.List(ctx, kind.folder, func(object string) error {
		data, err := s.bucket.Get(ctx, object, maxRecordSize)
		if errors.Is(err, bucket.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		payload, err := kind.unwrap(object, data)
		if err != nil {
			return err
		}
		r := reader{rest: payload}
		if parse(&r); !r.finished() {
			return &ObjectError{Object: object, Cause: kind.damaged}
		}
		return nil
	})
}

func (s *Store) deleteExpired(ctx context.Context, kind recordKind) error {
	return s.bucket.List(ctx, kind.folder, func(object string) error {
		stamp, _, _ := strings.Cut(path.Base(object), ".")
		if expiry, err := strconv.ParseInt(stamp, 10, 64); err == nil && expiry < s.now().Unix() {
			return s.bucket.Delete(ctx, object)
		}
		return nil
	})
}
