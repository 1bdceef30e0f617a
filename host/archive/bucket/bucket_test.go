package bucket_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/host/archive/bucket"
	"github.com/yurt-sandbox/yurt/host/archive/bucket/buckettest"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestDir(t *testing.T) {
	root := filepath.Join(t.TempDir(), "store")
	Check(t, os.Mkdir(root, 0o700))
	dir := Must(bucket.OpenDir(root))(t)
	t.Run("conformance", func(t *testing.T) { conform(t, dir) })

	t.Run("a dead writer's file is hidden, then swept", func(t *testing.T) {
		Check(t, dir.Put(t.Context(), "swept/a", nil))
		left, longAgo := filepath.Join(root, "swept", ".b-1"), time.Now().Add(-2*time.Hour)
		Check(t, os.WriteFile(left, nil, 0o600))
		Equal(t, "the listing", list(t, dir, "swept"), "swept/a")
		Check(t, os.Chtimes(left, longAgo, longAgo))
		list(t, dir, "swept")
		Equal(t, "the files left", len(Must(os.ReadDir(filepath.Dir(left)))(t)), 1)
	})

	Check(t, os.Rename(root, root+".moved"))
	wantUnusable(t, dir)
}

func TestS3(t *testing.T) {
	config := buckettest.StartSeaweed(t).Config
	config.Prefix = "/some/folder/"
	t.Run("conformance", func(t *testing.T) { conform(t, Must(bucket.OpenS3(config))(t)) })

	absent, forged, anonymous := config, config, config
	absent.Bucket, forged.SecretKey, anonymous.AccessKey, anonymous.SecretKey = "absent", "wrong", "", ""
	wantUnusable(t, Must(bucket.OpenS3(forged))(t))
	if _, err := Must(bucket.OpenS3(absent))(t).Get(t.Context(), "a/b", 1); err == nil || errors.Is(err, bucket.ErrNotFound) {
		t.Errorf("an absent bucket gave %v", err)
	}

	t.Setenv("AWS_ACCESS_KEY_ID", config.AccessKey)
	t.Setenv("AWS_SESSION_TOKEN", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	_, err := bucket.OpenS3(anonymous)
	Contains(t, "the error", fmt.Sprint(err), "AWS_SECRET_ACCESS_KEY")
	t.Setenv("AWS_SECRET_ACCESS_KEY", config.SecretKey)
	Check(t, Must(bucket.OpenS3(anonymous))(t).Put(t.Context(), "by/environment", nil))
	Equal(t, "the printed configuration", strings.Contains(fmt.Sprintf("%+v %#v", config, config), config.SecretKey), false)
}

// wantUnusable checks that a broken store is not mistaken for an empty one.
func wantUnusable(t *testing.T, b bucket.Bucket) {
	_, getErr := b.Get(t.Context(), "a/b", 1)
	listErr := b.List(t.Context(), "a", func(string) error { return nil })
	for i, err := range []error{getErr, listErr, b.Put(t.Context(), "a/b", nil), b.Delete(t.Context(), "a/b")} {
		if err == nil || errors.Is(err, bucket.ErrNotFound) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
}

func list(t *testing.T, b bucket.Bucket, folder string) string {
	var names []string
	Check(t, b.List(t.Context(), folder, func(name string) error {
		names = append(names, name)
		return nil
	}))
	slices.Sort(names)
	return strings.Join(names, " ")
}

func conform(t *testing.T, b bucket.Bucket) {
	ctx := t.Context()
	t.Run("list goes past one page, and fails if cut short", func(t *testing.T) {
		t.Parallel()
		var group errgroup.Group
		group.SetLimit(16)
		for i := range 1010 {
			group.Go(func() error { return b.Put(ctx, fmt.Sprintf("many/%d/%d", i%7, i), nil) })
		}
		Check(t, group.Wait())
		Equal(t, "the count", len(strings.Fields(list(t, b, "many"))), 1010)
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		err := b.List(ctx, "many", func(string) error { cancel(); return nil })
		Equal(t, "cancelled", errors.Is(err, context.Canceled), true)
	})
	t.Run("put, get and delete", func(t *testing.T) {
		t.Parallel()
		for _, data := range []string{"first", "", strings.Repeat("large", 1<<18)} {
			Check(t, b.Put(ctx, "a/b/c", []byte(data)))
			Equal(t, "the object", string(Must(b.Get(ctx, "a/b/c", 1<<30))(t)), data)
			Equal(t, "its start", string(Must(b.Get(ctx, "a/b/c", 3))(t)), data[:min(3, len(data))])
		}
		for _, name := range []string{"a/b/c", "a/b/c", "never/there"} {
			Check(t, b.Delete(ctx, name))
			_, err := b.Get(ctx, name, 1)
			Equal(t, "not found", errors.Is(err, bucket.ErrNotFound), true)
		}
		Equal(t, "the listing", list(t, b, "a"), "")
	})
	t.Run("list keeps to its folder", func(t *testing.T) {
		t.Parallel()
		for _, name := range []string{"in/a", "in/deep/er/b", "inner/c"} {
			Check(t, b.Put(ctx, name, []byte("x")))
		}
		Equal(t, "the listing", list(t, b, "in"), "in/a in/deep/er/b")
		Equal(t, "the listing", list(t, b, "nowhere"), "")
		stop := errors.New("stop")
		Equal(t, "the error", b.List(ctx, "in", func(string) error { return stop }), stop)
	})
	t.Run("racing puts leave one whole object", func(t *testing.T) {
		t.Parallel()
		var group errgroup.Group
		for i := range 2 {
			group.Go(func() error { return b.Put(ctx, "raced/x", bytes.Repeat([]byte{byte(i)}, 1<<16)) })
		}
		Check(t, group.Wait())
		data := Must(b.Get(ctx, "raced/x", 1<<20))(t)
		Equal(t, "the bytes of one writer", bytes.Count(data, data[:1]), 1<<16)
	})
	t.Run("bad names are refused", func(t *testing.T) {
		t.Parallel()
		for _, name := range []string{"", ".", "/a", "a/", "a//b", "a/../b", "a/.b"} {
			Equal(t, "refusal of "+name, b.Put(ctx, name, nil) != nil, true)
		}
	})
}
