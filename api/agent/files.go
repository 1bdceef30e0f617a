package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
)

// FileVerb says what a File request does.
type FileVerb string

// The verbs. Read and Pack stream bytes, and Watch streams changes.
const (
	FileStat   FileVerb = "stat"
	FileList   FileVerb = "list"
	FileMkdir  FileVerb = "mkdir"
	FileMove   FileVerb = "move"
	FileRemove FileVerb = "remove"
	FileRead   FileVerb = "read"
	FilePack   FileVerb = "pack"
	FileWatch  FileVerb = "watch"
	// Write and Unpack take their bytes in parts, each a call with the same Token.
	FileWrite  FileVerb = "write"
	FileUnpack FileVerb = "unpack"
	// FileLayer and FileCopy are uploads too: an OCI layer, and a tar to place as a Dockerfile's COPY does.
	FileLayer FileVerb = "layer"
	FileCopy  FileVerb = "copy"
	// FileGather streams what a pattern matches, as the tar that a FileCopy takes.
	FileGather FileVerb = "gather"
	// FileAbort gives up the upload of a Token.
	FileAbort FileVerb = "abort"
	// FileTree is a list that goes Depth folders down, with details.
	FileTree FileVerb = "tree"
	// FileNewFolder is a mkdir that refuses a folder that is there.
	FileNewFolder FileVerb = "new_folder"
	// A watcher is a watch whose changes the guest keeps until they are polled for. Its id is
	// the Token that added it, and is the To of a poll or a removal.
	FileAddWatcher    FileVerb = "add_watcher"
	FilePollWatcher   FileVerb = "poll_watcher"
	FileRemoveWatcher FileVerb = "remove_watcher"
)

// File is a request about the guest's files. Paths are bytes, since they need not be UTF-8.
type File struct {
	Verb FileVerb `json:"verb"`
	// Path, if it is relative, starts at the template's folder, or else at User's home.
	Path []byte `json:"path,omitempty"`
	// User owns what is made.
	User string `json:"user,omitempty"`
	// Token makes a change happen once.
	Token string `json:"token,omitempty"`
	// To is where a move ends, and the name that a list starts after.
	To   []byte  `json:"to,omitempty"`
	Mode *uint32 `json:"mode,omitempty"`
	// Force lets a remove or a watch recurse, and a move replace.
	Force bool `json:"force,omitempty"`
	// Offset is where a part or a read starts. A negative one counts from the end.
	Offset int64 `json:"offset,omitempty"`
	// Length is the most to read or list, or an upload's whole size. 0 is not known.
	Length int64 `json:"length,omitempty"`
	Last   bool  `json:"last,omitempty"`
	// Volume goes with FileInVolume.
	Volume *InVolume `json:"volume,omitempty"`
	// Version, if set, is what the file must still have for a read to go on.
	Version string `json:"version,omitempty"`
	// Labels are those of the file that a write makes.
	Labels Labels `json:"labels,omitempty"`
	// Detail adds Labels and Leads to entries. In a watch it tells a rename from a removal,
	// shows an upload as a write, and gives paths from the watched folder.
	Detail bool `json:"detail,omitempty"`
	// WithEntries has a watch describe what has changed.
	WithEntries bool `json:"with_entries,omitempty"`
	Depth       int  `json:"depth,omitempty"`
}

// Entry describes a file.
type Entry struct {
	Path     []byte      `json:"path"`
	Mode     fs.FileMode `json:"mode"`
	Size     int64       `json:"size"`
	UID      uint32      `json:"uid"`
	GID      uint32      `json:"gid"`
	Owner    string      `json:"owner,omitempty"`
	Group    string      `json:"group,omitempty"`
	Modified int64       `json:"modified"`
	Accessed int64       `json:"accessed,omitempty"`
	Changed  int64       `json:"changed,omitempty"`
	Target   []byte      `json:"target,omitempty"`
	Version  string      `json:"version,omitempty"`

	Labels Labels `json:"labels,omitempty"`
	// Leads is where a link ends, unless that is nowhere.
	Leads *Destination `json:"leads,omitempty"`
}

// Destination is a file whose path has no link in it.
type Destination struct {
	Path []byte      `json:"path"`
	Mode fs.FileMode `json:"mode"`
}

// WireSize is about what the entry takes as JSON, and in memory.
func (e Entry) WireSize() int {
	const fixed, escaped = 256, 6
	size := fixed + len(e.Path) + len(e.Target) + escaped*(len(e.Owner)+len(e.Group)+e.Labels.Size()) + len(e.Version)
	if e.Leads != nil {
		size += len(e.Leads.Path)
	}
	return size
}

// FileResult has the file that a request was about, or the entries of a list.
type FileResult struct {
	Entries Entries `json:"entries,omitempty"`
	More    bool    `json:"more,omitempty"`
	// Last is the To of a tree's next page.
	Last []byte `json:"last,omitempty"`
	// Changes are a poll's.
	Changes FileEvents `json:"changes,omitempty"`
}

const (
	// MaxEntries is the longest page of a list.
	MaxEntries = 1000
	// eventBytes is the least that a FileEvent counts for.
	eventBytes = 96
)

// Entries are counted as they are decoded, since an empty one costs a guest three bytes.
type Entries []Entry

// UnmarshalJSON implements json.Unmarshaler.
func (e *Entries) UnmarshalJSON(data []byte) error {
	return decodeAtMost(data, (*[]Entry)(e), MaxEntries)
}

// FileEvents are counted likewise.
type FileEvents []FileEvent

// UnmarshalJSON implements json.Unmarshaler.
func (e *FileEvents) UnmarshalJSON(data []byte) error {
	return decodeAtMost(data, (*[]FileEvent)(e), MaxReplyBytes/eventBytes)
}

func decodeAtMost[T any](data []byte, e *[]T, limit int) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if first, err := decoder.Token(); err != nil || first != json.Delim('[') {
		return errors.New("entries must be a list")
	}
	for *e = nil; decoder.More(); {
		if len(*e) == limit {
			return errors.New("there are too many entries")
		}
		*e = append(*e, *new(T))
		if err := decoder.Decode(&(*e)[len(*e)-1]); err != nil {
			return err
		}
	}
	return nil
}

// FileEvent starts each stream, with Entry set. In a watch, changes follow.
type FileEvent struct {
	Entry  *Entry `json:"entry,omitempty"`
	Change string `json:"change,omitempty"`
	Path   []byte `json:"path,omitempty"`
	// Changed is the file as it was just afterwards, if that was asked for and it was still there.
	Changed *Entry `json:"changed,omitempty"`
}

// WireSize is about what a change takes as JSON, and in memory.
func (e FileEvent) WireSize() int {
	if e.Changed != nil {
		return eventBytes + len(e.Path) + e.Changed.WireSize()
	}
	return eventBytes + len(e.Path)
}

// The changes of a FileEvent.
const (
	ChangeCreate     = "create"
	ChangeWrite      = "write"
	ChangeAttributes = "attributes"
	ChangeRemove     = "remove"
	ChangeGap        = "gap"
	// ChangeRename is of the old name, and comes only with Detail.
	ChangeRename = "rename"
)

// Changes lists those that any watch can give.
var Changes = []string{ChangeCreate, ChangeWrite, ChangeAttributes, ChangeRemove, ChangeGap}

// Span is the bytes that a read's Offset and Length take of a file of this size.
func Span(offset, length, size int64) (start, count int64) {
	if start = min(offset, size); offset < 0 {
		start = max(0, size+offset)
	}
	if count = size - start; length > 0 {
		count = min(count, length)
	}
	return start, count
}

// File makes a request about files. data is a part of an upload.
func (c Client) File(ctx context.Context, file File, data []byte, stream Stream) (result FileResult, err error) {
	err = c.call(ctx, Request{File: &file, Data: data}, stream, &result)
	return result, err
}
