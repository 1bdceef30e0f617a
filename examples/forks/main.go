// Command forks tries three fixes at once, each in a fork of one sandbox, and keeps the
// fork whose tests pass. It prints that sandbox's id.
//
//	eval "$(yurt env)"
//	go run ./examples/forks
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
)

const tests = `from calendars import is_leap

for year, leap in {2023: False, 2024: True, 1900: False, 2000: True}.items():
    assert is_leap(year) == leap, year
`

// fixes stand for what a model would propose.
var fixes = []string{
	"year % 4 == 0",
	"year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)",
	"year % 4 == 0 and year % 100 != 0",
}

func main() {
	winner, err := tryFixes(context.Background(), &api.Client{URL: os.Getenv("YURT_URL"), Key: os.Getenv("YURT_API_KEY")})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(winner)
}

func tryFixes(ctx context.Context, client *api.Client) (winner string, _ error) {
	// The forks inherit the time to live, which cleans up if this program is killed.
	parent, err := client.CreateSandbox(ctx, api.CreateSandbox{TTLSeconds: 3600})
	if err != nil {
		return "", err
	}
	made := []api.Sandbox{parent}
	defer func() {
		for _, sandbox := range made {
			if sandbox.ID != winner {
				_ = client.DeleteSandbox(ctx, sandbox.ID)
			}
		}
	}()
	// Whatever is set up here, running servers too, is done once for all the forks.
	if _, err := client.WriteFile(ctx, parent.ID, api.Place{Path: "test.py"}, "", strings.NewReader(tests)); err != nil {
		return "", err
	}
	forks, err := client.ForkSandbox(ctx, parent.ID, api.Fork{Count: len(fixes)})
	if err != nil {
		return "", err
	}
	made = append(made, forks...)

	var attempts errgroup.Group
	passed := make([]bool, len(forks))
	for i, fork := range forks {
		attempts.Go(func() (err error) {
			passed[i], err = try(ctx, client, fork.ID, fixes[i])
			log.Printf("%s: passed is %t", fixes[i], passed[i])
			return err
		})
	}
	err = attempts.Wait()
	if i := slices.Index(passed, true); i >= 0 {
		return forks[i].ID, nil
	}
	return "", errors.Join(errors.New("no fix passed the tests"), err)
}

func try(ctx context.Context, client *api.Client, sandbox, fix string) (passed bool, _ error) {
	if _, err := client.WriteFile(ctx, sandbox, api.Place{Path: "calendars.py"}, "", strings.NewReader("def is_leap(year):\n    return "+fix+"\n")); err != nil {
		return false, err
	}
	result, err := client.Run(ctx, sandbox, api.RunCommand{Argv: []string{"python3", "test.py"}, TimeoutSeconds: 60})
	return err == nil && result.Reason == api.ReasonExited && *result.ExitCode == 0, err
}
