package cli

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
)

func (a *app) template() *cobra.Command {
	command := &cobra.Command{Use: "template", Short: "Build and manage what sandboxes are made from"}
	add := func(use, short string, args cobra.PositionalArgs, run func(context.Context, *api.Client, []string) error) {
		command.AddCommand(&cobra.Command{Use: use, Short: short, Args: args, RunE: a.withClient(run)})
	}
	command.AddCommand(a.buildTemplate())
	add("ls", "List the templates and their tags", cobra.NoArgs, func(ctx context.Context, client *api.Client, _ []string) error {
		templates, err := client.Templates(ctx)
		if err != nil {
			return err
		}
		return a.print(templates, templateRows(templates...)...)
	})
	add("builds [NAME]", "List builds and versions, newest first", cobra.MaximumNArgs(1), a.listBuilds)
	add("logs BUILD", "Print a build's log, and follow it until it ends", cobra.ExactArgs(1), func(ctx context.Context, client *api.Client, args []string) error {
		_, err := followBuild(ctx, client, args[0], os.Stdout)
		return err
	})
	add("cancel BUILD", "Stop a build", cobra.ExactArgs(1), func(ctx context.Context, client *api.Client, args []string) error {
		build, err := client.CancelBuild(ctx, args[0])
		if err != nil {
			return err
		}
		return a.print(build, []any{build.State})
	})
	add("tag NAME@VERSION|NAME:TAG TAG", "Point a tag at a version", cobra.ExactArgs(2), a.tagTemplate)
	command.AddCommand(a.removeEach("NAME|NAME:TAG|NAME@VERSION", "Delete a whole template, a tag or a version", func(client *api.Client, ctx context.Context, name string) error {
		return removeTemplate(ctx, client, name)
	}))
	add("prune", "Forget the cached steps", cobra.NoArgs, func(ctx context.Context, client *api.Client, _ []string) error { return client.ClearBuildCache(ctx) })
	return command
}

func templateRows(templates ...api.Template) [][]any {
	rows := [][]any{{"TEMPLATE", "VERSION"}}
	for _, template := range templates {
		if len(template.Tags) == 0 {
			rows = append(rows, []any{template.Name, map[bool]string{true: "shared", false: "-"}[template.Shared]})
		}
		for _, tag := range slices.Sorted(maps.Keys(template.Tags)) {
			rows = append(rows, []any{template.Name + ":" + tag, template.Tags[tag]})
		}
	}
	return rows
}

func (a *app) listBuilds(ctx context.Context, client *api.Client, args []string) error {
	builds, err := allPages(func(cursor string) (api.Page[api.Build], error) {
		return client.Builds(ctx, optional(args), cursor)
	})
	if err != nil {
		return err
	}
	rows := [][]any{{"BUILD", "TEMPLATE", "STATE", "AGE", "FROM", "ERROR"}}
	for _, b := range builds {
		rows = append(rows, []any{b.ID, orDash(b.Template), b.State, age(b.CreatedAt), b.Source, fmt.Sprintf("%.80s", orDash(b.Error))})
	}
	return a.print(builds, rows...)
}

func parseTemplate(text string) (task.Template, error) {
	parsed, ok := task.ParseTemplate(text)
	if !ok || parsed.Project != "" {
		return parsed, fmt.Errorf("%q must be NAME, NAME:TAG or NAME@VERSION", text)
	}
	return parsed, nil
}

func (a *app) tagTemplate(ctx context.Context, client *api.Client, args []string) error {
	from, err := parseTemplate(args[0])
	var template api.Template
	if err == nil && from.Version == "" {
		if template, err = client.Template(ctx, from.Name); err == nil && template.Tags[from.Tag] == "" {
			err = fmt.Errorf("template %q has no tag %q", from.Name, from.Tag)
		}
		from.Version = template.Tags[from.Tag]
	}
	if err == nil {
		template, err = client.SetTag(ctx, from.Name, args[1], from.Version)
	}
	if err != nil {
		return err
	}
	return a.print(template, templateRows(template)...)
}

func removeTemplate(ctx context.Context, client *api.Client, text string) error {
	parsed, err := parseTemplate(text)
	switch {
	case err != nil:
		return err
	case strings.Contains(text, ":"):
		return client.DeleteTag(ctx, parsed.Name, parsed.Tag)
	case parsed.Version == "":
		return client.DeleteTemplate(ctx, parsed.Name)
	}
	if build, err := client.Build(ctx, parsed.Version); err != nil {
		return err
	} else if build.Template != parsed.Name {
		return fmt.Errorf("build %s is not one of template %q", build.ID, parsed.Name)
	}
	return client.DeleteBuild(ctx, parsed.Version)
}
