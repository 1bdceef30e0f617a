package bench

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/yurt-sandbox/yurt/api"
)

// TransferMiB is the size of Payload, and TransferPath where it goes in a guest.
const (
	TransferMiB  = 32
	TransferPath = "/tmp/yurt-bench"
)

// Payload is like a build's log, with the quotes and line ends that a stream has to escape.
var Payload = sync.OnceValue(func() []byte {
	var text []byte
	for n := 0; len(text) < TransferMiB<<20; n++ {
		text = fmt.Appendf(text, "[%07d] compiled \"src/package%d/file.c\" in %d ms, with no warnings\n", n, n%977, n%311)
	}
	return text[:TransferMiB<<20]
})

// Receiver checks that what is written to it is Payload.
type Receiver struct {
	offset  int
	differs bool
}

func (r *Receiver) Write(data []byte) (int, error) {
	r.differs = r.differs || !bytes.HasPrefix(Payload()[r.offset:], data)
	if !r.differs {
		r.offset += len(data)
	}
	return len(data), nil
}

// Whole fails unless all of it came, and nothing else.
func (r *Receiver) Whole() error {
	if r.differs || r.offset < len(Payload()) {
		return fmt.Errorf("only the first %d of %d bytes came back as they were sent", r.offset, len(Payload()))
	}
	return nil
}

// Transfer times Upload, Download and Output.
func (b *Bench) Transfer(ctx context.Context, sandbox string) error {
	place, payload := api.Place{Path: TransferPath}, Payload()
	if err := b.Time(ctx, Upload, func() error {
		_, err := b.client.WriteFile(ctx, sandbox, place, "", bytes.NewReader(payload))
		return err
	}); err != nil {
		return err
	}
	if err := b.Time(ctx, Download, func() error {
		body, err := b.client.ReadFile(ctx, sandbox, place, 0, 0)
		if err != nil {
			return err
		}
		defer body.Close()
		var received Receiver
		_, err = io.Copy(&received, body)
		return cmp.Or(err, received.Whole())
	}); err != nil {
		return err
	}
	return b.Time(ctx, Output, func() error {
		var received Receiver
		command, err := b.client.Stream(ctx, sandbox, api.RunCommand{Argv: []string{"cat", TransferPath}}, api.Watcher{Stdout: &received})
		return cmp.Or(err, failure(command), received.Whole())
	})
}
