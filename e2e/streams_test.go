package e2e_test

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

type event struct {
	id, name string
	api.Output
	api.Gap
	api.Command
}

// events parses the wire format without the Go client.
func events(t *testing.T, body io.Reader) iter.Seq[event] {
	return func(yield func(event) bool) {
		lines := bufio.NewScanner(body)
		lines.Buffer(nil, 1<<20)
		var next event
		for lines.Scan() {
			switch field, value, _ := strings.Cut(lines.Text(), ": "); field {
			case "id":
				next.id = value
			case "event":
				next.name = value
			case "data":
				Check(t, json.Unmarshal([]byte(value), &next))
				if !yield(next) {
					return
				}
				next = event{}
			}
		}
	}
}

func TestStreams(t *testing.T) {
	t.Parallel()
	id := create(t, api.CreateSandbox{}).ID
	// Far more than the guest's buffer and every socket's on the way.
	const size = 48 << 20
	digest := sh(t, id, "head -c 1M /dev/urandom > /piece; for i in {1..48}; do echo /piece; done | xargs cat > /data; sha256sum < /data")[:64]
	attach := func(t *testing.T, command string, headers ...string) *http.Response {
		response := request(t, http.MethodGet, "/sandboxes/"+id+"/commands/"+command+"/events", "", headers...)
		Equal(t, "the content type", response.Header.Get("Content-Type"), "text/event-stream")
		return response
	}
	noGap := func(t *testing.T) func(api.Gap) {
		return func(gap api.Gap) { t.Errorf("a reader that kept reading lost %d bytes", gap.LostBytes) }
	}

	t.Run("a slow reader gets every byte of a fast writer", func(t *testing.T) {
		// It dawdles for longer than the stall limit, and then hurries.
		hash, began := sha256.New(), time.Now()
		Must(client.Stream(t.Context(), id, api.RunCommand{Argv: []string{"cat", "/data"}}, api.Watcher{Gap: noGap(t), Stdout: onOutput(func(data []byte) {
			hash.Write(data)
			if time.Since(began) < 15*time.Second {
				time.Sleep(100 * time.Millisecond)
			}
		})}))(t)
		Equal(t, "the digest", fmt.Sprintf("%x", hash.Sum(nil)), digest)
	})

	t.Run("a stalled reader holds up nobody, and is told what it lost", func(t *testing.T) {
		command := background(t, id, api.RunCommand{Cmd: "echo; read; cat /data", OpenStdin: true})
		stalled := attach(t, command)
		hash, first := sha256.New(), true
		ended := Must(client.Attach(t.Context(), id, command, api.Watcher{Gap: noGap(t), Stdout: onOutput(func(data []byte) {
			if !first {
				hash.Write(data)
				return
			}
			first = false
			Check(t, client.WriteStdin(t.Context(), id, command, nil, true))
		})}))(t)
		Equal(t, "the other reader's digest", fmt.Sprintf("%x", hash.Sum(nil)), digest)
		Equal(t, "the exit code", *ended.ExitCode, 0)

		var position, lost uint64
		var last event
		for last = range events(t, stalled.Body) {
			position += uint64(len(last.Bytes())) + last.LostBytes
			if lost += last.LostBytes; last.name != api.EventExit {
				Equal(t, "an event's id", last.id, strconv.FormatUint(position, 10))
			}
		}
		Equal(t, "the bytes read and lost", position, size+1)
		Equal(t, "whether any were lost", lost > 0, true)
		Equal(t, "the last event", last.name, api.EventExit)
	})

	t.Run("a reader resumes after any event", func(t *testing.T) {
		response := request(t, http.MethodPost, "/sandboxes/"+id+"/commands",
			`{"cmd": "printf 'one\\r\\n\\n'; read; printf '\\xff\\0' >&2; sleep 0.2; printf three", "open_stdin": true}`, "Accept", "text/event-stream")
		var seen []event
		for e := range events(t, response.Body) {
			if seen = append(seen, e); strings.HasSuffix(e.Text, "\n\n") || e.id == "6" {
				break
			}
		}
		// Hanging up does not end the command.
		Check(t, response.Body.Close())
		Equal(t, "the first event", seen[0].name, api.EventStart)
		Check(t, client.WriteStdin(t.Context(), id, seen[0].ID, nil, true))

		streams := map[string]string{}
		for e := range events(t, attach(t, seen[0].ID, "Last-Event-ID", seen[len(seen)-1].id).Body) {
			streams[e.name] += string(e.Bytes()) + string(e.Reason)
		}
		Equal(t, "the rest", fmt.Sprintf("%q", streams), `map["exit":"exited" "stderr":"\xff\x00" "stdout":"three"]`)
	})

	t.Run("a late reader gets the end of what nobody read", func(t *testing.T) {
		command := background(t, id, api.RunCommand{Cmd: "head -c 8M /data; echo end; touch /written"})
		sh(t, id, "until [ -e /written ]; do sleep 0.2; done")
		var output strings.Builder
		var lost uint64
		Must(client.Attach(t.Context(), id, command, api.Watcher{Stdout: &output, Gap: func(gap api.Gap) { lost += gap.LostBytes }}))(t)
		Equal(t, "the bytes read and lost", uint64(output.Len())+lost, 8<<20+4)
		if output.Len() > 2<<20 || output.Len() < 1<<20 || !strings.HasSuffix(output.String(), "end\n") {
			t.Errorf("%d bytes were kept", output.Len())
		}
	})
}
