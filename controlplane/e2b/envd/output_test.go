package envd

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
)

// feed gives both streams to an output, cut and interleaved at random, and returns each one's events.
func feed(t *rapid.T, streams [2][]byte) (events [2][]string) {
	out := &output{send: func(message *processMessage) error {
		if data := message.Event.Data; data != nil && data.Stderr != nil {
			events[1] = append(events[1], string(data.Stderr))
		} else if data != nil {
			events[0] = append(events[0], string(data.Stdout))
		}
		return nil
	}}
	for len(streams[0])+len(streams[1]) > 0 {
		i := rapid.IntRange(0, 1).Draw(t, "stream")
		if len(streams[i]) == 0 {
			i = 1 - i
		}
		n := rapid.IntRange(1, min(5, len(streams[i]))).Draw(t, "bytes")
		if err := out.Output(agent.Output{Stderr: i == 1, Data: streams[i][:n]}); err != nil {
			t.Fatal(err)
		}
		streams[i] = streams[i][n:]
	}
	if err := out.end(api.Command{ExitCode: new(0)}, nil); err != nil {
		t.Fatal(err)
	}
	return events
}

func TestEachEventHasWholeCharacters(t *testing.T) {
	text := rapid.StringOf(rapid.RuneFrom([]rune("aé€😀")))
	rapid.Check(t, func(t *rapid.T) {
		for _, events := range feed(t, [2][]byte{[]byte(text.Draw(t, "stdout")), []byte(text.Draw(t, "stderr"))}) {
			for _, event := range events {
				if event == "" || !utf8.ValidString(event) {
					t.Fatalf("an event is %q", event)
				}
			}
		}
	})
}

func TestAnyBytesArriveInOrder(t *testing.T) {
	data := rapid.SliceOf(rapid.SampledFrom([]byte("a\xff€😀")))
	rapid.Check(t, func(t *rapid.T) {
		streams := [2][]byte{data.Draw(t, "stdout"), data.Draw(t, "stderr")}
		for i, events := range feed(t, streams) {
			if got := strings.Join(events, ""); got != string(streams[i]) {
				t.Fatalf("got %q, want %q", got, streams[i])
			}
		}
	})
}

func TestOnlyTheStartOfACharacterIsHeldBack(t *testing.T) {
	for data, want := range map[string]int{
		"": 0, "a": 1, "€": 3, "a\xe2": 1, "a\xe2\x82": 1, "\xf0\x9f\x98": 0, "😀": 4, "a\xff": 2, "\xe2a": 2, "\x82\x82": 2, "\xe2\xe2": 1,
	} {
		if got := wholeCharacters([]byte(data)); got != want {
			t.Errorf("%q: %d bytes are sent, want %d", data, got, want)
		}
	}
}
