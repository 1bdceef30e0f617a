package agent

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"unicode"
)

// guestThat answers each call on each connection by serve, which returns false to hang up.
func guestThat(serve func(net.Conn) bool) (client Client, pool *Pool, dials *int) {
	dials = new(int)
	pool = NewPool(func(context.Context) (net.Conn, error) {
		*dials++
		ours, theirs := net.Pipe()
		go func() {
			defer theirs.Close()
			for {
				if _, err := ReadFrame(theirs, MaxRequestBytes); err != nil || !serve(theirs) {
					return
				}
			}
		}()
		return ours, nil
	})
	return Client{Transport: pool}, pool, dials
}

func says(reply []byte, stay bool) func(net.Conn) bool {
	return func(conn net.Conn) bool { _, _ = conn.Write(reply); return stay }
}

func TestARequestSurvivesTheWire(t *testing.T) {
	sent := Request{Start: &Start{ID: "c", Argv: []string{"a", "\n"}}, Data: []byte{0, 255}}
	frame, err := ReadFrame(bytes.NewReader(sent.Frame()), MaxRequestBytes)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := ParseRequest(frame); err != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAHostileGuestIsRefused(t *testing.T) {
	for name, reply := range map[string][]byte{
		"a frame of 4 GiB":     {byte(KindStdout), 255, 255, 255, 255},
		"an unknown kind":      {99, 0, 0, 0, 0},
		"a request":            Request{}.Frame(),
		"output with no bytes": newFrame(KindStdout, make([]byte, 8)),
		"a result of not JSON": newFrame(KindResult, []byte("<html>")),
		"a platform's reason":  JSONFrame(KindResult, Status{Reason: "sandbox_lost"}),
	} {
		client, _, _ := guestThat(says(reply, false))
		if _, err := client.Attach(t.Context(), "c", 0, Stream{}); !errors.Is(err, ErrProtocol) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestAGuestsMessageIsBoundedAndPrintable(t *testing.T) {
	client, _, _ := guestThat(says(JSONFrame(KindError, Errorf(CodeCwdNotFound, "a\x1b[2J\n%s", strings.Repeat("é", 5000))), false))
	_, err := client.Get(t.Context(), "c")
	if !HasCode(err, CodeCwdNotFound) || len(err.Error()) > 1024 || strings.ContainsFunc(err.Error(), unicode.IsControl) {
		t.Errorf("got %q", err)
	}
}

func TestASilentGuestIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _, _ := guestThat(func(conn net.Conn) bool { _, _ = io.Copy(io.Discard, conn); return false })
		if err := client.Hello(t.Context()); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestConnectionsAreReusedAndDeadOnesReplaced(t *testing.T) {
	for stay, want := range map[bool]int{true: 1, false: 3} {
		client, pool, dials := guestThat(says(JSONFrame(KindResult, Hello{Version: Version}), stay))
		for range 3 {
			if err := client.Hello(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		if pool.Close(); *dials != want {
			t.Errorf("three calls dialled %d times, want %d", *dials, want)
		}
	}
}

func FuzzReply(f *testing.F) {
	f.Add([]byte(append(Output{Data: []byte("x")}.Frame(), JSONFrame(KindResult, Status{Reason: Exited, Summary: "\x1b"})...)))
	f.Add([]byte(JSONFrame(KindError, Errorf(CodeFault, "no"))))
	f.Fuzz(func(t *testing.T, reply []byte) {
		client, pool, _ := guestThat(says(reply, false))
		defer pool.Close()
		status, err := client.Attach(t.Context(), "c", 0, Stream{})
		if err == nil && strings.ContainsFunc(status.ID+status.Summary+string(status.Reason), unicode.IsControl) {
			t.Errorf("got %+v", status)
		}
	})
}

func TestSignalsGoByName(t *testing.T) {
	for name, want := range map[string]int{"SIGHUP": 1, "kill": 9, "Term": 15, "SIGUSR1": 10, "WINCH": 28, "SYS": 31, "": 0, "SIG": 0, "15": 0} {
		got, err := ParseSignal(name)
		if got != want || (err == nil) != (want != 0) {
			t.Errorf("%q gave %d, %v", name, got, err)
		}
	}
}
