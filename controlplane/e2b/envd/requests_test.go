package envd

import (
	"encoding/base64"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// inputOf reads a SendInput message as its handler does.
func inputOf(body string) (string, error) {
	message, long := splitInput(iotest.HalfReader(strings.NewReader(body)))
	text, _ := io.ReadAll(message)
	var in inputRequest
	if err := jsonCodec("").Unmarshal(text, &in); err != nil || long == nil {
		return string(in.bytes()), err
	}
	var got []byte
	err := copyInput(long, func(part []byte) error { got = append(got, part...); return nil })
	return string(got), err
}

func TestInputOfAnySizeAndLayout(t *testing.T) {
	for _, layout := range []string{
		`{"process":{"pid":7},"input":{"stdin":"%s"}}`,
		"{\n  \"process\": {\n    \"tag\": \"a\"\n  },\n  \"input\": {\n    \"pty\": \"%s\"\n  }\n}\n",
		`{"input":{"stdin":"%s"},"process":{"pid":7}}`,
		`{"process":{"tag":"{}"},"input":{"stdin":"%s"}}`,
	} {
		for _, size := range []int{0, 1, 3035, 3040, 4096, inputPartBytes, inputPartBytes + 1} {
			want := strings.Repeat("\xff\xfe€", size)[:size]
			got, err := inputOf(fmt.Sprintf(layout, base64.StdEncoding.EncodeToString([]byte(want))))
			if err != nil || got != want {
				t.Errorf("%d bytes as %s: got %d, %v", size, layout, len(got), err)
			}
		}
	}
}

func TestMalformedLongInputIsRefused(t *testing.T) {
	for ending, cause := range map[string]string{``: "ends within its input", `", "more": 1}}`: "goes on after", `!!!!"}}`: "illegal base64"} {
		_, err := inputOf(`{"process":{"pid":7},"input":{"stdin":"` + strings.Repeat("A", 8000) + ending)
		Contains(t, "the error", fmt.Sprint(err), cause)
	}
}

func TestAMalformedMessageSaysWhy(t *testing.T) {
	for message, cause := range map[string]string{
		`{"depth": "deep"}`: `"depth" has the wrong type`, `{"hidden": true}`: `option "hidden"`, ``: "not one JSON object", `{} {}`: "not one JSON object",
	} {
		Contains(t, "the error", fmt.Sprint(jsonCodec("").Unmarshal([]byte(message), &listRequest{})), cause)
	}
}

func TestRelativePathsStartAtHome(t *testing.T) {
	for name, want := range map[string]string{
		"": "", "/a//b/": "/a/b", "a": "~/a", ".": "~/", "~": "~/", "~/a": "~/a", "~a": "~/~a", "./~": "~/~", "../a": "~/../a",
	} {
		Equal(t, name, fromHome(name), want)
	}
}

func TestWhoAcceptsGzip(t *testing.T) {
	for header, want := range map[string]bool{"": false, "identity": false, "br, GZIP": true, "gzip;q=0.5": true, "deflate, gzip; q=0": false} {
		Equal(t, header, acceptsGzip(header), want)
	}
}
