package requestlog

import (
	"bufio"
	"net"
	"net/http"
)

// answer remembers its status. Libraries assert that it can flush and be hijacked.
type answer struct {
	http.ResponseWriter
	status int
}

func (a *answer) begin(status int) {
	if a.status == 0 {
		a.status = status
	}
}

func (a *answer) WriteHeader(status int) {
	if status >= http.StatusOK {
		a.begin(status)
	}
	a.ResponseWriter.WriteHeader(status)
}

func (a *answer) Write(data []byte) (int, error) {
	a.begin(http.StatusOK)
	return a.ResponseWriter.Write(data)
}

func (a *answer) Flush() { _ = a.FlushError() }

func (a *answer) FlushError() error {
	a.begin(http.StatusOK)
	return http.NewResponseController(a.ResponseWriter).Flush()
}

func (a *answer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(a.ResponseWriter).Hijack()
	if err == nil {
		a.begin(http.StatusSwitchingProtocols)
	}
	return conn, buffers, err
}

func (a *answer) Unwrap() http.ResponseWriter { return a.ResponseWriter }
