package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

// maxListedPages stops a guest whose folder never ends.
const maxListedPages = 1000

func (a *app) file() *cobra.Command {
	var user, mode string
	var recursive, overwrite bool
	sub := func(use, short string, run func(ctx context.Context, r remote, more []string) error) *cobra.Command {
		return &cobra.Command{
			Use: use, Short: short, Args: cobra.ExactArgs(strings.Count(use, " ")),
			RunE: a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
				// With no path it would be the home, which an unset variable must not remove.
				r, ok := parseRemote(client, args[0], user)
				if !ok || args[0] == r.sandbox+":" {
					return fmt.Errorf("%q must be ID:PATH", args[0])
				}
				return run(ctx, r, args[1:])
			}),
		}
	}
	quietly := func(file api.File, err error) error {
		if err != nil {
			return err
		}
		return a.print(file)
	}

	list := sub("ls ID:PATH", "List a folder", func(ctx context.Context, r remote, _ []string) error {
		pages := 0
		files, err := allPages(func(cursor string) (api.Page[api.File], error) {
			if pages++; pages > maxListedPages {
				return api.Page[api.File]{}, errors.New("the folder has too many entries to list at once; use the API's pages")
			}
			return r.client.ListFiles(ctx, r.sandbox, r.Place, cursor)
		})
		if err != nil {
			return err
		}
		return a.print(files, fileRows(files...)...)
	})
	stat := sub("stat ID:PATH", "Describe a file, a folder or a link", func(ctx context.Context, r remote, _ []string) error {
		file, err := r.client.StatFile(ctx, r.sandbox, r.Place)
		if err != nil {
			return err
		}
		return a.print(file, fileRows(file)...)
	})
	mkdir := sub("mkdir ID:PATH", "Make a folder and its parents", func(ctx context.Context, r remote, _ []string) error {
		return quietly(r.client.MakeDirectory(ctx, r.sandbox, api.MakeDirectory{Place: r.Place, Mode: mode}))
	})
	mkdir.Flags().StringVar(&mode, "mode", "", "its mode, in octal (default 755)")
	move := sub("mv ID:PATH NEW-PATH", "Rename a file or a folder", func(ctx context.Context, r remote, more []string) error {
		return quietly(r.client.MoveFile(ctx, r.sandbox, api.MoveFile{Place: r.Place, To: strings.TrimPrefix(more[0], r.sandbox+":"), Overwrite: overwrite}))
	})
	move.Flags().BoolVar(&overwrite, "overwrite", false, "replace what is there")
	remove := sub("rm ID:PATH", "Remove a file, a link or a folder", func(ctx context.Context, r remote, _ []string) error {
		return r.client.RemoveFile(ctx, r.sandbox, r.Place, recursive)
	})
	watch := sub("watch ID:PATH", "Print the changes to a folder as they happen", func(ctx context.Context, r remote, _ []string) error {
		return r.client.WatchFiles(ctx, r.sandbox, r.Place, recursive, func() { fmt.Fprintln(os.Stderr, "yurt: watching", r.Path) }, func(change api.Change) error {
			return a.printLine(change, change.Type, change.Path)
		})
	})
	for _, command := range []*cobra.Command{remove, watch} {
		command.Flags().BoolVarP(&recursive, "recursive", "r", false, "take in all that is beneath it")
	}

	command := &cobra.Command{Use: "file", Short: "List, move, remove and watch a sandbox's files"}
	command.PersistentFlags().StringVarP(&user, "user", "u", "", "who owns what is made, and whose home a relative path starts at")
	command.AddCommand(list, stat, mkdir, move, remove, watch)
	return command
}

func fileRows(files ...api.File) [][]any {
	rows := [][]any{{"TYPE", "MODE", "OWNER", "SIZE", "MODIFIED", "NAME"}}
	for _, f := range files {
		if f.Target != "" {
			f.Name += " -> " + f.Target
		}
		rows = append(rows, []any{f.Type, f.Mode, cmp.Or(f.Owner, fmt.Sprint(f.UID)), f.Size, clock(f.ModifiedAt), f.Name})
	}
	return rows
}
