package archive

import (
	"errors"
	"fmt"
	"syscall"
)

// The causes for which a stored snapshot is refused. Each comes in an ObjectError.
// A store that fails to answer is none of them.
var (
	ErrMissingManifest = errors.New("the snapshot's manifest is missing")
	ErrDamagedManifest = errors.New("the snapshot's manifest is damaged")
	ErrMissingChunk    = errors.New("a chunk of the snapshot is missing")
	ErrDamagedChunk    = errors.New("a chunk of the snapshot is damaged")
	ErrWrongKey        = errors.New("the snapshot was saved under another key")
	ErrUnknownVersion  = errors.New("the format's version is unknown")
)

// ErrExpired means that a Save or Collect took too long to be safe. It can be repeated.
var ErrExpired = errors.New("the time allowed has run out")

// ErrIDTaken means that a Save found its id stored with other files, and left that as it was.
var ErrIDTaken = errors.New("the id names a snapshot with other content")

var errDamagedAnnouncement = errors.New("a claim or notice is damaged")

// ObjectError says which stored object cannot be used, and why.
type ObjectError struct {
	Object string
	Cause  error
	Detail string
}

func (e *ObjectError) Error() string {
	if e.Detail == "" {
		return fmt.Sprintf("%v: %s", e.Cause, e.Object)
	}
	return fmt.Sprintf("%v: %s: %s", e.Cause, e.Object, e.Detail)
}

func (e *ObjectError) Unwrap() error { return e.Cause }

// full reports whether a directory store is out of room.
func full(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// unusable reports whether err is about an object, not about reaching the store.
func unusable(err error) bool {
	_, is := errors.AsType[*ObjectError](err)
	return is
}
