package mcptools

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/yurt-sandbox/yurt/api"
)

// maxFolderOffset bounds the pages that one call passes over.
const maxFolderOffset = 50_000

type folderInput struct {
	target
	Path   string `json:"path,omitempty" jsonschema:"Defaults to the folder that commands start in."`
	Offset int    `json:"offset,omitempty" jsonschema:"How many entries to skip."`
}

func (s *server) listFolder(ctx context.Context, in folderInput) ([]mcp.Content, error) {
	id, err := s.enter(ctx, in.target)
	if err != nil {
		return nil, err
	}
	var lines strings.Builder
	for seen, cursor := 0, new(""); cursor != nil; {
		page, err := s.client.ListFiles(ctx, id, api.Place{Path: cmp.Or(in.Path, ".")}, *cursor)
		if err != nil {
			return nil, err
		}
		for _, file := range page.Items {
			if seen++; seen <= in.Offset {
				continue
			}
			line := describeFile(file)
			if lines.Len() > 0 && lines.Len()+len(line) > s.OutputBytes {
				return say("%s[Trimmed. For the entries that follow, call list_files with offset %d.]", &lines, seen-1), nil
			}
			lines.WriteString(line)
		}
		cursor = page.NextCursor
	}
	return say("%s", cmp.Or(lines.String(), "No entries.")), nil
}

// describeFile quotes names, which can hold a line break.
func describeFile(file api.File) string {
	switch file.Type {
	case api.TypeFile:
		return fmt.Sprintf("%.255q file, %d bytes, mode %s\n", file.Name, file.Size, file.Mode)
	case api.TypeSymlink:
		return fmt.Sprintf("%.255q link to %.255q\n", file.Name, file.Target)
	default:
		return fmt.Sprintf("%.255q %s, mode %s\n", file.Name, file.Type, file.Mode)
	}
}
