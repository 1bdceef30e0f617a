package registry

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// maxWindowBytes is the most memory that a layer can make its decoder take.
const maxWindowBytes = 128 << 20

// decompress goes by the first bytes, since media types are often wrong. It reads r to its
// end, which is when a digest is checked.
func decompress(w io.Writer, r io.Reader) error {
	buffered := bufio.NewReaderSize(r, 256<<10)
	var plain io.Reader = buffered
	switch magic, err := buffered.Peek(4); {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		if plain, err = gzip.NewReader(buffered); err != nil {
			return err
		}
	case bytes.Equal(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindowBytes))
		if err != nil {
			return err
		}
		defer decoder.Close()
		plain = decoder
	}
	if _, err := io.Copy(w, struct{ io.Reader }{plain}); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, buffered)
	return err
}
