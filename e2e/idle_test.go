package e2e_test

import (
	"context"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/e2e/testnet"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestOnlyAnIdleSandboxIsSuspended(t *testing.T) {
	const timeout = 3 * time.Second
	echo := testnet.Public + ":" + testnet.EchoPort
	var ids []string
	for range 4 {
		sandbox := create(t, api.CreateSandbox{Network: new(allowing(echo))})
		Equal(t, "the default timeout", sandbox.IdleTimeoutSeconds, 6*60*60)
		ids = append(ids, sandbox.ID)
	}
	idle, streaming, sending, computing := ids[0], ids[1], ids[2], ids[3]
	background(t, idle, api.RunCommand{Cmd: "sleep 7000"})
	// Builtins only, so that it is not kept awake by its CPU.
	sender := background(t, sending, api.RunCommand{Cmd: "exec 3<>/dev/tcp/" + testnet.Public + "/" + testnet.EchoPort + "; mkfifo /f; exec 4<>/f; until read -t 1 <&4; do echo >&3; done"})
	spinner := background(t, computing, api.RunCommand{Cmd: "while :; do :; done"})
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	attached := make(chan struct{})
	go func() {
		_, _ = client.Stream(ctx, streaming, api.RunCommand{Cmd: "sleep 7000"}, api.Watcher{Started: func(api.Command) { close(attached) }})
	}()
	<-attached
	outputOf(t, yurt(append([]string{"update", "--idle-timeout", timeout.String()}, ids...)...))

	Contains(t, "the reason", awaitState(t, idle, api.StateSuspended).Reason, "idle for 3s")
	time.Sleep(2 * timeout)
	for _, id := range ids[1:] {
		Equal(t, "the states of a busy one", statesOf(t, id), "creating running")
	}

	hangUp()
	Check(t, client.Signal(t.Context(), sending, sender, "KILL"))
	Check(t, client.Signal(t.Context(), computing, spinner, "KILL"))
	for _, id := range ids[1:] {
		awaitState(t, id, api.StateSuspended)
	}
	Equal(t, "the commands of one that a call wakes", len(Must(client.Commands(t.Context(), idle))(t)), 1)
	outputOf(t, yurt("update", streaming, "--auto-wake=false"))
	_, err := client.Run(t.Context(), streaming, api.RunCommand{Cmd: "true"})
	wantProblem(t, err, api.CodeSandboxSuspended, "wake it")
}

func TestATimeToLiveCanEndInASuspend(t *testing.T) {
	t.Parallel()
	id := outputOf(t, yurt("create", "--ttl", "3s", "--on-expiry", "suspend"))
	deleteLater(t, id)
	sh(t, id, "echo kept >/dev/shm/note")
	for range 2 {
		Contains(t, "the reason", awaitState(t, id, api.StateSuspended).Reason, "time to live")
		Equal(t, "its memory", sh(t, id, "cat /dev/shm/note"), "kept")
	}
}
