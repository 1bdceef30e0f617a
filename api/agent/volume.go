package agent

// FileInVolume does what a File's Volume says, with a Path that cannot lead out of that. It is a
// verb of its own so that an older agent refuses it, where it would ignore a field.
const FileInVolume FileVerb = "volume"

// The verbs that only a volume has.
const (
	// FileChange sets the owner and the mode that are given.
	FileChange FileVerb = "change"
	// FileShare is a FileChange of the volume's top, if that is still as it was formatted.
	FileShare FileVerb = "share"
)

// InVolume is the rest of a FileInVolume.
type InVolume struct {
	// Verb is stat, list, read, write, mkdir, remove, change or share. A change is synced before it is answered.
	Verb FileVerb `json:"verb"`
	// Drive and Path are as in its Mount.
	Drive int    `json:"drive"`
	Path  string `json:"path"`
	Attributes
	// Force has a write or a mkdir make missing parents, and accept what is there.
	Force bool `json:"force,omitempty"`
}

// Attributes have nil for a default, or for no change.
type Attributes struct {
	UID  *uint32 `json:"uid,omitempty"`
	GID  *uint32 `json:"gid,omitempty"`
	Mode *uint32 `json:"mode,omitempty"`
}
