package mcptools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/yurt-sandbox/yurt/api"
)

const (
	asText, asBase64 = "text", "base64"
	// maxImageBytes is 4 MiB in base64, which models' APIs accept.
	maxImageBytes = 3 << 20
)

var imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

type readInput struct {
	target
	Path     string `json:"path" jsonschema:"Absolute, or from the folder that commands start in."`
	Offset   int64  `json:"offset,omitempty" jsonschema:"The byte to start at. A negative one counts from the end. Defaults to 0."`
	Length   int64  `json:"length,omitempty" jsonschema:"The most bytes to read."`
	Encoding string `json:"encoding,omitempty" jsonschema:"base64 gives the exact bytes of any file. Defaults to text."`
}

type writeInput struct {
	target
	Path     string `json:"path" jsonschema:"Absolute, or from the folder that commands start in."`
	Content  string `json:"content" jsonschema:"All of the file."`
	Encoding string `json:"encoding,omitempty" jsonschema:"How content is written. Defaults to text."`
	Mode     string `json:"mode,omitempty" jsonschema:"In octal, such as 755. Defaults to the old file's, or 644."`
}

func (s *server) addFileTools() {
	add(s, mcp.Tool{
		Name: "read_file", Title: "Read a file", Annotations: readOnly(),
		Description: fmt.Sprintf("Read up to %d bytes of a file in a sandbox, or look at a PNG, JPEG, GIF or WebP image of up to 3 MiB. ", s.OutputBytes) +
			"The result says where to go on from. To search a large file or read it by line, run grep or sed.",
	}, func(a arguments) {
		a.between("offset", -maxOffset, maxOffset)
		a.between("length", 2*utf8.UTFMax, maxOffset)
		oneOf(a["encoding"], asText, asBase64)
	}, s.read)
	add(s, mcp.Tool{
		Name: "write_file", Title: "Write a file", Annotations: destructive(),
		Description: "Create or replace a file in a sandbox, whole or not at all. Missing folders are made.",
	}, func(a arguments) { oneOf(a["encoding"], asText, asBase64) }, s.write)
	add(s, mcp.Tool{
		Name: "list_files", Title: "List a folder", Annotations: readOnly(),
		Description: "List one folder of a sandbox by name, with each entry's mode and size. To search a tree, run find.",
	}, func(a arguments) { a.between("offset", 0, maxFolderOffset) }, s.listFolder)
}

func (s *server) read(ctx context.Context, in readInput) ([]mcp.Content, error) {
	id, err := s.enter(ctx, in.target)
	if err != nil {
		return nil, err
	}
	place, limit := api.Place{Path: in.Path}, int64(s.OutputBytes)
	if in.Encoding == asBase64 {
		limit = limit / 4 * 3
	}
	part, err := s.client.ReadFilePart(ctx, id, place, in.Offset, min(limit, cmp.Or(in.Length, limit)))
	if err != nil {
		return nil, err
	}
	read, kind := piece{uint64(part.Offset), part.Data}, http.DetectContentType(part.Data)
	switch {
	case in.Encoding == asBase64:
		return say("%s In base64:\n%s", describePart(read, part.Size), base64.StdEncoding.EncodeToString(part.Data)), nil
	// Text can begin as a GIF does.
	case part.Offset == 0 && slices.Contains(imageTypes, kind) && !read.whole(false, true).isText():
		return s.readImage(ctx, id, place, part, kind)
	case bytes.IndexByte(part.Data, 0) >= 0:
		return say("The file has %d bytes, and is not text (%s). Inspect it with run_command, or read it with encoding base64.", part.Size, kind), nil
	}
	read = read.whole(part.Offset > 0, read.end() < uint64(part.Size))
	about := describePart(read, part.Size)
	if !read.isText() {
		about += " Bytes that are not UTF-8 show as \uFFFD, so writing this back would lose them; encoding base64 is exact."
	}
	return say("%s\n%s", about, read), nil
}

func (s *server) readImage(ctx context.Context, id string, place api.Place, part api.FilePart, kind string) (_ []mcp.Content, err error) {
	if int64(len(part.Data)) < part.Size && part.Size <= maxImageBytes {
		if part, err = s.client.ReadFilePart(ctx, id, place, 0, maxImageBytes); err != nil {
			return nil, err
		}
	}
	if part.Size > maxImageBytes {
		return nil, fmt.Errorf("the image has %d bytes, over the limit of %d. Make a smaller copy with run_command, and read that", part.Size, maxImageBytes)
	}
	return append(say("An image of %d bytes (%s).", part.Size, kind), &mcp.ImageContent{Data: part.Data, MIMEType: kind}), nil
}

func describePart(part piece, size int64) string {
	switch {
	case part.end() < uint64(size):
		return fmt.Sprintf("Trimmed to bytes %d to %d of %d. For what follows, call read_file with offset %[2]d.", part.offset, part.end(), size)
	case part.offset > 0:
		return fmt.Sprintf("From byte %d to the end, at %d.", part.offset, size)
	default:
		return fmt.Sprintf("All %d bytes.", size)
	}
}

func (s *server) write(ctx context.Context, in writeInput) (_ []mcp.Content, err error) {
	content := []byte(in.Content)
	if in.Encoding == asBase64 {
		if content, err = base64.StdEncoding.DecodeString(in.Content); err != nil {
			return nil, fmt.Errorf("nothing was written, since content is not standard base64 with padding: %w", err)
		}
	}
	id, err := s.enter(ctx, in.target)
	if err != nil {
		return nil, err
	}
	file, err := s.client.WriteFile(ctx, id, api.Place{Path: in.Path}, in.Mode, bytes.NewReader(content))
	return say("Wrote %d bytes to %.500q.", len(content), file.Path), err
}
