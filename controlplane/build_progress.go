package controlplane

import (
	"bytes"
	"context"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const maxLineBytes = 8 << 10

// BuildDrafted is the state of a build that StartBuild has not been called for.
const BuildDrafted api.BuildState = "drafted"

// LogLine is cut at 8 KiB. At is when its end was stored.
type LogLine struct {
	At   time.Time
	Text string
}

// BuildProgress describes a build or a draft of the named template, with up to limit lines of its log after the first skip.
func (s *Service) BuildProgress(ctx context.Context, caller Caller, name, id string, skip int64, limit int) (api.Build, []LogLine, error) {
	// The draft is read first and the log last, so that neither a start nor an end hides anything.
	if _, err := s.draft(ctx, caller, name, id); api.CodeOf(err) != api.CodeBuildNotFound {
		return api.Build{ID: id, Template: name, State: BuildDrafted}, nil, err
	}
	build, err := s.Build(ctx, caller, id)
	if err == nil && build.Template != name {
		err = api.Problemf(api.CodeBuildNotFound, "template %.200q has no such build", name)
	}
	reader := lineReader{skip: skip, limit: limit}
	for offset := int64(0); err == nil && len(reader.lines) < limit; {
		var parts []store.LogPart
		if parts, err = s.store.BuildLogFromLine(ctx, id, skip, offset); len(parts) == 0 {
			break
		}
		for _, part := range parts {
			reader.add(part)
			offset = part.Upto
		}
	}
	return build, reader.lines, err
}

// lineReader takes a log's parts in order.
type lineReader struct {
	skip    int64
	limit   int
	lines   []LogLine
	pending []byte
}

func (r *lineReader) add(part store.LogPart) {
	number := part.Line
	for piece := range bytes.Lines(part.Data) {
		if number++; number <= r.skip || len(r.lines) == r.limit {
			continue
		}
		r.pending = append(r.pending, piece[:min(len(piece), maxLineBytes-len(r.pending))]...)
		if bytes.HasSuffix(piece, []byte("\n")) {
			r.lines, r.pending = append(r.lines, LogLine{part.At.UTC(), strings.TrimRight(string(r.pending), "\r\n")}), nil
		}
	}
}
