package image

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/pierrec/lz4/v4"
)

// Offsets in a bzImage's setup header, from Linux's x86 boot protocol.
const (
	setupSectorsAt  = 0x1f1
	headerMagicAt   = 0x202
	payloadOffsetAt = 0x248
	payloadLengthAt = 0x24c
	sectorSize      = 512
)

// extractELF returns the kernel inside a bzImage. Booting that directly spares
// each guest the decompression.
func extractELF(bzImage []byte) ([]byte, error) {
	if len(bzImage) < payloadLengthAt+4 || !bytes.HasPrefix(bzImage[headerMagicAt:], []byte("HdrS")) {
		return nil, errors.New("not a bzImage")
	}
	le := binary.LittleEndian
	start := (int(bzImage[setupSectorsAt])+1)*sectorSize + int(le.Uint32(bzImage[payloadOffsetAt:]))
	// The payload's last four bytes are its uncompressed size.
	end := start + int(le.Uint32(bzImage[payloadLengthAt:])) - 4
	if end < start || end+4 > len(bzImage) {
		return nil, errors.New("the payload is truncated")
	}
	vmlinux := make([]byte, le.Uint32(bzImage[end:]))
	if _, err := io.ReadFull(lz4.NewReader(bytes.NewReader(bzImage[start:end])), vmlinux); err != nil {
		return nil, fmt.Errorf("decompress the LZ4 payload: %w", err)
	}
	if _, err := elf.NewFile(bytes.NewReader(vmlinux)); err != nil {
		return nil, fmt.Errorf("the payload is not an ELF file: %w", err)
	}
	return vmlinux, nil
}
