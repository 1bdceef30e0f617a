// Package extents learns about files from the file system, without reading them.
// When in doubt it errs towards making its caller read.
package extents

import (
	"errors"
	"io"
	"iter"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// windowSize bounds how many extents are in memory at once.
const windowSize = 1 << 30

// Range is the bytes from Start up to, but not including, End.
type Range struct{ Start, End int64 }

// Data yields ranges that cover all of a file's first size bytes but its holes.
func Data(file *os.File, size int64) iter.Seq[Range] {
	return func(yield func(Range) bool) {
		if offset, err := file.Seek(0, io.SeekCurrent); err == nil {
			defer func() { _, _ = file.Seek(offset, io.SeekStart) }()
		}
		for at := int64(0); at < size; {
			start, err := file.Seek(at, unix.SEEK_DATA)
			if errors.Is(err, unix.ENXIO) || start >= size {
				return
			}
			end, endErr := file.Seek(start, unix.SEEK_HOLE)
			if err != nil || endErr != nil || start < at || end <= start {
				start, end = at, size
			}
			if at = min(end, size); !yield(Range{start, at}) {
				return
			}
		}
	}
}

// Changed yields ranges that cover every difference in the first size bytes of two
// files, to which nobody is writing. What it leaves out is a hole in both, or the
// very same blocks.
func Changed(original, clone *os.File, size int64) iter.Seq[Range] {
	return func(yield func(Range) bool) {
		trusted := canCompare(original, clone)
		for start := int64(0); start < size; start += windowSize {
			window := Range{start, min(start+windowSize, size)}
			changed := []Range{window}
			if trusted {
				changed = changedIn(original, clone, window)
			}
			for _, span := range changed {
				if !yield(span) {
					return
				}
			}
		}
	}
}

func canCompare(original, clone *os.File) bool {
	first, firstKnown := addressSpace(original)
	second, secondKnown := addressSpace(clone)
	// A file always matches itself, however it has changed.
	if !firstKnown || !secondKnown || first != second || SameFile(original, clone) {
		return false
	}
	// Only a sync reports that an earlier write-back failed, and left the old extent.
	return unix.Fdatasync(int(original.Fd())) == nil && unix.Fdatasync(int(clone.Fd())) == nil
}

// SameFile reports whether two open files are one. A nil file is no file's equal.
func SameFile(a, b *os.File) bool {
	first, firstErr := a.Stat()
	second, secondErr := b.Stat()
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

func changedIn(original, clone *os.File, window Range) []Range {
	before, beforeErr := mapWindow(original, window)
	cloned, clonedErr := mapWindow(clone, window)
	// Defragmenting could move the original's blocks between the two looks, and
	// give their addresses to others.
	after, afterErr := mapWindow(original, window)
	if errors.Join(beforeErr, clonedErr, afterErr) != nil || !slices.Equal(before, after) {
		return []Range{window}
	}
	return difference(before, cloned, window)
}

func difference(a, b []extent, window Range) (changed []Range) {
	for at := window.Start; at < window.End; {
		first, firstEnd := advance(&a, at, window.End)
		second, secondEnd := advance(&b, at, window.End)
		end := min(firstEnd, secondEnd)
		holes := first == nil && second == nil
		shared := first != nil && second != nil && first.plain && second.plain && first.shift == second.shift
		if !holes && !shared {
			changed = append(changed, Range{at, end})
		}
		at = end
	}
	return changed
}

// advance returns the extent at an offset, or nil in a hole, and where that ends.
func advance(rest *[]extent, at, limit int64) (*extent, int64) {
	for len(*rest) > 0 && (*rest)[0].End <= at {
		*rest = (*rest)[1:]
	}
	if len(*rest) == 0 {
		return nil, limit
	}
	next := &(*rest)[0]
	if next.Start > at {
		return nil, next.Start
	}
	return next, next.End
}

// Share makes a range of target share the same range of source.
func Share(source, target *os.File, span Range) error {
	return unix.IoctlFileCloneRange(int(target.Fd()), &unix.FileCloneRange{
		Src_fd: int64(source.Fd()), Src_offset: uint64(span.Start), Src_length: uint64(span.End - span.Start), Dest_offset: uint64(span.Start),
	})
}
