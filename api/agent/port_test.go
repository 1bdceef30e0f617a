package agent

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
)

func TestConnectTrustsNoReply(t *testing.T) {
	for name, test := range map[string]struct {
		reply []byte
		want  error
	}{
		"a result, and a server that speaks first": {slices.Concat(JSONFrame(KindResult, nil), []byte("hello")), nil},
		"a stream":            {JSONFrame(KindKeepalive, nil), ErrProtocol},
		"an oversized result": {newFrame(KindResult, make([]byte, maxConnectReplyBytes+1)), ErrProtocol},
		"a garbled refusal":   {newFrame(KindError, []byte("{")), ErrProtocol},
		"no frame":            {[]byte("HTTP/1.1 200 OK"), ErrProtocol},
	} {
		pool := NewPool(func(context.Context) (net.Conn, error) {
			host, guest := net.Pipe()
			go func() {
				defer guest.Close()
				_, _ = ReadFrame(guest, MaxRequestBytes)
				_, _ = guest.Write(test.reply)
			}()
			return host, nil
		})
		dead, _ := net.Pipe()
		_ = dead.Close()
		pool.Put(dead)
		conn, err := pool.Connect(t.Context(), 80)
		if !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
		if err == nil {
			if said, _ := io.ReadAll(conn); string(said) != "hello" {
				t.Errorf("%s: read %q", name, said)
			}
		}
	}
}
