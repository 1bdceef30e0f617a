package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/yurt-sandbox/yurt/api/agent"
)

const (
	namesAtOnce = 4096
	// pageBytes keeps a list's reply within a frame, with its names in base64.
	pageBytes  = agent.MaxReplyBytes / 2
	entryBytes = 256
)

// owners saves reading the guest's accounts again for each entry.
type owners struct{ users, groups map[uint32]string }

func newOwners() owners { return owners{map[uint32]string{}, map[uint32]string{}} }

func (o owners) describe(path string, info fs.FileInfo) agent.Entry {
	stat := info.Sys().(*syscall.Stat_t)
	if _, known := o.users[stat.Uid]; !known {
		o.users[stat.Uid] = ""
		if found, err := user.LookupId(fmt.Sprint(stat.Uid)); err == nil {
			o.users[stat.Uid] = found.Username
		}
	}
	if _, known := o.groups[stat.Gid]; !known {
		o.groups[stat.Gid] = ""
		if found, err := user.LookupGroupId(fmt.Sprint(stat.Gid)); err == nil {
			o.groups[stat.Gid] = found.Name
		}
	}
	entry := agent.Entry{
		Path: []byte(filepath.Clean(path)), Mode: info.Mode(), Size: info.Size(), Modified: info.ModTime().UnixNano(),
		UID: stat.Uid, GID: stat.Gid, Owner: o.users[stat.Uid], Group: o.groups[stat.Gid],
		Version: fmt.Sprintf("%x-%x-%x", stat.Ino, stat.Size, stat.Ctim.Nano()), Accessed: stat.Atim.Nano(), Changed: stat.Ctim.Nano(),
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		target, _ := os.Readlink(path)
		entry.Target = []byte(target)
	}
	return entry
}

// described does not follow a link that is the path's last part.
func described(path string) (agent.FileResult, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return agent.FileResult{}, err
	}
	return agent.FileResult{Entries: []agent.Entry{newOwners().describe(path, info)}}, nil
}

// namesAfter holds only a page of names at a time, however large the folder.
func namesAfter(path, after string, limit int64) (first []string, _ error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	for err == nil {
		var names []string
		names, err = dir.Readdirnames(namesAtOnce)
		first = append(first, slices.DeleteFunc(names, func(name string) bool { return name <= after })...)
		slices.Sort(first)
		first = first[:min(int64(len(first)), limit)]
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return first, nil
}

func (r request) list() (result agent.FileResult, _ error) {
	first, err := namesAfter(r.path, string(r.To), r.Length+1)
	if err != nil {
		return result, err
	}
	size, owners := 0, newOwners()
	for i, name := range first {
		if result.More = len(result.Entries) > 0 && (int64(i) == r.Length || size > pageBytes); result.More {
			break
		}
		if info, err := os.Lstat(r.path + "/" + name); err == nil {
			entry := owners.describe(r.path+"/"+name, info)
			result.Entries, size = append(result.Entries, entry), size+entryBytes+len(entry.Path)+len(entry.Target)
		}
	}
	return result, nil
}
