package envd

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"regexp"
)

// inputPartBytes is how much of a long message is held at a time.
const inputPartBytes = 1 << 20

var (
	// inputOpening is a SendInput message up to its bytes, in the order that protobuf writes it.
	inputOpening = regexp.MustCompile(`^\s*\{\s*"process"\s*:\s*\{[^{}]*\}\s*,\s*"input"\s*:\s*\{\s*"(stdin|pty)"\s*:\s*"`)
	inputClosing = regexp.MustCompile(`^"\s*\}\s*\}\s*$`)
)

// splitInput lets a SendInput message be of any size. Connect, which holds a message whole,
// gets a long one with its bytes left out, and those are decoded as they are needed.
func splitInput(body io.Reader) (message, content io.Reader) {
	const openingBytes = 4096
	buffered := bufio.NewReaderSize(body, openingBytes)
	start, err := buffered.Peek(openingBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return failedReader{err}, nil
	}
	opening := bytes.Clone(inputOpening.Find(start))
	if len(start) < openingBytes || opening == nil {
		return buffered, nil
	}
	_, _ = buffered.Discard(len(opening))
	return bytes.NewReader(append(opening, `"}}`...)), base64.NewDecoder(base64.StdEncoding, &quoted{rest: buffered})
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

// quoted reads up to the end of the message's last string, and then checks what is left.
type quoted struct {
	rest io.Reader
	err  error
}

func (q *quoted) Read(into []byte) (int, error) {
	if q.err != nil {
		return 0, q.err
	}
	n, err := q.rest.Read(into)
	if end := bytes.IndexByte(into[:n], '"'); end >= 0 {
		const closingBytes = 256
		closing, _ := io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(into[end:n]), q.rest), closingBytes))
		if n, err = end, io.EOF; !inputClosing.Match(closing) {
			err = errors.New("the message goes on after its input")
		}
	} else if errors.Is(err, io.EOF) {
		err = errors.New("the message ends within its input")
	}
	q.err = err
	return n, err
}

// copyInput passes content to write in parts.
func copyInput(content io.Reader, write func([]byte) error) error {
	var part bytes.Buffer
	for {
		part.Reset()
		n, err := part.ReadFrom(io.LimitReader(content, inputPartBytes))
		if err != nil {
			return malformed("a message with its input in base64", err)
		}
		if err := write(part.Bytes()); err != nil || n < inputPartBytes {
			return err
		}
	}
}
