package api

import "time"

// File describes a file, a folder or a link in a sandbox.
type File struct {
	Name       string    `json:"name"`
	Path       string    `json:"path"`
	PathBase64 []byte    `json:"path_base64,omitempty" doc:"The exact path, if that is not UTF-8."`
	Type       string    `json:"type" enum:"file,directory,symlink,other"`
	Size       int64     `json:"size"`
	Mode       string    `json:"mode" doc:"Four octal digits."`
	UID        uint32    `json:"uid"`
	GID        uint32    `json:"gid"`
	Owner      string    `json:"owner,omitempty"`
	Group      string    `json:"group,omitempty"`
	ModifiedAt time.Time `json:"modified_at"`
	Target     string    `json:"target,omitempty" doc:"Where a link leads."`
}

// The types of a File.
const (
	TypeFile      = "file"
	TypeDirectory = "directory"
	TypeSymlink   = "symlink"
	TypeOther     = "other"
)

// Place names a file in a sandbox.
type Place struct {
	Path string `json:"path" minLength:"1" maxLength:"4096" doc:"Absolute, or from the template's WORKDIR, or else the user's home."`
	User string `json:"user,omitempty" maxLength:"256" doc:"Who owns what is made. Defaults to root."`
}

// MakeDirectory asks for a folder and its parents. One that exists is no error.
type MakeDirectory struct {
	Place
	Mode string `json:"mode,omitempty" pattern:"^[0-7]{3,4}$" patternDescription:"3 or 4 octal digits"`
}

// MoveFile asks for a rename, within one file system. Missing parents are made.
type MoveFile struct {
	Place
	To        string `json:"to" minLength:"1" maxLength:"4096"`
	Overwrite bool   `json:"overwrite,omitempty"`
}

// EventChange follows a watch's EventStart, once for each Change.
const EventChange = "change"

// Change is something that happened beneath a watched folder.
type Change struct {
	Type string `json:"type" enum:"create,write,attributes,remove,gap" doc:"A rename is a remove and a create. After a gap, changes may have been missed."`
	Path string `json:"path"`
}
