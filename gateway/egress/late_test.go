package egress

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// serveStamped reports when the kernel took each request. That tells one which was sent
// after Enforce from one that the origin was only slow to read.
func (w *world) serveStamped(arrived func(time.Time)) {
	w.scheme = "http"
	Check(w, Must(w.listener.(*net.TCPListener).SyscallConn())(w).Control(func(fd uintptr) {
		Check(w, unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1))
	}))
	serve := func(conn *net.TCPConn) {
		defer conn.Close()
		raw, _ := conn.SyscallConn()
		for buffer, control := make([]byte, 4096), make([]byte, 64); ; {
			var n, controlBytes int
			var err error
			if raw.Read(func(fd uintptr) bool {
				n, controlBytes, _, _, err = unix.Recvmsg(int(fd), buffer, control, 0)
				return err != unix.EAGAIN
			}) != nil || err != nil || !bytes.HasPrefix(buffer[:n], []byte("GET ")) {
				return
			}
			var stamp unix.Timespec
			if messages, _ := unix.ParseSocketControlMessage(control[:controlBytes]); len(messages) == 1 {
				_, _ = binary.Decode(messages[0].Data, binary.NativeEndian, &stamp)
				arrived(time.Unix(stamp.Unix()))
			}
			_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\n\r\n")
		}
	}
	go func() {
		for conn, err := w.listener.Accept(); err == nil; conn, err = w.listener.Accept() {
			go serve(conn.(*net.TCPConn))
		}
	}()
}

func TestNoForbiddenRequestIsSentAfterEnforceReturns(t *testing.T) {
	for name, tighten := range map[string]tightening{"host": forbidHost, "path": forbidPath} {
		t.Run(name, func(t *testing.T) {
			const rounds = 300
			// With more threads than cores, any of them can be held up at any point.
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4 * runtime.NumCPU()))
			w := newWorld(t, options{})
			var mu sync.Mutex
			var stamps []time.Time
			arrived := make(chan struct{}, 1)
			w.serveStamped(func(at time.Time) {
				mu.Lock()
				defer mu.Unlock()
				stamps = append(stamps, at)
				signal(arrived)
			})
			g := w.newGuest()
			// Paced requests would seldom be under way when the policy changes.
			g.work.SetLimit(rate.Inf)
			loose, tight := tighten(g)
			var forbidden [][2]time.Time
			for range rounds {
				g.Enforce(loose)
				stop := g.keepAsking(plainHTTP, askOftenAfresh)
				for range 10 {
					await(t, "an allowed request", arrived)
				}
				g.Enforce(tight)
				enforced := time.Now()
				stop()
				forbidden = append(forbidden, [2]time.Time{enforced, time.Now()})
			}
			mu.Lock()
			defer mu.Unlock()
			late := 0
			for _, span := range forbidden {
				if slices.ContainsFunc(stamps, func(at time.Time) bool { return at.After(span[0]) && at.Before(span[1]) }) {
					late++
				}
			}
			if late > 0 {
				t.Errorf("in %d of %d rounds, a forbidden request was sent after Enforce had returned", late, rounds)
			}
		})
	}
}
