package files

import (
	"os"
	"strings"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// tree is one page of a walk: by name, each folder before what is in it, and through no link.
type tree struct {
	request
	owners owners
	page   agent.FileResult
	size   int
}

func (r request) tree() (agent.FileResult, error) {
	t := &tree{request: r, owners: newOwners()}
	err := t.walk("", strings.FieldsFunc(string(r.To), func(c rune) bool { return c == '/' }), r.Depth)
	return t.page, err
}

// walk adds what follows the path after, within a folder that is "" or ends in a slash.
func (t *tree) walk(folder string, after []string, depth int) error {
	dir, last := t.path+"/"+folder, ""
	// A folder within that has gone, or cannot be read, does not spoil the rest.
	descend := func(name string, info os.FileInfo, after []string) {
		if depth > 1 && info.IsDir() {
			_ = t.walk(folder+name+"/", after, depth-1)
		}
	}
	if len(after) > 0 {
		last = after[0]
		if info, err := os.Lstat(dir + last); err == nil {
			descend(last, info, after[1:])
		}
	}
	for !t.page.More {
		names, err := namesAfter(dir, last, t.Length+1)
		for _, last = range names {
			if t.page.More = int64(len(t.page.Entries)) >= t.Length || t.size > pageBytes; t.page.More {
				break
			}
			if info, err := os.Lstat(dir + last); err == nil {
				entry := t.owners.describe(dir+last, info)
				addDetails(&entry, dir+last)
				t.page.Entries, t.page.Last, t.size = append(t.page.Entries, entry), []byte(folder+last), t.size+entry.WireSize()
				descend(last, info, nil)
			}
		}
		// Otherwise some of the names had gone, and there is room for more.
		if int64(len(names)) <= t.Length {
			return err
		}
	}
	return nil
}
