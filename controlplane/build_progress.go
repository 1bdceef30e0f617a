package controlplane

import (
	"bytes"
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const maxLineBytes = 8 << 10

// LogSink takes a build's log.
type LogSink interface {
	// Following comes first, and once.
	Following() error
	Output(agent.Output) error
	Keepalive() error
}

// FollowBuild passes on a build's log from offset until the build ends.
func (s *Service) FollowBuild(ctx context.Context, caller Caller, id string, offset int64, sink LogSink) (api.Build, error) {
	row, err := s.ownedBuild(ctx, caller.Project, id)
	if err == nil {
		err = sink.Following()
	}
	for told := time.Now(); err == nil; {
		// The row is read first, so that a log is never cut short by its end.
		var parts []store.Part
		parts, err = s.store.BuildLog(ctx, id, offset)
		for _, part := range parts {
			unread := part.Data[max(0, int64(len(part.Data))-(part.Upto-offset)):]
			err, offset, told = cmp.Or(err, sink.Output(agent.Output{Offset: uint64(offset), Data: unread})), part.Upto, time.Now()
		}
		switch {
		case err != nil || len(parts) > 0:
		case row.State != api.BuildBuilding:
			return describeBuild(row), nil
		case time.Since(told) > agent.KeepaliveInterval:
			told, err = time.Now(), sink.Keepalive()
		case !beacon.Sleep(ctx, buildPollInterval):
			err = context.Cause(ctx)
		default:
			row, err = s.ownedBuild(ctx, caller.Project, id)
		}
	}
	return api.Build{}, err
}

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
