package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/internal/strictjson"
)

// mayCopy spares the upload of a folder that no instruction can read.
var mayCopy = regexp.MustCompile(`(?im)^\s*(COPY|ADD)\b`)

type buildFlags struct {
	request               api.BuildTemplate
	file                  string
	args                  []string
	detach                bool
	network               *networkFlags
	timeout, readyTimeout func() *int
}

func (a *app) buildTemplate() *cobra.Command {
	command := &cobra.Command{
		Use: "build NAME[:TAG] [FOLDER]", Short: "Build a version from a Dockerfile, an image or a snapshot, and print it", Args: cobra.RangeArgs(1, 2),
	}
	f := &buildFlags{
		network: addNetworkFlags(command), timeout: addSecondsFlag(command, "timeout", "give up after this long (default 1h)"),
		readyTimeout: addSecondsFlag(command, "ready-timeout", "how long it may take to be ready (default 5m)"),
	}
	flags, r := command.Flags(), &f.request
	flags.StringVarP(&f.file, "file", "f", "", "the Dockerfile (default FOLDER/Dockerfile)")
	flags.StringVar(&r.Image, "image", "", "build from this OCI image")
	flags.StringVar(&r.Snapshot, "snapshot", "", "build from this snapshot")
	flags.StringArrayVar(&f.args, "build-arg", nil, "a value for an ARG, as NAME=value")
	flags.StringVar(&r.Target, "target", "", "the stage to build (default the last)")
	flags.StringSliceVar(&r.Tags, "tag", nil, "another tag to move to the version")
	flags.BoolVar(&r.NoCache, "no-cache", false, "run every step again")
	flags.StringVar(&r.StartCommand, "start", "", "a shell line that is already running in each new sandbox")
	flags.StringVar(&r.ReadyCommand, "ready", "", "a shell line that succeeds once it is ready")
	flags.IntVar(&r.ReadyPort, "ready-port", 0, "a port that takes a connection once it is ready")
	flags.BoolVarP(&f.detach, "detach", "d", false, "print the build's id, and do not wait")
	addSizeFlags(command, &r.Resources)
	command.RunE = a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
		if err := f.complete(ctx, client, args); err != nil {
			return err
		}
		build, err := client.BuildTemplate(ctx, *r)
		if err != nil {
			return err
		} else if f.detach {
			return a.print(build, []any{build.ID})
		}
		following, stop := untilInterrupted(command)
		defer stop()
		ended, err := followBuild(following, client, build.ID, os.Stderr)
		if following.Err() != nil {
			stop()
			_, err := client.CancelBuild(ctx, build.ID)
			return exitError{128 + int(syscall.SIGINT), err}
		} else if err != nil {
			return err
		}
		return a.print(ended, []any{ended.Template + "@" + ended.ID})
	})
	return command
}

func (f *buildFlags) complete(ctx context.Context, client *api.Client, args []string) error {
	r := &f.request
	name, ok := task.ParseTemplate(args[0])
	if !ok || name.Project != "" || name.Version != "" {
		return fmt.Errorf("%q must be NAME or NAME:TAG, in lowercase letters, digits, dots, dashes and underscores", args[0])
	}
	network, networkErr := f.network.network()
	buildArgs, argsErr := pairs("build-arg", f.args)
	r.Name, r.Tags, r.Network, r.Args = name.Name, append(r.Tags, name.Tag), &network, buildArgs
	r.TimeoutSeconds, r.ReadyTimeoutSeconds = *cmp.Or(f.timeout(), new(0)), *cmp.Or(f.readyTimeout(), new(0))
	switch fromFolder := len(args) == 2 || f.file != ""; {
	case networkErr != nil || argsErr != nil:
		return errors.Join(networkErr, argsErr)
	case fromFolder == (r.Image != "" || r.Snapshot != ""):
		return errors.New("give one of a folder with a Dockerfile, --image and --snapshot")
	case !fromFolder:
		return nil
	}
	dir := append(args, filepath.Dir(f.file))[1]
	file := cmp.Or(f.file, filepath.Join(dir, "Dockerfile"))
	text, err := strictjson.ReadText(file)
	if r.Dockerfile = string(text); err == nil && r.Dockerfile == "" {
		err = fmt.Errorf("%s is empty", file)
	}
	if err == nil && mayCopy.MatchString(r.Dockerfile) {
		r.Context, err = uploadContext(ctx, client, dir, file)
	}
	return err
}

// followBuild fails unless the build ends well. The log has said why.
func followBuild(ctx context.Context, client *api.Client, id string, log io.Writer) (api.Build, error) {
	build, err := client.FollowBuild(ctx, id, log)
	if err == nil && build.State != api.BuildReady {
		err = fmt.Errorf("build %s has %s", id, map[bool]string{true: "failed", false: "been cancelled"}[build.State == api.BuildFailed])
	}
	return build, err
}
