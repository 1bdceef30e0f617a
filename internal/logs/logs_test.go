package logs

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func line(second int, level, message string, fields ...any) string {
	var out strings.Builder
	record := slog.NewRecord(noon.Add(time.Duration(second)*time.Second), levels[level], message, 0)
	record.Add(fields...)
	_ = slog.NewJSONHandler(&out, nil).Handle(context.Background(), record)
	return out.String()
}

func write(t *testing.T, path string, lines ...string) {
	f := Must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))(t)
	Must(f.WriteString(strings.Join(lines, "")))(t)
	Check(t, f.Close())
}

func messages(entries []Entry) string {
	var all []string
	for _, entry := range entries {
		all = append(all, entry.Service+":"+entry.Message)
	}
	return strings.Join(all, " ")
}

func TestEachProgramsFormatIsRead(t *testing.T) {
	for text, want := range map[string]string{
		line(1, "WARN", "slow", "time", 3, "msg", "mine"):                      `1s WARN "slow" 2`,
		"2026-03-01T13:00:02.500+0100 [ERROR] agent: no leader: error=EOF\n":   `2.5s ERROR "agent: no leader: error=EOF" 0`,
		"    2026-03-01T12:00:03.000Z [WARN]  client: two\n  | lines\n":        `3s WARN "client: two\n  | lines" 0`,
		"2026-03-01 12:00:04.000 UTC [71] LOG:  ready\n":                       `4s INFO "ready" 0`,
		"2026-03-01 17:45:04.000 +0545 [71] FATAL:  no\n":                      `4s ERROR "no" 0`,
		"2026-03-01 09:00:04.000 -03 [71] WARNING:  hm\n":                      `4s WARN "hm" 0`,
		"==> Starting\n\n   Version: 1\nLog data:\n\n" + line(5, "INFO", "up"): `5s INFO "==> Starting\n\n   Version: 1\nLog data:" 0, 5s INFO "up" 0`,
		"yurt: no database\nyurt: no database\n":                               `1h0m0s ERROR "yurt: no database" 0, 1h0m0s ERROR "yurt: no database" 0`,
		`{"time":"2026-03-01T12:00:00Z","level":"INFO","msg":"cut` + "\n":      `1h0m0s INFO "{\"time\":\"2026-03-01T12:00:00Z\",\"level\":\"INFO\",\"msg\":\"cut" 0`,

		"2026-03-01 12:00:04.000 UTC [71] ERROR:  bad\n2026-03-01 12:00:04.000 UTC [71] STATEMENT:  SELECT\n\t1\n": `4s ERROR "bad\nSTATEMENT:  SELECT\n\t1" 0`,
		line(1, "INFO", "well") + "panic: oh\n\ngoroutine 1:\n\tmain.go\n" + line(9, "INFO", "back"):               `1s INFO "well" 0, 9s ERROR "panic: oh\n\ngoroutine 1:\n\tmain.go" 0, 9s INFO "back" 0`,
	} {
		var got []string
		for _, entry := range parse(text, noon.Add(time.Hour)) {
			got = append(got, fmt.Sprintf("%v %v %q %d", entry.Time.Sub(noon), entry.Level, entry.Message, len(entry.Fields)))
		}
		Equal(t, text, strings.Join(got, ", "), want)
	}
}

func FuzzNothingInALogControlsTheTerminal(f *testing.F) {
	const hostile = "\x1b]0;title\a\r\b\x7f\u009b2J\u202e\x9b\n2026-03-01 12:00:00.000 control      INFO  forged"
	f.Add(hostile + "\n")
	f.Add(line(0, "INFO", hostile, hostile, hostile, "list", []string{hostile}))
	f.Add("2026-03-01T12:00:00.000Z [INFO]  " + hostile + "\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, entry := range parse(text, noon) {
			shown := strings.ReplaceAll(entry.String(), "\n    ", "")
			if !utf8.ValidString(shown) || strings.ContainsFunc(shown, func(r rune) bool { return !unicode.IsPrint(r) }) {
				t.Errorf("%q is shown as %q", text, shown)
			}
		}
	})
}

func TestAnEntryForPeopleAndForScripts(t *testing.T) {
	entry := parse(line(0, "WARN", "a \x1b[2J", "sandbox", "abc", "error", "no room", "tries", 3), noon)[0]
	entry.Service = "control"
	Equal(t, "the line", entry.String(), noon.Local().Format(time.DateTime)+`.000 control      WARN  a \x1b[2J sandbox=abc error="no room" tries=3`)
	Equal(t, "the JSON", string(Must(json.Marshal(entry))(t)),
		`{"time":"2026-03-01T12:00:00Z","service":"control","level":"warn","message":"a \u001b[2J","fields":{"error":"no room","sandbox":"abc","tries":3}}`)
}

func TestLogsAreMergedAndFiltered(t *testing.T) {
	dir := t.TempDir()
	sources := []Source{
		{Service: "control", Path: filepath.Join(dir, "control")},
		{Service: "nomad", Path: filepath.Join(dir, "nomad"), Hosted: map[string]string{"plugin: ": "driver"}},
		{Service: "driver", Path: filepath.Join(dir, "absent")},
	}
	write(t, sources[0].Path+cutSuffix, line(1, "ERROR", "a", "sandbox", "s1", "request_id", "r1"))
	write(t, sources[0].Path, line(3, "INFO", "c", "sandbox", "s1"), line(5, "DEBUG", "e"), `{"time":"half`)
	write(t, sources[1].Path, "2026-03-01T12:00:02.000Z [WARN]  b\n2026-03-01T12:00:04.000Z [INFO]  plugin: s1\n")
	for _, c := range []struct {
		filter Filter
		n      int
		want   string
	}{
		{Filter{Level: slog.LevelDebug}, -1, "control:a nomad:b control:c driver:s1 control:e"},
		{Filter{}, 2, "control:c driver:s1"},
		{Filter{}, 0, ""},
		{Filter{Level: slog.LevelWarn}, 2, "control:a nomad:b"},
		{Filter{Since: noon.Add(3 * time.Second)}, -1, "control:c driver:s1"},
		{Filter{Services: []string{"driver"}}, 9, "driver:s1"},
		{Filter{Services: []string{"nomad"}}, 9, "nomad:b"},
		{Filter{Mentions: []string{"s1"}}, 9, "control:a control:c driver:s1"},
		{Filter{Mentions: []string{"s1", "r1"}}, 9, "control:a"},
	} {
		Equal(t, fmt.Sprintf("the last %d of %+v", c.n, c.filter), messages(Must(NewReader(sources, c.filter).Last(c.n))(t)), c.want)
	}
}

func TestNoEntryIsSplitOrLostBetweenBlocks(t *testing.T) {
	source := Source{Service: "postgres", Path: filepath.Join(t.TempDir(), "log")}
	follower := NewReader([]Source{source}, Filter{})
	Must(follower.Last(0))(t)
	var text strings.Builder
	const count = 20_000
	for i := range count {
		fmt.Fprintf(&text, "2026-03-01 12:00:00.000 UTC [1] ERROR:  %d\n2026-03-01 12:00:00.000 UTC [1] DETAIL:  of\n\t%[1]d\n", i)
	}
	write(t, source.Path, text.String())
	for _, entries := range [][]Entry{Must(NewReader([]Source{source}, Filter{}).Last(-1))(t), Must(follower.advance(source, &follower.places[0]))(t)} {
		Equal(t, "the number of entries", len(entries), count)
		for i, entry := range entries {
			if want := fmt.Sprintf("%d\nDETAIL:  of\n\t%[1]d", i); entry.Message != want {
				t.Fatalf("entry %d is %q", i, entry.Message)
			}
		}
	}

	write(t, source.Path, strings.Repeat("x", 3*blockBytes)+"\n")
	for _, entries := range [][]Entry{Must(NewReader([]Source{source}, Filter{}).Last(9))(t), Must(follower.advance(source, &follower.places[0]))(t)} {
		Equal(t, "the bytes of a line that is longer than a block", strings.Count(messages(entries), "x"), 3*blockBytes)
	}
}

func TestFollowingOutlastsACut(t *testing.T) {
	source := Source{Service: "s", Path: filepath.Join(t.TempDir(), "log")}
	copyAside := func() { Check(t, os.WriteFile(source.Path+cutSuffix, Must(os.ReadFile(source.Path))(t), 0o600)) }
	cut := func() { copyAside(); Check(t, os.Truncate(source.Path, 0)) }
	write(t, source.Path, line(0, "INFO", "old"))
	copyAside()
	reader := NewReader([]Source{source}, Filter{})
	Equal(t, "the entries halfway through a cut", messages(Must(reader.Last(9))(t)), "s:old")

	half := line(2, "INFO", "whole")
	steps := []struct {
		do   func()
		want string
	}{
		{func() { write(t, source.Path, line(1, "INFO", "new"), half[:20]) }, "s:new"},
		{func() { write(t, source.Path, half[20:]) }, "s:whole"},
		{func() {
			write(t, source.Path, line(3, "INFO", "before"))
			cut()
			write(t, source.Path, line(4, "INFO", "after"))
		}, "s:before s:after"},
		{func() { cut(); write(t, source.Path, line(5, "INFO", "longer"), line(6, "INFO", "again")) }, "s:longer s:again"},
		{func() { Check(t, os.Remove(source.Path)); write(t, source.Path, line(7, "INFO", "replaced")) }, "s:replaced"},
	}
	ctx, stop := context.WithTimeout(t.Context(), Patience)
	defer stop()
	steps[0].do()
	Check(t, reader.Follow(ctx, func(entries []Entry) error {
		Equal(t, "what followed", messages(entries), steps[0].want)
		if steps = steps[1:]; len(steps) == 0 {
			stop()
		} else {
			steps[0].do()
		}
		return nil
	}))
	Equal(t, "the steps that were never seen", len(steps), 0)
}
