package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/tarball"
)

var remotePattern = regexp.MustCompile(`(?s)^([a-z0-9]+):(.*)$`)

// remote is a place in a sandbox, as ID:PATH names it. With no path it is the user's home.
type remote struct {
	client  *api.Client
	sandbox string
	api.Place
}

func parseRemote(client *api.Client, argument, user string) (remote, bool) {
	match := remotePattern.FindStringSubmatch(argument)
	if match == nil {
		return remote{}, false
	}
	return remote{client, match[1], api.Place{Path: cmp.Or(match[2], "."), User: user}}, true
}

func (a *app) copy() *cobra.Command {
	var recursive bool
	var user string
	command := &cobra.Command{
		Use: "cp SOURCE TARGET", Short: "Copy a file or a folder into or out of a sandbox", Args: cobra.ExactArgs(2),
		Long: "Copy a file or a folder into or out of a sandbox.\n\nOne side is ID:PATH, and the other a local path, or - for standard input or output; with -r, that\n" +
			"is a tar. As with cp, a target that is a folder gets the source beneath it, and FOLDER/. copies\nwhat is in one.",
	}
	command.Flags().BoolVarP(&recursive, "recursive", "r", false, "copy a folder, with its owners, modes, times and links")
	command.Flags().StringVarP(&user, "user", "u", "", "who owns what is copied in, and whose home a relative path starts at")
	command.RunE = a.withClient(func(_ context.Context, client *api.Client, args []string) error {
		ctx, stop := untilInterrupted(command)
		defer stop()
		// A second signal ends it, even while it waits for standard input.
		context.AfterFunc(ctx, stop)
		defer announce("copying %s", args[0])()
		from, out := parseRemote(client, args[0], user)
		to, in := parseRemote(client, args[1], user)
		switch {
		case in == out:
			return errors.New("one of the two must be ID:PATH, and the other local; write ./a:b for a local name with a colon")
		case in:
			return to.copyIn(ctx, args[0], recursive)
		default:
			return from.copyOut(ctx, args[1], recursive)
		}
	})
	return command
}

// lastPart is what a source is called beneath a target that is a folder. It never leads upwards.
func lastPart(source string) string {
	if name := path.Base(source); name != ".." && name != "/" {
		return name
	}
	return "."
}

func (r remote) isFolder(ctx context.Context) (bool, error) {
	// The dot follows a link, and fails for a file.
	_, err := r.client.StatFile(ctx, r.sandbox, api.Place{Path: r.Path + "/.", User: r.User})
	if code := api.CodeOf(err); code == api.CodeFileNotFound || code == api.CodeWrongFileType {
		return false, nil
	}
	return err == nil, err
}

func (r remote) copyIn(ctx context.Context, source string, recursive bool) (err error) {
	content, mode := io.Reader(os.Stdin), ""
	if source != "-" {
		file, err := os.Open(source)
		if err != nil {
			return err
		}
		defer file.Close()
		info, statErr := file.Stat()
		beneath, err := r.isFolder(ctx)
		if err = errors.Join(statErr, err); err != nil {
			return err
		}
		// A last slash asks for a folder, which a write makes.
		if beneath || !info.IsDir() && strings.HasSuffix(r.Path, "/") {
			r.Path = strings.TrimSuffix(r.Path, "/") + "/" + lastPart(source)
		}
		if content, mode = file, fmt.Sprintf("%03o", info.Mode().Perm()); info.IsDir() && !recursive {
			return fmt.Errorf("%s is a folder; copy it with -r", source)
		}
		if recursive = info.IsDir(); recursive {
			packed, packer := io.Pipe()
			defer packed.Close()
			go func() { _ = packer.CloseWithError(tarball.Pack(packer, source)) }()
			content = packed
		}
	}
	if recursive {
		_, err = r.client.WriteTar(ctx, r.sandbox, r.Place, content)
	} else {
		_, err = r.client.WriteFile(ctx, r.sandbox, r.Place, mode, content)
	}
	return err
}

// copyOut names the target itself, so that the guest has no say in where it is.
func (r remote) copyOut(ctx context.Context, target string, recursive bool) error {
	folder, err := r.isFolder(ctx)
	if err != nil {
		return err
	}
	var content io.ReadCloser
	switch {
	case folder && !recursive:
		return fmt.Errorf("%s is a folder; copy it with -r", r.Path)
	case folder:
		content, err = r.client.ReadTar(ctx, r.sandbox, r.Place)
	default:
		content, err = r.client.ReadFile(ctx, r.sandbox, r.Place, 0, 0)
	}
	if err != nil {
		return err
	}
	defer content.Close()
	if target == "-" {
		_, err = io.Copy(os.Stdout, content)
		return err
	}
	if info, err := os.Stat(target); err == nil && info.IsDir() {
		target = filepath.Join(target, lastPart(r.Path))
		if err := refuseLink(target); err != nil && lastPart(r.Path) != "." {
			return err
		}
	}
	if !folder {
		return r.save(ctx, content, target)
	}
	var options tarball.Options
	if os.Geteuid() == 0 {
		options.Owner = func(uid, gid int) (int, int) { return uid, gid }
	}
	if err := tarball.Unpack(content, target, options); err != nil {
		return err
	}
	// A tar that was cut between two entries looks whole until here.
	_, err = io.Copy(io.Discard, content)
	return err
}

// refuseLink guards against one of the guest's making, which an earlier copy may have left.
func refuseLink(target string) error {
	if info, err := os.Lstat(target); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		return fmt.Errorf("%s is a link; remove it, or name where it leads", target)
	}
	return nil
}

func (r remote) save(ctx context.Context, content io.Reader, target string) error {
	fill := func(file *os.File) error { _, err := io.Copy(file, content); return err }
	mode := fs.FileMode(0o644)
	if old, err := os.Stat(target); err != nil {
		if described, err := r.client.StatFile(ctx, r.sandbox, r.Place); err == nil && described.Type == api.TypeFile {
			bits, _ := strconv.ParseUint(described.Mode, 8, 12)
			mode = fs.FileMode(bits) & 0o755
		}
	} else if mode = old.Mode(); !mode.IsRegular() {
		// A device or a pipe is written to, and not replaced.
		file, err := os.OpenFile(target, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(fill(file), file.Close())
	}
	if err := refuseLink(target); err != nil {
		return err
	}
	return atomicfile.Fill(target, atomicfile.Options{Mode: mode.Perm(), NoSync: true}, fill)
}
