package spool

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func add(t *testing.T, s *Spool, hosts ...string) {
	t.Helper()
	for _, host := range hosts {
		Check(t, s.Append(api.AuditEvent{Sandbox: "a", Host: host}))
	}
}

// drain acknowledges every batch, and returns the hosts of the events in order.
func drain(t *testing.T, s *Spool) string {
	t.Helper()
	var hosts []string
	for batch := Must(s.Next(""))(t); batch.Name != ""; batch = Must(s.Next(batch.Name))(t) {
		for _, event := range batch.Events {
			hosts = append(hosts, event.Host)
		}
	}
	return strings.Join(hosts, " ")
}

func segmentFiles(t *testing.T, dir string) []string {
	return Must(filepath.Glob(filepath.Join(dir, "*"+suffix)))(t)
}

func TestABatchStaysUntilItIsAcknowledged(t *testing.T) {
	dir := t.TempDir()
	s := Must(Open(dir, DefaultLimits))(t)
	add(t, s, "1")
	first := Must(s.Next(""))(t)
	Equal(t, "a missing stamp", first.Events[0].ID == "" || first.Events[0].At.IsZero(), false)
	add(t, s, "2")
	for _, stored := range []string{"", "unknown", "../" + first.Name} {
		Equal(t, "the batch after "+stored, fmt.Sprint(Must(s.Next(stored))(t)), fmt.Sprint(first))
	}
	for range 2 {
		Equal(t, "the event after an acknowledgement", Must(s.Next(first.Name))(t).Events[0].Host, "2")
	}
	Equal(t, "what is left", drain(t, s), "2")
	Equal(t, "the files left", len(segmentFiles(t, dir)), 0)
}

func TestARestartKeepsEventsAndTheirIDs(t *testing.T) {
	dir := t.TempDir()
	Check(t, os.WriteFile(filepath.Join(dir, "other.v2.jsonl"), []byte("{}\n"), 0o600))
	s := Must(Open(dir, DefaultLimits))(t)
	add(t, s, "1", "2")
	sent := Must(s.Next(""))(t)
	add(t, s, "3")
	s = Must(Open(dir, DefaultLimits))(t)
	add(t, s, "4")
	Equal(t, "the batch sent again", fmt.Sprint(Must(s.Next(""))(t)), fmt.Sprint(sent))
	Equal(t, "the events", drain(t, s), "1 2 3 4")
}

func TestATornLineCostsOnlyItself(t *testing.T) {
	dir := t.TempDir()
	add(t, Must(Open(dir, DefaultLimits))(t), "1", "2")
	file := segmentFiles(t, dir)[0]
	Check(t, os.Truncate(file, Must(os.Stat(file))(t).Size()-5))
	s := Must(Open(dir, DefaultLimits))(t)
	add(t, s, "3")
	Equal(t, "the events", drain(t, s), "1 3")
}

func TestOrderSurvivesAClockThatWentBack(t *testing.T) {
	dir := t.TempDir()
	add(t, Must(Open(dir, DefaultLimits))(t), "1")
	Check(t, os.Rename(segmentFiles(t, dir)[0], filepath.Join(dir, "09000000000000000000"+suffix)))
	add(t, Must(Open(dir, DefaultLimits))(t), "2")
	Equal(t, "the events", drain(t, Must(Open(dir, DefaultLimits))(t)), "1 2")
}

func TestBatchesAreBounded(t *testing.T) {
	s := Must(Open(t.TempDir(), DefaultLimits))(t)
	half := strings.Repeat("x", segmentBytes/2)
	add(t, s, half, half, "3")
	Equal(t, "the events in the first batch", len(Must(s.Next(""))(t).Events), 2)
}

func TestBusySandboxesLeaveRoomForQuietOnes(t *testing.T) {
	// Each event is a little over one unit.
	const unit = 10_000
	dir, limits := t.TempDir(), Limits{Total: 12 * unit, PerSandbox: 4 * unit, Reserve: unit}
	s := Must(Open(dir, limits))(t)
	fill := func(sandbox string) (kept int) {
		for ; ; kept++ {
			room, err := s.HasRoom(sandbox), s.Append(api.AuditEvent{Sandbox: sandbox, Path: strings.Repeat("x", unit)})
			Equal(t, "room for "+sandbox, room, err == nil)
			if errors.Is(err, ErrFull) {
				return kept
			}
			Check(t, err)
		}
	}
	Equal(t, "the first sandbox's events", fill("a"), 4)
	Check(t, s.Append(api.AuditEvent{Sandbox: "a", Count: 9}))
	s = Must(Open(dir, limits))(t)
	Equal(t, "its events after a restart", fill("a"), 0)
	Equal(t, "the second's events, up to half of the total", fill("b"), 2)
	for i := range 6 {
		Equal(t, "a quiet sandbox's events", fill(strconv.Itoa(i)), 1)
	}
	Equal(t, "the events past the total", fill("c"), 0)
	Equal(t, "a count past the total", s.Append(api.AuditEvent{Sandbox: "a", Count: 9}), ErrFull)
	drain(t, s)
	Equal(t, "the sandboxes remembered", len(s.held), 0)
	Equal(t, "the events once all are stored", fill("a"), 4)
}

func TestConcurrentUseLosesAndRepeatsNothing(t *testing.T) {
	const writers, each = 4, 250
	s := Must(Open(t.TempDir(), DefaultLimits))(t)
	go s.Run(t.Context())
	writing, finish := context.WithCancel(t.Context())
	var group sync.WaitGroup
	for writer := range writers {
		group.Go(func() {
			for i := range each {
				Equal(t, "the error", s.Append(api.AuditEvent{Sandbox: strconv.Itoa(writer), Port: i}), nil)
			}
		})
	}
	go func() { group.Wait(); finish() }()
	next, ids := map[string]int{}, map[string]bool{}
	for stored, last := "", false; !last || stored != ""; {
		last = writing.Err() != nil
		batch := Must(s.Next(stored))(t)
		for _, event := range batch.Events {
			Equal(t, "the event's place", event.Port, next[event.Sandbox])
			next[event.Sandbox], ids[event.ID] = event.Port+1, true
		}
		stored = batch.Name
	}
	Equal(t, "the distinct events", len(ids), writers*each)
}
