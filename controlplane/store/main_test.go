package store

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// startPostgres returns the URL of a new server, and a way to stop it.
func startPostgres(t *testing.T) (url string, stop func()) {
	t.Helper()
	const nobody = 65534
	dir := Must(os.MkdirTemp("", "pg"))(t)
	t.Cleanup(func() { Check(t, os.RemoveAll(dir)) })
	command := func(program string, args ...string) *exec.Cmd {
		c := exec.Command(Must(setup.Find(program))(t), append(args, "-D", filepath.Join(dir, "data"))...)
		c.Dir, c.Env = dir, []string{"LC_ALL=C"}
		if os.Geteuid() == 0 {
			Check(t, os.Chown(dir, nobody, nobody))
			c.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		return c
	}
	if output, err := command("initdb", "-U", "postgres", "-E", "UTF8", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	server := command("postgres", "-k", dir, "-c", "listen_addresses=", "-F")
	Check(t, server.Start())
	stop = func() {
		_ = server.Process.Signal(syscall.SIGINT)
		_ = server.Wait()
	}
	t.Cleanup(stop)
	url = fmt.Sprintf("postgres://postgres@/postgres?host=%s&port=5432", dir)
	Eventually(t, func() error {
		conn, err := pgx.Connect(t.Context(), url)
		if err == nil {
			err = conn.Close(context.Background())
		}
		return err
	})
	return url, stop
}

func openStore(t *testing.T, url string) *Store {
	t.Helper()
	s := Must(Open(t.Context(), url))(t)
	t.Cleanup(s.Close)
	return s
}
