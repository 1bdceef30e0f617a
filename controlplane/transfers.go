package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
)

const (
	// partBytes is what an upload holds in each process on its way, twice at most.
	partBytes = 1 << 20
	// partInterval sends what a slow caller has given, before the guest gives the upload up.
	partInterval = 30 * time.Second
	// partPatience is needed because a caller's hanging up goes unseen while its body is unread.
	partPatience = 5 * time.Minute
)

// Upload is bytes for a sandbox.
type Upload struct {
	api.Place
	Mode string
	// Tar has them unpacked into a folder.
	Tar     bool
	Content io.Reader
	// Size is -1 if it is not known.
	Size int64
	// Labels are for a file, and not for a tar.
	Labels agent.Labels

	volume *agent.InVolume
}

// Upload writes a file whole or not at all, or unpacks a tar. It goes on across a
// restart of the gateway or the driver, and across a suspend.
func (s *Service) Upload(ctx context.Context, caller Caller, sandbox string, upload Upload) (api.File, error) {
	return s.upload(ctx, caller, sandbox, map[bool]agent.FileVerb{false: agent.FileWrite, true: agent.FileUnpack}[upload.Tar], upload)
}

func (s *Service) upload(ctx context.Context, caller Caller, sandbox string, verb agent.FileVerb, upload Upload) (_ api.File, err error) {
	g, file, err := s.files(ctx, caller, sandbox, verb, upload.Place, upload.Mode)
	if err != nil {
		return api.File{}, err
	}
	file.Volume = upload.volume
	defer func() {
		if err != nil {
			abort, cancel := context.WithTimeout(s.life, gatewayPatience)
			defer cancel()
			_, _ = s.fleet.Agent(g.row.Host, g.row.Ref()).File(abort, agent.File{Verb: agent.FileAbort, Token: file.Token}, nil, agent.Stream{})
		}
	}()

	file.Labels = upload.Labels
	size := int64(partBytes)
	if file.Length = max(0, upload.Size); upload.Size >= 0 && upload.Size < size {
		size = upload.Size + 1
	} else if err := g.sendPart(ctx, file, nil); err != nil {
		// A large one is refused before any of it is sent.
		return api.File{}, err
	}
	// Each part is read while the guest takes the one before.
	buffers, sent := [2][]byte{}, make(chan error, 1)
	sent <- nil
	for i := 0; ; i++ {
		if buffers[i%2] == nil {
			buffers[i%2] = make([]byte, size)
		}
		part, readErr := fill(upload.Content, buffers[i%2])
		if err := <-sent; err != nil {
			return api.File{}, err
		}
		switch {
		case errors.Is(readErr, io.EOF):
			file.Last = true
			return oneFile(g.file(ctx, file, part))
		case api.CodeOf(readErr) != "":
			return api.File{}, readErr
		case readErr != nil:
			return api.File{}, invalid("the body was cut short, so the upload was given up")
		}
		go func(file agent.File) { sent <- g.sendPart(ctx, file, part) }(file)
		file.Offset += int64(len(part))
	}
}

func (g *guest) sendPart(ctx context.Context, file agent.File, part []byte) error {
	ctx, cancel := context.WithTimeout(ctx, partPatience)
	defer cancel()
	_, err := g.file(ctx, file, part)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return api.Problemf(api.CodeUnavailable, "the sandbox took nothing more of the upload for %v", partPatience)
	}
	return err
}

// fill is io.ReadFull, except that it stops at partInterval, and tells a body's end from one that was cut short.
func fill(r io.Reader, buffer []byte) (_ []byte, err error) {
	n := 0
	for began := time.Now(); n < len(buffer) && err == nil && time.Since(began) < partInterval; {
		var read int
		read, err = r.Read(buffer[n:])
		n += read
	}
	return buffer[:n], err
}

// Download is a request for bytes from a sandbox.
type Download struct {
	api.Place
	// Tar asks for a folder. Otherwise Offset and Length are as in agent.File.
	Tar            bool
	Offset, Length int64
	// Begin comes once, before any bytes. The version changes when the file does.
	Begin func(file api.File, version string) (io.Writer, error)

	volume *agent.InVolume
}

// Download streams a file or a folder. After a broken connection to the guest, a file
// that has not changed goes on from where it was.
func (s *Service) Download(ctx context.Context, caller Caller, sandbox string, download Download) error {
	return s.download(ctx, caller, sandbox, map[bool]agent.FileVerb{false: agent.FileRead, true: agent.FilePack}[download.Tar], download)
}

func (s *Service) download(ctx context.Context, caller Caller, sandbox string, verb agent.FileVerb, download Download) error {
	g, file, err := s.files(ctx, caller, sandbox, verb, download.Place, "")
	if err != nil {
		return err
	}
	file.Offset, file.Length, file.Volume = download.Offset, download.Length, download.volume
	var out io.Writer
	stream := agent.Stream{Keepalive: g.heard}
	stream.File = func(event agent.FileEvent) (err error) {
		if event.Entry == nil || event.Entry.Size < 0 {
			return fmt.Errorf("%w: a download has no file", agent.ErrProtocol)
		}
		if out == nil {
			file.Version = event.Entry.Version
			file.Offset, file.Length = agent.Span(file.Offset, file.Length, event.Entry.Size)
			if out, err = download.Begin(describeFile(*event.Entry), agent.Printable(file.Version, 64)); err != nil {
				return callerError{err}
			}
		}
		return nil
	}
	stream.Output = func(output agent.Output) error {
		n := int64(len(output.Data))
		if out == nil || output.Offset != uint64(file.Offset) || !download.Tar && n > file.Length {
			return fmt.Errorf("%w: bytes out of order", agent.ErrProtocol)
		}
		if _, err := out.Write(output.Data); err != nil {
			return callerError{err}
		}
		file.Offset, file.Length = file.Offset+n, file.Length-n
		return g.heard()
	}
	err = g.call(ctx, func(guest agent.Client) error {
		switch {
		case download.Tar && file.Offset > 0:
			return callerError{api.Problemf(api.CodeUnavailable, "the tar was cut short; try again")}
		case !download.Tar && out != nil && file.Length == 0:
			return nil
		}
		_, err := guest.File(ctx, file, nil, stream)
		return err
	})
	if err == nil && (out == nil || !download.Tar && file.Length > 0) {
		return errGuestProtocol
	}
	return err
}
