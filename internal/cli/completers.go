package cli

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

func nothing(*tab) {}

func files(t *tab) { t.directive = cobra.ShellCompDirectiveDefault }

func folders(t *tab) { t.directive = cobra.ShellCompDirectiveFilterDirs }

func words[Word ~string](all ...Word) completer {
	return func(t *tab) {
		for _, word := range all {
			t.offer(string(word))
		}
	}
}

func both(first, second completer) completer { return func(t *tab) { first(t); second(t) } }

func subcommands(t *tab) {
	if parent, rest, err := t.command.Root().Find(t.args); err == nil && len(rest) == 0 {
		for _, command := range parent.Commands() {
			if command.IsAvailableCommand() {
				t.offer(command.Name())
			}
		}
	}
}

func inState(states ...api.State) func(api.Sandbox) bool {
	return func(s api.Sandbox) bool { return slices.Contains(states, s.State) }
}

func anyState(api.Sandbox) bool { return true }

var (
	intact  = inState(api.StateRunning, api.StatePaused, api.StateSuspended)
	settled = inState(api.StateRunning, api.StatePaused, api.StateSuspended, api.StateFailed)
)

func takesCommands(s api.Sandbox) bool { return s.State == api.StateRunning || intact(s) && s.AutoWake }

func copyable(s api.Sandbox) bool { return intact(s) && len(s.Volumes) == 0 }

func sandboxes(fits func(api.Sandbox) bool) completer { return sandboxesWith("", fits) }

func sandboxesWith(suffix string, fits func(api.Sandbox) bool) completer {
	return live(func(t *tab, client *api.Client) {
		offerPages(t, func(cursor string) (api.Page[api.Sandbox], error) {
			return client.Sandboxes(t.ctx, api.SandboxFilter{Cursor: cursor, Limit: maxPage})
		}, func(s api.Sandbox) {
			notes := []any{s.State, cmp.Or(s.Template, s.Image), age(s.CreatedAt)}
			for _, name := range slices.Sorted(maps.Keys(s.Metadata)) {
				notes = append(notes, name+"="+s.Metadata[name])
			}
			if fits(s) {
				t.offer(s.ID+suffix, notes...)
			}
		})
	})
}

// remotePlaces completes ID:PATH.
func remotePlaces(t *tab) {
	id, _, hasPath := strings.Cut(t.typed, ":")
	if !hasPath {
		t.directive |= cobra.ShellCompDirectiveNoSpace
		sandboxesWith(":", takesCommands)(t)
		return
	}
	live(func(t *tab, client *api.Client) {
		// Listing a folder would wake it, which is too much for a Tab.
		if sandbox, err := client.Sandbox(t.ctx, id); err != nil || sandbox.State != api.StateRunning {
			return
		}
		t.head, t.typed = id+":", t.typed[len(id)+1:]
		t.settle("/")
		folder := api.Place{Path: cmp.Or(t.head[len(id)+1:], "."), User: t.flag("user")}
		offerPages(t, func(cursor string) (api.Page[api.File], error) { return client.ListFiles(t.ctx, id, folder, cursor) }, func(file api.File) {
			if file.Type == api.TypeDirectory {
				file.Name += "/"
			}
			t.offer(file.Name)
		})
		if len(t.choices) == 1 && strings.HasSuffix(t.choices[0], "/") {
			t.directive |= cobra.ShellCompDirectiveNoSpace
		}
	})(t)
}

// copyPlaces falls back on local files, unless the other side is one.
func copyPlaces(t *tab) {
	afterRemote := len(t.args) == 1 && remotePattern.MatchString(t.args[0])
	mayBeLocal := !remotePattern.MatchString(t.typed) && (len(t.args) == 0 || afterRemote)
	if !afterRemote {
		remotePlaces(t)
	}
	if len(t.choices) == 0 && mayBeLocal {
		files(t)
	}
}

var templates = live(func(t *tab, client *api.Client) {
	all, _ := client.Templates(t.ctx)
	for _, template := range all {
		if template.Shared || template.Tags["latest"] != "" {
			t.offer(template.Name, "template")
		}
		for _, tag := range slices.Sorted(maps.Keys(template.Tags)) {
			if tag != "latest" {
				t.offer(template.Name+":"+tag, "template")
			}
		}
	}
})

var ownTemplates = live(func(t *tab, client *api.Client) {
	all, _ := client.Templates(t.ctx)
	for _, template := range all {
		if !template.Shared {
			t.offer(template.Name)
		}
	}
})

var ownTags = live(func(t *tab, client *api.Client) {
	all, _ := client.Templates(t.ctx)
	for _, template := range all {
		for _, tag := range slices.Sorted(maps.Keys(template.Tags)) {
			t.offer(template.Name+":"+tag, template.Tags[tag])
		}
	}
})

func builds(underWay bool) completer {
	return live(func(t *tab, client *api.Client) {
		offerPages(t, func(cursor string) (api.Page[api.Build], error) { return client.Builds(t.ctx, "", cursor) }, func(build api.Build) {
			if !underWay || build.State == api.BuildBuilding {
				t.offer(build.ID, build.State, build.Template, age(build.CreatedAt))
			}
		})
	})
}

var snapshots = live(func(t *tab, client *api.Client) {
	offerPages(t, func(cursor string) (api.Page[api.Snapshot], error) { return client.Snapshots(t.ctx, "", cursor) }, func(s api.Snapshot) {
		t.offer(s.ID, "snapshot of "+s.Sandbox, s.Name)
	})
})

// ownSnapshots are those of the first argument, by name where that can be typed.
var ownSnapshots = live(func(t *tab, client *api.Client) {
	offerPages(t, func(cursor string) (api.Page[api.Snapshot], error) { return client.Snapshots(t.ctx, t.args[0], cursor) }, func(s api.Snapshot) {
		switch {
		case !s.Ready:
		case plainWord.MatchString(s.Name) && strings.HasPrefix(s.Name, t.typed):
			t.offer(s.Name, age(s.CreatedAt))
		default:
			t.offer(s.ID, age(s.CreatedAt), s.Name)
		}
	})
})

var volumes = live(func(t *tab, client *api.Client) {
	offerPages(t, func(cursor string) (api.Page[api.Volume], error) { return client.Volumes(t.ctx, cursor) }, func(v api.Volume) { t.offer(v.Name, v.Sandbox) })
})

// freeVolumes completes NAME:PATH as far as the colon.
var freeVolumes = live(func(t *tab, client *api.Client) {
	t.directive |= cobra.ShellCompDirectiveNoSpace
	offerPages(t, func(cursor string) (api.Page[api.Volume], error) { return client.Volumes(t.ctx, cursor) }, func(v api.Volume) {
		if v.Sandbox == "" {
			t.offer(v.Name + ":")
		}
	})
})

var pools = live(func(t *tab, client *api.Client) {
	all, _ := client.Pools(t.ctx)
	for _, pool := range all {
		t.offer(pool.Name, pool.Template, size(pool.Resources))
	}
})

var credentials = live(func(t *tab, client *api.Client) {
	owner := api.Owner{}
	if t.command.Parent().Name() == "credential" {
		owner = api.Owner{Scope: api.Scope(t.flag("scope")), UserID: t.flag("user-id"), Sandbox: t.flag("sandbox")}
		// With no owner a list has every scope's, and these commands mean the project's.
		owner = cmp.Or(owner, api.Owner{Scope: api.ScopeProject})
	}
	offerPages(t, func(cursor string) (api.Page[api.Credential], error) { return client.Credentials(t.ctx, owner, cursor) }, func(c api.Credential) {
		t.offer(c.Name, c.Scope)
	})
})

var registries = live(func(t *tab, client *api.Client) {
	all, _ := client.Registries(t.ctx)
	for _, registry := range all {
		t.offer(registry.Host, registry.Username)
	}
})

var exposedPorts = live(func(t *tab, client *api.Client) {
	all, _ := client.Ports(t.ctx, t.args[0])
	for _, port := range all {
		t.offer(strconv.Itoa(port.Port))
	}
})

var portTokens = live(func(t *tab, client *api.Client) {
	if port, err := parsePort(t.args[1]); err == nil {
		all, _ := client.PortTokens(t.ctx, t.args[0], port)
		for _, token := range all {
			t.offer(token.ID, age(token.CreatedAt))
		}
	}
})

var sandboxTokens = live(func(t *tab, client *api.Client) {
	all, _ := client.Tokens(t.ctx, t.args[0])
	for _, token := range all {
		t.offer(token.ID, token.Name, age(token.CreatedAt))
	}
})

var keys = live(func(t *tab, client *api.Client) {
	offerPages(t, func(cursor string) (api.Page[api.Key], error) { return client.Keys(t.ctx, "", "", cursor) }, func(key api.Key) {
		if key.RevokedAt == nil {
			t.offer(key.ID, key.Name, key.Role, key.Organisation+"/"+key.Project)
		}
	})
})

var organisations = live(func(t *tab, client *api.Client) {
	offerPages(t, func(cursor string) (api.Page[api.Organisation], error) { return client.Organisations(t.ctx, cursor) }, func(o api.Organisation) { t.offer(o.Name) })
})

var projects = live(func(t *tab, client *api.Client) {
	if within, err := organisationOr(t.ctx, client, t.flag("org")); err == nil {
		offerPages(t, func(cursor string) (api.Page[api.Project], error) { return client.Projects(t.ctx, within, cursor) }, func(p api.Project) { t.offer(p.Name) })
	}
})
