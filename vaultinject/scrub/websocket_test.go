package scrub

import (
	"io"
	"strings"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const (
	opText = 0x1
	opPing = 0x9
)

func frame(first byte, payload string) string {
	h := frameHeader{final: first&finalBit != 0, opcode: first &^ finalBit, length: uint64(len(payload))}
	return string(h.appendTo(nil)) + payload
}

// messagesIn returns the complete messages, each after its opcode.
func messagesIn(stream []byte) (messages []string) {
	var open string
	for n := 1; n <= len(stream); n++ {
		h, complete, err := parseFrameHeader(stream[:n])
		if err != nil || h.length > uint64(len(stream)-n) {
			break
		}
		if !complete {
			continue
		}
		opcode, payload := string(rune(h.opcode)), string(stream[n:][:h.length])
		stream, n = stream[n:][h.length:], 0
		if h.isControl() {
			messages = append(messages, opcode+payload)
			continue
		}
		if (h.opcode == opContinuation) != (open != "") {
			break
		}
		if open == "" {
			open = opcode
		}
		if open += payload; h.final {
			messages, open = append(messages, open), ""
		}
	}
	return messages
}

func TestCleanFramesAreUnchanged(t *testing.T) {
	frames := []string{frame(opText, "one "), frame(finalBit|opPing, ""), frame(finalBit, "two")}
	for _, size := range []int{0, 125, 126, 65535, 65536} {
		frames = append(frames, frame(finalBit|opBinary, strings.Repeat("s", size)))
	}
	stream := strings.Join(frames, "")
	got := Must(filterInChunks(newWebsocketFilter(scrubber.needles), []byte(stream), 1000))(t)
	Equal(t, "the stream", string(got), stream)
}

func TestSecretAcrossFragmentsAndControlFrames(t *testing.T) {
	for sent, want := range twins {
		for cut := range len(sent) {
			stream := frame(opText, sent[:cut]) + frame(finalBit|opPing, sent) + frame(opContinuation, "") + frame(finalBit, sent[cut:])
			for size := 1; size <= len(stream); size++ {
				got := Must(filterInChunks(newWebsocketFilter(scrubber.needles), []byte(stream), size))(t)
				Equal(t, "the messages", strings.Join(messagesIn(got), "|"), "\x09"+want+"|\x01"+want)
			}
		}
	}
}

func TestPingOvertakesAHeldTail(t *testing.T) {
	ping := frame(finalBit|opPing, "there?")
	got := Must(newWebsocketFilter(scrubber.needles).write(nil, []byte(frame(opText, "key="+secret[:9])+ping)))(t)
	Equal(t, "the stream", string(got), frame(opText, "key=")+ping)
}

func TestHugeFramesStream(t *testing.T) {
	for _, final := range []bool{true, false} {
		w := newWebsocketFilter(scrubber.needles)
		Must(w.write(nil, frameHeader{final: final, opcode: opBinary, length: 1 << 60}.appendTo(nil)))(t)
		Contains(t, "the first part", string(Must(w.write(nil, []byte(secret+".")))(t)), stars+".")
	}
}

func TestUnreadableFrames(t *testing.T) {
	for _, c := range []struct {
		name, stream, want string
		err                error
	}{
		{"compressed", frame(finalBit|0x40|opText, secret), "", errFrameExtension},
		{"masked", "\x81\x81abcde", "", errMalformedFrame},
		{"reserved opcode", frame(finalBit|3, "x"), "", errMalformedFrame},
		{"reserved control opcode", frame(finalBit|0xb, "x"), "", errMalformedFrame},
		{"fragmented ping", frame(opPing, "x"), "", errMalformedFrame},
		{"long ping", frame(finalBit|opPing, strings.Repeat("x", 126)), "", errMalformedFrame},
		{"negative length", "\x82\x7f\x80\x00\x00\x00\x00\x00\x00\x00", "", errMalformedFrame},
		{"stray continuation", frame(finalBit, "x"), "", errMalformedFrame},
		{"nested message", frame(opText, secret[:9]) + frame(finalBit|opText, "x"), "", errMalformedFrame},
		{"cut header", "\x81", "", io.ErrUnexpectedEOF},
		{"cut frame", frame(finalBit|opText, secret)[:20], "\x81\x17", io.ErrUnexpectedEOF},
		{"cut message", frame(opText, secret[:20]), "", io.ErrUnexpectedEOF},
	} {
		got, err := filterInChunks(newWebsocketFilter(scrubber.needles), []byte(c.stream), 7)
		Equal(t, c.name, string(got), c.want)
		Equal(t, c.name+" error", err, c.err)
	}
}

func FuzzWebSocket(f *testing.F) {
	f.Add([]byte(frame(opText, "xab")+frame(finalBit|opPing, "abab")+frame(finalBit, "aba")+frame(finalBit|opBinary, "b")), uint8(2))
	set := newNeedleSet([]string{"abab"})
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		got, _ := filterInChunks(newWebsocketFilter(set), stream, int(size)+1)
		want := messagesIn(stream)
		var data string
		for i, sent := range want {
			if sent[0] >= opClose {
				want[i] = maskByBruteForce(set.sorted, sent)
				continue
			}
			before := len(data)
			data += sent[1:]
			want[i] = sent[:1] + maskByBruteForce(set.sorted, data)[before:]
		}
		Equal(t, "the messages", strings.Join(messagesIn(got), "|"), strings.Join(want, "|"))
	})
}
