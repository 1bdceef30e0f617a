package agent

// LabelPrefix starts the names of the extended attributes that are a file's labels.
// It is E2B's, since programs in a sandbox read and set them too.
const LabelPrefix = "user.e2b."

// MaxLabelBytes bounds the Size of one file's labels.
const MaxLabelBytes = 4096

// Labels are a caller's own notes on a file.
type Labels map[string]string

// Size counts the names with their prefix, and the values.
func (l Labels) Size() (size int) {
	for name, value := range l {
		size += len(LabelPrefix) + len(name) + len(value)
	}
	return size
}
