package output

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

func fixed(limit int) func() int { return func() int { return limit } }

// Whatever is written, and wherever a reader starts, it gets a true suffix of it.
func TestAReaderSeesWhatWasWrittenAtEachOffset(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const limit = 2000
		log := NewLog(fixed(limit))
		var written []byte
		var toStderr []bool
		for _, data := range rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 1, 400)).Draw(t, "writes") {
			stderr := rapid.Bool().Draw(t, "stderr")
			log.Write(stderr, data)
			written = append(written, data...)
			for range data {
				toStderr = append(toStderr, stderr)
			}
			if log.Size() > limit {
				t.Fatalf("the log holds %d bytes", log.Size())
			}
		}
		log.Close()

		position := rapid.Uint64Range(0, uint64(len(written))).Draw(t, "start")
		reader := log.NewReader(position)
		for first := true; ; first = false {
			next, err := reader.Next(nil)
			if errors.Is(err, io.EOF) {
				break
			}
			if next.Offset < position || next.Offset > position && !first {
				t.Fatalf("offset %d followed %d", next.Offset, position)
			}
			if !bytes.Equal(next.Data, written[next.Offset:next.End()]) || next.Stderr != toStderr[next.Offset] || next.Stderr != toStderr[next.End()-1] {
				t.Fatalf("wrong output at %d", next.Offset)
			}
			position = next.End()
		}
		if position != uint64(len(written)) {
			t.Fatalf("read to %d of %d", position, len(written))
		}
	})
}

func TestTheWriterWaitsForAnOpenReaderAndNoLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := NewLog(fixed(4 * MaxChunk))
		keen, stalled := log.NewReader(0), log.NewReader(0)
		const total = 20 * MaxChunk
		go func() {
			for range total / MaxChunk {
				log.Write(false, make([]byte, MaxChunk))
			}
			log.Close()
		}()
		read := make(chan int)
		go func() {
			n := 0
			for next, err := keen.Next(nil); err == nil; next, err = keen.Next(nil) {
				n += len(next.Data)
			}
			read <- n
		}()

		synctest.Wait()
		if end := log.End(); end == 0 || end > 4*MaxChunk || log.Discard() {
			t.Fatalf("with a reader at 0 the log reached %d", end)
		}
		stalled.Close()
		if n := <-read; n != total {
			t.Errorf("the other reader got %d of %d bytes", n, total)
		}
	})
}

func TestAnIdleReaderTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if _, err := NewLog(fixed(1)).NewReader(0).Next(time.After(time.Hour)); !errors.Is(err, ErrIdle) {
			t.Errorf("got %v", err)
		}
	})
}
