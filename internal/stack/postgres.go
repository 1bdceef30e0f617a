package stack

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/setup"
	"github.com/yurt-sandbox/yurt/internal/supervisor"
)

// PostgreSQL, alone of the services, refuses a uid that has no account.
const postgresAccount = "yurt-postgres"

func (s *Stack) databaseURL(role, password string) string {
	return fmt.Sprintf("postgres://%s:%s@/%s?host=%s&port=5432&sslmode=disable", role, password, role, s.shared("run", Postgres))
}

// DatabaseURL needs root.
func (s *Stack) DatabaseURL() (string, error) {
	secrets, err := s.openSecrets()
	if err != nil {
		return "", err
	}
	return s.databaseURL("yurt", secrets.get(databasePassword)), nil
}

func (l *launch) startPostgres(ctx context.Context) error {
	program, err := setup.Find("postgres")
	if err != nil {
		return err
	}
	uid, gid, err := ensureAccount(ctx, postgresAccount)
	if err != nil {
		return err
	}
	home, err := l.privateDir(uid, "data", Postgres)
	if err != nil {
		return err
	}
	socketDir, err := l.privateDir(uid, "run", Postgres)
	if err != nil {
		return err
	}
	if err := os.Chmod(socketDir, 0o755); err != nil {
		return err
	}
	service := supervisor.Service{Name: Postgres, UID: uid, GID: gid, Env: []string{systemPath, "LC_ALL=C"}, Argv: []string{
		program, "-D", filepath.Join(home, "cluster"), "-k", socketDir, "-c", "listen_addresses=",
	}}
	if _, err := os.Stat(service.Argv[2]); errors.Is(err, fs.ErrNotExist) {
		if err := l.initDatabase(ctx, service, home); err != nil {
			return err
		}
	}
	if err := l.run(ctx, service, l.createDatabase); err != nil {
		return err
	}
	l.report("PostgreSQL is up")
	return l.secrets.ensure(apiKey, func() (string, error) {
		records, err := store.Open(ctx, l.databaseURL("yurt", l.secrets.get(databasePassword)))
		if err != nil {
			return "", err
		}
		defer records.Close()
		_, key, err := records.CreateKey(ctx, store.NewKey{Organisation: "default", Project: "default", Name: "yurt up", Role: api.RoleOperator, Actor: "operator:yurt up"})
		return key, err
	})
}

func ensureAccount(ctx context.Context, name string) (uid, gid int, err error) {
	account, err := user.Lookup(name)
	if err != nil {
		var useradd string
		if useradd, err = setup.Find("useradd"); err != nil {
			return 0, 0, err
		}
		output, addErr := exec.CommandContext(ctx, useradd, "--system", "--user-group", "--no-create-home",
			"--home-dir", "/nonexistent", "--shell", "/usr/sbin/nologin", name).CombinedOutput()
		// Another stack may have added it meanwhile.
		if account, err = user.Lookup(name); err != nil {
			return 0, 0, fmt.Errorf("add the account %s: %w: %s", name, errors.Join(addErr, err), output)
		}
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	return uid, gid, errors.Join(uidErr, gidErr)
}

// initDatabase works beside the final directory, so that a cut-short run leaves none.
func (l *launch) initDatabase(ctx context.Context, service supervisor.Service, home string) error {
	initdb, err := setup.Find("initdb")
	if err != nil {
		return err
	}
	fresh, passwordFile := filepath.Join(home, "new"), filepath.Join(home, "password")
	if err := os.RemoveAll(fresh); err != nil {
		return err
	}
	if err := atomicfile.Write(passwordFile, []byte(l.secrets.get(databaseAdmin)), atomicfile.Options{Mode: 0o600, Owner: service.UID}); err != nil {
		return err
	}
	defer os.Remove(passwordFile)
	command := exec.CommandContext(ctx, initdb, "--pgdata", fresh, "--username", "postgres", "--pwfile", passwordFile,
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C")
	command.Dir, command.Env = "/", service.Env
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(service.UID), Gid: uint32(service.GID)}}
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w: %s", err, output)
	}
	return os.Rename(fresh, filepath.Join(home, "cluster"))
}

// createDatabase gives the control plane a role that is no superuser.
func (l *launch) createDatabase(ctx context.Context) error {
	conn, err := pgx.Connect(ctx, l.databaseURL("postgres", l.secrets.get(databaseAdmin)))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, step := range []struct{ exists, create string }{
		// The password is generated, and has only letters and digits.
		{`SELECT FROM pg_roles WHERE rolname = 'yurt'`, `CREATE ROLE yurt LOGIN PASSWORD '` + l.secrets.get(databasePassword) + `'`},
		{`SELECT FROM pg_database WHERE datname = 'yurt'`, `CREATE DATABASE yurt OWNER yurt`},
	} {
		found, err := conn.Exec(ctx, step.exists)
		if err == nil && found.RowsAffected() == 0 {
			_, err = conn.Exec(ctx, step.create)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
