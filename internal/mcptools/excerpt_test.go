package mcptools

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func randomText(random *rand.Rand, characters int) []byte {
	alphabet := []rune("a\né€😀")
	var text []byte
	for range characters {
		text = utf8.AppendRune(text, alphabet[random.IntN(len(alphabet))])
	}
	return text
}

// feed cuts data anywhere, as a pipe does.
func feed(random *rand.Rand, data []byte, write func([]byte)) {
	for most := 1 + random.IntN(300); len(data) > 0; {
		n := 1 + random.IntN(min(most, len(data)))
		write(data[:n])
		data = data[n:]
	}
}

func TestAnExcerptIsTheStartAndTheEndInWholeCharacters(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 1))
		limit, text := 24+random.IntN(100), randomText(random, random.IntN(200))
		e := newExcerpt(limit, 0)
		feed(random, text, func(data []byte) {
			if e.add(data); len(e.head)+len(e.tail) > 2*limit {
				t.Fatalf("seed %d: it holds %d bytes under a limit of %d", seed, len(e.head)+len(e.tail), limit)
			}
		})
		head, tail := e.pieces(false)
		shown := len(head.data) + len(tail.data)
		switch {
		case !head.isText() || !tail.isText():
			t.Fatalf("seed %d: a character is split in %q or %q", seed, head.data, tail.data)
		case head.offset != 0 || !bytes.HasPrefix(text, head.data) || !bytes.Equal(text[tail.offset:], tail.data):
			t.Fatalf("seed %d: %+v and %+v are not the ends of %q", seed, head, tail, text)
		case (tail.offset > head.end()) != (len(text) > limit):
			t.Fatalf("seed %d: %d bytes of %d are shown under a limit of %d", seed, shown, len(text), limit)
		case shown > limit || shown < min(len(text), limit-2*(utf8.UTFMax-1)):
			t.Fatalf("seed %d: %d bytes are shown under a limit of %d", seed, shown, limit)
		}
	}
}

func TestReadingOnFromEachOffsetGivesEveryCharacterOnce(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 2))
		limit, text := 8+random.IntN(60), randomText(random, random.IntN(200))
		var got strings.Builder
		for offset, more := uint64(0), true; more; {
			r := newReading(t.Context(), limit, offset, uint64(limit))
			feed(random, text[offset:], func(data []byte) { _, _ = r.Write(data) })
			more = r.stopped()
			head, tail := r.pieces(more)
			if more && tail.end() == offset {
				t.Fatalf("seed %d: no progress at %d", seed, offset)
			}
			got.WriteString(head.String() + tail.String())
			offset = tail.end()
		}
		Equal(t, fmt.Sprint("the text of seed ", seed), got.String(), string(text))
	}
}

func TestReports(t *testing.T) {
	ended := func(code int, reason api.Reason) api.Command {
		return api.Command{ID: "c1", ExitCode: &code, Reason: reason, Signal: "SIGKILL", DurationMS: 1500}
	}
	const ok = "Exit code 0 after 1.5s (command_id c1)."
	for name, c := range map[string]struct {
		command api.Command
		// Each event is some output, or a count of bytes that were lost.
		events []any
		want   string
	}{
		"silence":   {ended(0, api.ReasonExited), nil, ok + " No output."},
		"the limit": {ended(0, api.ReasonExited), []any{"0123456789ab"}, ok + " Output:\n0123456789ab"},
		"one more": {ended(0, api.ReasonExited), []any{"0123456789abc"},
			ok + " Output:\n0123\n[Trimmed: 1 bytes are left out here. To read on, call read_output with offset 4 and length 12.]\n56789abc"},
		"more than a guest keeps": {ended(0, api.ReasonExited), []any{strings.Repeat("x", 3<<20)},
			ok + " Output:\nxxxx\n[Trimmed: 3145716 bytes are left out here. The sandbox keeps only the last 2 MiB, so to get them all, send the output to a file. " +
				"To read on, call read_output with offset 4 and length 12.]\nxxxxxxxx"},
		"a late reader": {ended(0, api.ReasonExited), []any{100, "\x82\xacend"}, ok + " The 100 bytes before offset 100 are no longer kept. Output:\nend"},
		"a gap": {ended(0, api.ReasonExited), []any{"ab", 5, "cd"},
			ok + " Output:\nab\n[Trimmed: 5 bytes are left out here. To read on, call read_output with offset 2 and length 12.]\ncd"},
		"bytes": {ended(0, api.ReasonExited), []any{"a\x00b\xe2"},
			ok + " Bytes that are not text show as \uFFFD; to get them, send the output to a file. Output:\na\uFFFDb\uFFFD"},
		"half a character so far": {api.Command{ID: "c1", Running: true}, []any{"ab\xe2\x82"},
			"Still running (command_id c1). For what follows, call read_output with offset 2. Output:\nab"},
		"a timeout": {ended(137, api.ReasonTimeout), nil, "Exit code 137 after 1.5s: killed when timeout_seconds passed (command_id c1). No output."},
		"memory":    {ended(137, api.ReasonOOM), nil, "Exit code 137 after 1.5s: killed because the sandbox ran out of memory (command_id c1). No output."},
		"a signal":  {ended(137, api.ReasonSignal), nil, "Exit code 137 after 1.5s: killed by the signal SIGKILL (command_id c1). No output."},
		"a loss":    {api.Command{ID: "c1", Reason: api.ReasonSandboxLost}, nil, "Lost, since its sandbox failed, was deleted or was restarted (command_id c1). No output."},
	} {
		r := newReading(t.Context(), 12, 0, 0)
		for _, event := range c.events {
			if lost, isGap := event.(int); isGap {
				r.watcher().Gap(api.Gap{LostBytes: uint64(lost)})
			} else {
				Must(r.Write([]byte(event.(string))))(t)
			}
		}
		Equal(t, name, r.report(c.command, c.command.Running), c.want)
	}
}
