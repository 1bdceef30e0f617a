package hostapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

// Shelf is how the host service reaches snapshots' files. It has no path to them, so
// that root never works in a folder that another user can change.
type Shelf interface {
	// Lend opens a snapshot, or a part of a Lineage, for reading.
	Lend(ctx context.Context, id string) (Snapshot, Files, error)
	// Blank makes nameless files for Admit, on the file system that can reflink.
	Blank(ctx context.Context) (Files, error)
	// Admit clones files from the store into a snapshot, in place of any of that id.
	Admit(ctx context.Context, id string, snapshot Snapshot, files Files) error
	// MarkStored lets the cache evict a snapshot.
	MarkStored(ctx context.Context, id string) error
}

// Files are a snapshot's. Memory and State are nil if it has only a disk.
type Files struct{ Memory, State, Disk *os.File }

// Close closes those that are open.
func (f Files) Close() { closeAll([]*os.File{f.Memory, f.State, f.Disk}) }

func (f Files) list() (open []syscall.Conn) {
	for _, file := range []*os.File{f.Disk, f.Memory, f.State} {
		if file != nil {
			open = append(open, file)
		}
	}
	return open
}

func filesOf(list []*os.File) Files {
	list = append(list, nil, nil, nil)
	closeAll(list[3:])
	return Files{Disk: list[0], Memory: list[1], State: list[2]}
}

// shelfPacket is a request or its answer.
type shelfPacket struct {
	Verb     string       `json:"verb,omitempty"`
	ID       string       `json:"id,omitempty"`
	Snapshot Snapshot     `json:"snapshot,omitzero"`
	Problem  *api.Problem `json:"problem,omitempty"`
}

// ServeShelf answers one request on conn, and closes it.
func ServeShelf(conn *net.UnixConn, shelf Shelf) {
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(handoffTimeout))
	var request, answer shelfPacket
	given, err := receive(conn, &request)
	defer closeAll(given)

	var files Files
	switch ctx := context.Background(); request.Verb {
	case "lend":
		answer.Snapshot, files, err = shelf.Lend(ctx, request.ID)
	case "blank":
		files, err = shelf.Blank(ctx)
	case "admit":
		err = shelf.Admit(ctx, request.ID, request.Snapshot, filesOf(given))
	case "stored":
		err = shelf.MarkStored(ctx, request.ID)
	default:
		err = cmp.Or(err, errors.New("the driver does not know the request"))
	}
	defer files.Close()
	if err != nil {
		answer.Problem = asProblem(err)
	}
	_ = send(conn, answer, files.list()...)
}

// ShelfAt is the Shelf of the driver that listens at this path.
type ShelfAt string

// Lend implements Shelf.
func (s ShelfAt) Lend(ctx context.Context, id string) (Snapshot, Files, error) {
	return s.ask(ctx, shelfPacket{Verb: "lend", ID: id}, Files{})
}

// Blank implements Shelf.
func (s ShelfAt) Blank(ctx context.Context) (Files, error) {
	_, files, err := s.ask(ctx, shelfPacket{Verb: "blank"}, Files{})
	return files, err
}

// Admit implements Shelf.
func (s ShelfAt) Admit(ctx context.Context, id string, snapshot Snapshot, files Files) error {
	_, _, err := s.ask(ctx, shelfPacket{Verb: "admit", ID: id, Snapshot: snapshot}, files)
	return err
}

// MarkStored implements Shelf.
func (s ShelfAt) MarkStored(ctx context.Context, id string) error {
	_, _, err := s.ask(ctx, shelfPacket{Verb: "stored", ID: id}, Files{})
	return err
}

func (s ShelfAt) ask(ctx context.Context, request shelfPacket, files Files) (Snapshot, Files, error) {
	var answer shelfPacket
	received, err := exchange(ctx, string(s), request, &answer, files.list()...)
	if err == nil && answer.Problem != nil {
		err = answer.Problem
	}
	return answer.Snapshot, filesOf(received), err
}

// exchange sends the driver one packet, and reads one.
func exchange(ctx context.Context, socket string, request, answer any, files ...syscall.Conn) ([]*os.File, error) {
	conn, err := net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return nil, fmt.Errorf("reach the driver: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := send(conn, request, files...); err != nil {
		return nil, fmt.Errorf("ask the driver: %w", err)
	}
	received, err := receive(conn, answer)
	if err != nil {
		return nil, fmt.Errorf("hear from the driver: %w", err)
	}
	return received, nil
}
