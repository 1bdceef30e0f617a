package agent

// A root disk is its file system and then a tail, which holds the modules of the kernel
// that last booted it. A snapshot's disk thus has those of the kernel in its memory,
// whichever kernel the host that wakes it has.
const (
	// ModulesBytes is the room in the tail for the modules' squashfs image.
	ModulesBytes = 64 << 20
	// TailBytes ends in a sector that no file system's size has over, so that the
	// host can tell a disk with a tail without reading what a guest wrote.
	TailBytes = ModulesBytes + sectorBytes

	sectorBytes = 512
)

// RootBytes is how much of a disk of this size, with a tail or without, is for its file system.
func RootBytes(diskBytes int64) int64 {
	if diskBytes > TailBytes && diskBytes%(2*sectorBytes) == sectorBytes {
		return diskBytes - TailBytes
	}
	return diskBytes
}
