package logs

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"
)

const (
	// blockBytes is how much is parsed at a time. A longer line comes out in pieces.
	blockBytes = 256 << 10
	markBytes  = 256
	// cutSuffix names the copy that the supervisor makes before it empties a log.
	cutSuffix = ".1"
)

// file is an open log, as long as it was when it was opened. One that does not exist is empty.
type file struct {
	*os.File
	size     int64
	modified time.Time
}

func open(path string) (file, error) {
	opened, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return file{}, nil
	} else if err != nil {
		return file{}, err
	}
	info, err := opened.Stat()
	if err != nil {
		return file{}, errors.Join(err, opened.Close())
	}
	return file{opened, info.Size(), info.ModTime()}, nil
}

// read returns less than was asked for if the file has been cut meanwhile.
func (f file) read(from, to int64) ([]byte, error) {
	if from, to = max(from, 0), min(to, f.size); from >= to {
		return nil, nil
	}
	text := make([]byte, to-from)
	n, err := f.ReadAt(text, from)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return text[:n], err
}

// place is a point in a log. A log that was cut may have grown as long again, so
// the offset holds only while the same bytes lead up to it.
type place struct {
	offset int64
	mark   []byte
}

func (p place) after(text []byte) place {
	mark := append(bytes.Clone(p.mark), text[max(0, len(text)-markBytes):]...)
	return place{p.offset + int64(len(text)), mark[max(0, len(mark)-markBytes):]}
}

func (f file) has(p place) (bool, error) {
	found, err := f.read(p.offset-int64(len(p.mark)), p.offset)
	return bytes.Equal(found, p.mark), err
}

// wholeLines leaves out a line that is still being written, unless it fills a block.
func wholeLines(text []byte) []byte {
	if end := bytes.LastIndexByte(text, '\n') + 1; end > 0 || len(text) < blockBytes {
		return text[:end]
	}
	return text
}

// end is after the last whole line.
func (f file) end() (place, error) {
	from := max(0, f.size-blockBytes)
	text, err := f.read(from, f.size)
	return place{offset: from}.after(wholeLines(text)), err
}

// next returns the lines at a place, a block at most.
func (f file) next(p place) ([]byte, error) {
	text, err := f.read(p.offset, p.offset+blockBytes)
	lines := wholeLines(text)
	if len(text) == blockBytes {
		// The last entry may go on in the next block.
		for start := len(lines); start > 0; {
			start = bytes.LastIndexByte(lines[:start-1], '\n') + 1
			if _, opens := opening(lines[start:]); opens && start > 0 {
				return lines[:start], err
			}
		}
	}
	return lines, err
}

// opening returns the time of text's first line, if that starts an entry and has one.
func opening(text []byte) (time.Time, bool) {
	line, _, _ := bytes.Cut(text, []byte("\n"))
	entry, continues := parseLine(string(line))
	return entry.Time, !continues && !entry.Time.IsZero()
}

// backward gives visit the text before end in blocks, the last first, until it returns false.
// Where it can, it starts a block where an entry does.
func (f file) backward(end int64, visit func(block []byte, end time.Time) bool) error {
	for following := f.modified; end > 0; {
		from := max(0, end-blockBytes)
		block, err := f.read(from, end)
		if err != nil || int64(len(block)) < end-from {
			return err
		}
		if from > 0 {
			block = fromFirstEntry(block)
		}
		if !visit(block, following) {
			break
		}
		if at, opens := opening(block); opens {
			following = at
		}
		end -= int64(len(block))
	}
	return nil
}

func fromFirstEntry(block []byte) []byte {
	_, lines, _ := bytes.Cut(block, []byte("\n"))
	if len(lines) == 0 {
		return block
	}
	for rest := lines; len(rest) > 0; _, rest, _ = bytes.Cut(rest, []byte("\n")) {
		if _, opens := opening(rest); opens {
			return rest
		}
	}
	return lines
}
