package process

import (
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/yurt-sandbox/yurt/api/agent"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// tableOf has a running command for each, started in that order, with pids that go down to 2.
func tableOf(specs ...agent.Start) *Table {
	table := &Table{commands: map[string]*Command{}}
	for i, spec := range specs {
		command := &Command{id: spec.ID, started: time.Unix(int64(i), 0)}
		command.process.Store(record(len(specs)+1-i, spec.Argv, spec))
		table.commands[spec.ID] = command
	}
	return table
}

func TestFindTakesAPidOrTheOldestWithATag(t *testing.T) {
	table := tableOf(agent.Start{ID: "ended", Tag: "web"}, agent.Start{ID: "older", Tag: "web"}, agent.Start{ID: "newer", Tag: "web"}, agent.Start{ID: "plain"})
	table.commands["ended"].process.Store(nil)
	for selector, want := range map[agent.Selector]string{{PID: 2}: "plain", {PID: 3}: "newer", {Tag: "web"}: "older"} {
		Equal(t, "the command", Must(table.Find(selector))(t).id, want)
	}
	for _, selector := range []agent.Selector{{}, {PID: 5}, {Tag: "other"}} {
		if _, err := table.Find(selector); !agent.HasCode(err, agent.CodeCommandNotFound) {
			t.Errorf("%+v: got %v", selector, err)
		}
	}
}

func TestPagesOfProcessesFitInFrames(t *testing.T) {
	var specs []agent.Start
	for _, id := range "abcdefg" {
		// JSON spells each of these bytes with six.
		specs = append(specs, agent.Start{ID: string(id), Argv: []string{"sh", strings.Repeat("\x01", 100_000)}})
	}
	table, pids := tableOf(specs...), []int{0}
	for more := true; more; {
		page := table.Processes(pids[len(pids)-1])
		if size := len(agent.JSONFrame(agent.KindResult, page)); size > agent.MaxReplyBytes || len(page.Processes) == 0 {
			t.Fatalf("a page has %d processes in %d bytes", len(page.Processes), size)
		}
		for _, process := range page.Processes {
			pids = append(pids, process.PID)
		}
		more = page.More
	}
	if !slices.Equal(pids[1:], []int{2, 3, 4, 5, 6, 7, 8}) {
		t.Errorf("the pids are %v", pids[1:])
	}
}

func TestALongRequestIsKeptInPart(t *testing.T) {
	long := strings.Repeat("€", agent.MaxProcessBytes)
	kept := record(2, []string{"sh", long, "last"}, agent.Start{})
	if kept.Size() > agent.MaxProcessBytes || kept.Argv[0] != "sh" || !utf8.ValidString(kept.Argv[1]) || len(kept.Argv[1]) < agent.MaxProcessBytes/2 {
		t.Errorf("%d bytes are kept, as %.20q", kept.Size(), kept.Argv)
	}
	kept = record(2, []string{"sh"}, agent.Start{Env: map[string]string{"LONG": long, "SHORT": "1"}})
	if len(kept.Env) != 1 || kept.Env["SHORT"] != "1" {
		t.Errorf("the variables are %.20q", kept.Env)
	}
}

func TestTheTemplatesUserIsTheUsualOne(t *testing.T) {
	defer func(before agent.Defaults) { template = before }(template)
	template.User = "4321"
	Equal(t, "the uid", Must(LookupAccount(agent.UsualUser))(t).Uid, 4321)
}
