package image

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/yurt-sandbox/yurt/internal/flock"
)

// fakeRecipe writes one file and then calls finish, in a cache of its own.
func fakeRecipe(t *testing.T, finish func(ctx context.Context, work string) error) recipe {
	t.Setenv("YURT_CACHE_DIR", filepath.Join(t.TempDir(), "cache"))
	return recipe{name: "fake", build: func(ctx context.Context, out, work string, _ *status) (manifest, error) {
		if err := os.WriteFile(filepath.Join(out, "file"), nil, 0o600); err != nil {
			return manifest{}, err
		}
		return manifest{Digest: "digest"}, finish(ctx, work)
	}}
}

func wantEntries(t *testing.T, want int) {
	t.Helper()
	entries, err := os.ReadDir(CacheDir())
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == flock.Name })
	if err != nil || len(entries) != want {
		t.Errorf("the cache holds %v (%v), want %d entries", entries, err, want)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func TestConcurrentCallersBuildOnce(t *testing.T) {
	var builds atomic.Int32
	r := fakeRecipe(t, func(context.Context, string) error { builds.Add(1); return nil })
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if m, err := r.load(t.Context(), nil); err != nil || m.Digest != "digest" {
				t.Errorf("got %v, %v", m, err)
			}
		})
	}
	callers.Wait()
	if n := builds.Load(); n != 1 {
		t.Errorf("built %d times", n)
	}
	wantEntries(t, 1)

	r.inputs = []string{"another package"}
	if _, err := r.load(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	wantEntries(t, 2)
}

func TestEntriesAreWorldReadableWhateverTheUmask(t *testing.T) {
	r := fakeRecipe(t, func(context.Context, string) error { return nil })
	defer syscall.Umask(syscall.Umask(0o077))
	if _, err := r.load(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]os.FileMode{CacheDir(): 0o755, r.dir(): 0o755, r.dir() + "/file": 0o644} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: got %v, %v; want mode %v", path, info, err, want)
		}
	}
}

func TestOnlyAMissWaitsForTheLock(t *testing.T) {
	r := fakeRecipe(t, func(context.Context, string) error { return nil })
	if _, err := r.load(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	lock, err := lockCache(t.Context(), &status{w: io.Discard})
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()

	if _, err := r.load(ctx, nil); err != nil {
		t.Errorf("hit: %v", err)
	}
	r.inputs = []string{"another package"}
	if _, err := r.load(ctx, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("miss: got %v, want cancellation", err)
	}
}

func TestFailureIsExplainedAndLeavesNothing(t *testing.T) {
	for script, want := range map[string]string{
		"seq 100; echo 'E: no such package' >&2; exit 1": "100\nE: no such package",
		"env echo >/dev/full":                            "is full",
	} {
		r := fakeRecipe(t, func(ctx context.Context, _ string) error { return runTool(ctx, nil, "sh", "-c", script) })
		_, err := r.load(t.Context(), nil)
		wantError(t, err, want)
		wantEntries(t, 0)
	}
}

func TestCancellationLeavesNothingAndSparesWhatWasMounted(t *testing.T) {
	outside := t.TempDir()
	mounted := filepath.Join(outside, "mounted")
	if err := syscall.Mkfifo(mounted, 0o600); err != nil {
		t.Fatal(err)
	}
	r := fakeRecipe(t, func(ctx context.Context, work string) error {
		return runTool(ctx, nil, "sh", "-ec", `mount --bind "$0" "$1"; tail -f /dev/null & echo >"$1/mounted"; wait`, outside, work)
	})
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		_, _ = os.ReadFile(mounted)
	}()
	if _, err := r.load(ctx, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want cancellation", err)
	}
	wantEntries(t, 0)
	if _, err := os.Stat(mounted); err != nil {
		t.Errorf("the clean-up reached through a mount: %v", err)
	}
}
