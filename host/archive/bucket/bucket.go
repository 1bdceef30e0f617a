// Package bucket stores named objects in a directory or an S3-compatible store.
package bucket

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// ErrNotFound means that the store answered, and has no such object.
var ErrNotFound = errors.New("no such object")

// A Bucket holds objects under slash-separated names. Every call sees the effect
// of all calls that returned before it began, on any host. A call that fails may
// still take effect, even after it has returned.
type Bucket interface {
	// Put creates or replaces an object, atomically and durably.
	Put(ctx context.Context, name string, data []byte) error
	// Get returns an object's first limit bytes, or ErrNotFound.
	Get(ctx context.Context, name string, limit int) ([]byte, error)
	// List visits, in any order, the objects at any depth below a folder. It may
	// miss those that are put or deleted meanwhile, and no others: collection takes
	// what is not listed to be gone.
	List(ctx context.Context, folder string, visit func(name string) error) error
	// Delete succeeds if the object is gone, whether or not it existed.
	Delete(ctx context.Context, name string) error
}

// admit refuses names that would leave the bucket or pass for unfinished files.
func admit(ctx context.Context, name string) error {
	if !fs.ValidPath(name) || strings.Contains("/"+name, "/.") {
		return fmt.Errorf("%q is not an object's name", name)
	}
	return ctx.Err()
}

// Probe reports whether a bucket answers.
func Probe(ctx context.Context, b Bucket) error {
	if _, err := b.Get(ctx, "probe", 1); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}
