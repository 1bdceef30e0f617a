package bucket_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/host/archive/bucket"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestBatchInADirectory(t *testing.T) {
	root := t.TempDir()
	dir := Must(bucket.OpenDir(root))(t)
	held := func() (count int) {
		for _, link := range Must(filepath.Glob("/proc/self/fd/*"))(t) {
			if target, _ := os.Readlink(link); strings.HasPrefix(target, root) {
				count++
			}
		}
		return count
	}
	batch := bucket.NewBatch(dir)
	var group errgroup.Group
	for i := range 70 {
		group.Go(func() error { return batch.Put(t.Context(), fmt.Sprintf("a/%d/%d", i%3, i), []byte("data")) })
	}
	Check(t, group.Wait())
	Equal(t, "the files held past a whole group", held(), 6)
	Check(t, batch.Commit())
	Equal(t, "the files held once committed", held(), 0)
	Equal(t, "the count", len(strings.Fields(list(t, dir, "a"))), 70)

	abandoned := bucket.NewBatch(dir)
	Check(t, abandoned.Put(t.Context(), "b", nil))
	for _, name := range []string{"a/0/0", "../out"} {
		Equal(t, "refusal of "+name, abandoned.Put(t.Context(), name, nil) != nil, true)
	}
	Equal(t, "an object", string(Must(dir.Get(t.Context(), "a/0/0", 9))(t)), "data")
	abandoned.Close()
	Equal(t, "the files held once closed", held(), 0)

	Check(t, os.RemoveAll(root))
	Equal(t, "refusal without a root", bucket.NewBatch(dir).Put(t.Context(), "a/b", nil) != nil, true)
}
