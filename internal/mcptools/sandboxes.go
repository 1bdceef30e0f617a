package mcptools

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/yurt-sandbox/yurt/api"
)

type createInput struct {
	Template string `json:"template,omitempty" jsonschema:"What it starts from. Defaults to the first."`
}

type forkInput struct {
	target
	Count int `json:"count,omitempty" jsonschema:"How many copies. Defaults to 1."`
}

func (s *server) addSandboxTools() {
	add(s, mcp.Tool{
		Name: "create_sandbox", Title: "Create a sandbox", Annotations: additive(),
		Description: "Start a new Linux microVM, and get the id that the other tools take. Reuse it for a whole task. " + s.describePolicy(),
	}, func(a arguments) { oneOf(a["template"], s.Templates...) }, s.create)
	add(s, mcp.Tool{
		Name: "list_sandboxes", Title: "List sandboxes", Annotations: readOnly(),
		Description: "List the sandboxes that this server has made, newest first. Some may be in use by other conversations.",
	}, nil, s.list)
	add(s, mcp.Tool{
		Name: "fork_sandbox", Title: "Fork a sandbox", Annotations: additive(),
		Description: "Copy a sandbox as it is now, with its files, memory and running commands, to try several approaches or to keep a state to go back to. " +
			"Each copy is a sandbox of its own, with no exposed port. The original carries on.",
	}, func(a arguments) { a.between("count", 1, api.MaxForks) }, s.fork)
	add(s, mcp.Tool{
		Name: "delete_sandbox", Title: "Delete a sandbox", Annotations: destructive(),
		Description: "End a sandbox, with its files, commands and links, for good. Its forks stay.",
	}, nil, s.delete)
}

func (s *server) create(ctx context.Context, in createInput) ([]mcp.Content, error) {
	sandbox, err := s.client.CreateSandbox(ctx, api.CreateSandbox{
		Template: cmp.Or(in.Template, s.Templates[0]), Resources: s.Size, Network: &s.Network, UserID: s.UserID,
		TTLSeconds: s.ttlSeconds(), Metadata: s.labels(),
	})
	return say("Created %s.", describeSandbox(sandbox)), err
}

func (s *server) list(ctx context.Context, _ struct{}) ([]mcp.Content, error) {
	page, err := s.client.Sandboxes(ctx, api.SandboxFilter{Metadata: map[string]string{serverLabel: s.fingerprint()}, Limit: maxSandboxes})
	var lines strings.Builder
	count, shown := 0, 0
	for _, sandbox := range page.Items {
		if gone(sandbox) {
			continue
		}
		line := fmt.Sprintf("\n%s, created %s", describeSandbox(sandbox), sandbox.CreatedAt.Format(time.RFC3339))
		if widened := s.exceededBy(sandbox); widened != "" {
			line += "; unusable, since someone has changed its " + widened
		}
		if count++; shown == count-1 && lines.Len()+len(line) <= s.OutputBytes {
			lines.WriteString(line)
			shown++
		}
	}
	if shown < count {
		fmt.Fprintf(&lines, "\n[Trimmed: the oldest %d are left out, until newer ones are deleted.]", count-shown)
	}
	return say("Sandboxes: %d of at most %d.%s", count, s.Sandboxes, &lines), err
}

func (s *server) fork(ctx context.Context, in forkInput) ([]mcp.Content, error) {
	id, err := s.enter(ctx, in.target)
	if err != nil {
		return nil, err
	}
	forks, err := s.client.ForkSandbox(ctx, id, api.Fork{Count: in.Count, TTLSeconds: new(s.ttlSeconds()), Metadata: s.labels()})
	var ids []string
	for _, fork := range forks {
		ids = append(ids, "sandbox "+fork.ID)
	}
	return say("Forked into %s. Commands keep their command_id in each.", strings.Join(ids, ", ")), err
}

func (s *server) delete(ctx context.Context, in target) ([]mcp.Content, error) {
	sandbox, err := s.own(ctx, in.Sandbox)
	if err != nil {
		return nil, err
	}
	return say("Deleted sandbox %s.", sandbox.ID), s.client.DeleteSandbox(ctx, sandbox.ID)
}

func describeSandbox(sandbox api.Sandbox) string {
	size := sandbox.Resources
	text := fmt.Sprintf("sandbox %s: %s, template %s, %d vCPU, %d MiB of memory", sandbox.ID, sandbox.State, cmp.Or(sandbox.Template, sandbox.Image), size.VCPUs, size.MemoryMB)
	if sandbox.ForkedFrom != "" {
		text += ", forked from " + sandbox.ForkedFrom
	}
	return text
}
