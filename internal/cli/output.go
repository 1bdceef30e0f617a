package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
)

// print writes value as JSON if that was asked for, and otherwise rows as a table.
func (a *app) print(value any, rows ...[]any) error {
	if a.json {
		return printJSON(os.Stdout, value, "  ")
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = agent.Printable(fmt.Sprint(cell), 2048)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// printJSON also escapes the control characters that JSON allows, since it may go to a terminal.
func printJSON(w io.Writer, value any, indent string) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	escaped := make([]byte, 0, text.Len())
	for _, r := range text.String() {
		if r != '\n' && unicode.IsControl(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	_, err := w.Write(escaped)
	return err
}

// printLine is for one item of a stream, which in JSON is a line too.
func (a *app) printLine(value any, words ...any) error {
	if a.json {
		return printJSON(os.Stdout, value, "")
	}
	_, err := fmt.Println(agent.Printable(strings.TrimSpace(fmt.Sprintln(words...)), 8192))
	return err
}

// patience is how long a call is silent before it says what it is waiting for.
const patience = 2 * time.Second

// announce reports long work until done is called.
func announce(format string, args ...any) (done func() bool) {
	return time.AfterFunc(patience, func() { fmt.Fprintf(os.Stderr, "yurt: "+format+"\n", args...) }).Stop
}

func orDash[T comparable](value T) any {
	if value == *new(T) {
		return "-"
	}
	return value
}

func age(since time.Time) time.Duration { return max(0, time.Since(since)).Round(time.Second) }

func byteSize(n int64) string { return humanize.IBytes(uint64(n)) }

func clock(at time.Time) string { return at.Local().Format(time.DateTime) }

func size(resources api.Resources) string {
	return fmt.Sprintf("%d vCPU, %d MiB", resources.VCPUs, resources.MemoryMB)
}
