package scrub

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

var errBroken = errors.New("connection broke")

func TestBodyIsAWellBehavedReader(t *testing.T) {
	for sent, want := range twins {
		source := iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(sent + secret[:9])))
		Check(t, iotest.TestReader(reply(t, source).Body, []byte(want+secret[:9])))
	}
}

func TestErrorKeepsTheHeldTail(t *testing.T) {
	r := reply(t, io.MultiReader(strings.NewReader("key="+secret[:20]), iotest.ErrReader(errBroken)))
	got, err := io.ReadAll(r.Body)
	Equal(t, "the body", string(got), "key=")
	Equal(t, "the error", err, errBroken)
}

func TestErrorTextIsMasked(t *testing.T) {
	_, err := io.ReadAll(reply(t, iotest.ErrReader(fmt.Errorf("%w: %q", errBroken, secret))).Body)
	Equal(t, "the text", err.Error(), `connection broke: "`+stars+`"`)
	Equal(t, "whether the cause is kept", errors.Is(err, errBroken), true)
}

func TestQuietOriginReleasesOnlyAHarmlessTail(t *testing.T) {
	for sent, want := range twins {
		synctest.Test(t, func(t *testing.T) {
			source, origin := io.Pipe()
			r := reply(t, source)
			go func() {
				for _, part := range []string{"> " + sent[:3], sent[3:9], sent[9:]} {
					fmt.Fprint(origin, part)
					time.Sleep(time.Hour)
				}
				origin.Close()
			}()
			began := time.Now()
			wantNext(t, r.Body, "> "+sent[:3])
			Equal(t, "the wait on the fake clock", time.Since(began), quietPeriod)
			Equal(t, "the rest", readAll(t, r.Body), want[3:])
		})
	}
}

// synctest fails a test that leaves a goroutine behind.
func TestCloseLeavesNoGoroutine(t *testing.T) {
	for coding := range encoders {
		synctest.Test(t, func(t *testing.T) {
			source, origin := io.Pipe()
			r := reply(t, source, "Content-Encoding", codingName(coding))
			go func() {
				w := encoders[coding](origin)
				fmt.Fprint(w, "> "+secret[:2])
				w.Flush()
			}()
			wantNext(t, r.Body, "> "+secret[:2])
			Check(t, r.Body.Close())
		})
	}
}

func TestCloseEndsARead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, _ := io.Pipe()
		r := reply(t, source, "Content-Encoding", "zstd")
		time.AfterFunc(time.Second, func() { r.Body.Close() })
		_, err := io.ReadAll(r.Body)
		Equal(t, "whether the read saw the close", errors.Is(err, io.ErrClosedPipe), true)
	})
}
