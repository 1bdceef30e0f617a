package logs

import (
	"encoding/json"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

var (
	// Consul, Vault and Nomad write the first. Nomad indents it.
	hashicorpLine = regexp.MustCompile(`^ *(\d{4}-\d\d-\d\dT\S+) \[([A-Z]+)\] +`)
	postgresLine  = regexp.MustCompile(`^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+ \S+) \[\d+\] (([A-Z]+)\d?: +)`)
	// lastWords start what a program says, with no time, as it dies.
	lastWords = regexp.MustCompile(`^(panic: |fatal error: |yurt: |start /|(==> )?(Error|Failed) )`)
)

var levels = map[string]slog.Level{
	"TRACE": slog.LevelDebug, "DEBUG": slog.LevelDebug, "INFO": slog.LevelInfo, "LOG": slog.LevelInfo, "NOTICE": slog.LevelInfo,
	"WARN": slog.LevelWarn, "WARNING": slog.LevelWarn, "ERR": slog.LevelError, "ERROR": slog.LevelError, "FATAL": slog.LevelError, "PANIC": slog.LevelError,
}

// machineZone is the one that PostgreSQL abbreviates. The reader's TZ may be another.
var machineZone = sync.OnceValue(func() *time.Location {
	data, _ := os.ReadFile("/etc/localtime")
	if zone, err := time.LoadLocationFromTZData("", data); err == nil {
		return zone
	}
	return time.UTC
})

// parse reads whole lines. What has no time of its own, as when a program starts or dies, is
// nearer to what follows it than to what came before, so it takes the next entry's, or else end.
func parse(text string, end time.Time) []Entry {
	var entries []Entry
	var more []string
	finish := func() {
		if len(more) > 0 {
			last := &entries[len(entries)-1]
			last.Message, more = strings.TrimRight(last.Message+"\n"+strings.Join(more, "\n"), " \n"), nil
		}
	}
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(line, "\n")
		entry, continues := parseLine(line)
		if len(entries) > 0 && (continues || entry.Time.IsZero() && entry.Level < slog.LevelError && entries[len(entries)-1].Time.IsZero()) {
			more = append(more, entry.Message)
		} else if strings.TrimSpace(line) != "" {
			finish()
			entries = append(entries, entry)
		}
	}
	finish()
	for i := range slices.Backward(entries) {
		if entries[i].Time.IsZero() {
			entries[i].Time = end
		}
		end = entries[i].Time
	}
	return entries
}

// parseLine also reports whether the line is more of the one before.
func parseLine(line string) (entry Entry, continues bool) {
	if entry, ok := parseJSON(line); ok {
		return entry, false
	}
	if match := hashicorpLine.FindStringSubmatch(line); match != nil {
		if at, err := time.Parse("2006-01-02T15:04:05Z0700", match[1]); err == nil {
			return Entry{Time: at, Level: levels[match[2]], Message: line[len(match[0]):]}, false
		}
	}
	if match := postgresLine.FindStringSubmatch(line); match != nil {
		if at, ok := parsePostgresTime(match[1]); ok {
			// The likes of DETAIL and STATEMENT stand where a level would.
			level, isLevel := levels[match[3]]
			if entry = (Entry{Time: at, Level: level, Message: line[len(match[0]):]}); !isLevel {
				entry.Message = match[2] + entry.Message
			}
			return entry, !isLevel
		}
	}
	if lastWords.MatchString(line) {
		entry.Level = slog.LevelError
	}
	entry.Message = line
	return entry, line == "" || line[0] == ' ' || line[0] == '\t'
}

func parsePostgresTime(text string) (time.Time, bool) {
	for _, zone := range []string{"-0700", "-07", "MST"} {
		if at, err := time.ParseInLocation(time.DateTime+" "+zone, text, machineZone()); err == nil {
			return at, true
		}
	}
	return time.Time{}, false
}

// parseJSON reads what log/slog writes. Its own three keys come first, and a field may repeat one.
func parseJSON(line string) (entry Entry, ok bool) {
	if !strings.HasPrefix(line, `{"`+slog.TimeKey+`":`) {
		return entry, false
	}
	decoder := json.NewDecoder(strings.NewReader(line))
	_, _ = decoder.Token()
	own := map[string]any{slog.TimeKey: &entry.Time, slog.LevelKey: &entry.Level, slog.MessageKey: &entry.Message}
	for decoder.More() {
		token, _ := decoder.Token()
		name, isName := token.(string)
		var value json.RawMessage
		if !isName || decoder.Decode(&value) != nil {
			return entry, false
		}
		if into := own[name]; into == nil {
			entry.Fields = append(entry.Fields, Field{name, value})
		} else if delete(own, name); json.Unmarshal(value, into) != nil {
			return entry, false
		}
	}
	_, err := decoder.Token()
	return entry, err == nil && decoder.InputOffset() == int64(len(line))
}
