// Package vaulttest runs a real Vault on loopback, set up for Yurt.
package vaulttest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/internal/setup"
	"github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// Server is an unsealed Vault, held in memory, on which Setup has run.
type Server struct {
	URL    string
	Mounts vaultinject.Mounts
	// Operator has the root token. The others have only their service's policy.
	Operator, Control, Gateway *vault.Client

	unsealKey string
	// Stop kills the server, and may be called again.
	Stop func()
}

// Start returns a Server that ends with the test.
func Start(t testing.TB) *Server {
	t.Helper()
	s := testenv.Must(Launch())(t)
	t.Cleanup(s.Stop)
	return s
}

// Launch returns a Server for tests to share. The caller stops it.
func Launch() (*Server, error) {
	program, err := setup.Find("vault")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "vault")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	config := filepath.Join(dir, "vault.json")
	if err := os.WriteFile(config, fmt.Appendf(nil, `{
		"storage": {"inmem": {}}, "listener": {"tcp": {"address": %q, "tls_disable": true}},
		"disable_mlock": true, "disable_clustering": true, "log_level": "error"}`, address), 0o600); err != nil {
		return nil, err
	}
	command := exec.Command(program, "server", "-config", config)
	// Without a bus address, Vault's keyring library starts a D-Bus daemon and leaves it.
	command.Env = []string{"HOME=" + dir, "DBUS_SESSION_BUS_ADDRESS=disabled:"}
	command.Stderr = os.Stderr
	running, stop := Run(command)
	s := &Server{URL: "http://" + address, Mounts: vaultinject.DefaultMounts, Stop: stop}
	ctx, cancel := context.WithTimeout(running, testenv.Patience)
	defer cancel()
	if err := s.prepare(ctx); err != nil {
		err = errors.Join(err, context.Cause(ctx))
		stop()
		return nil, fmt.Errorf("start Vault: %w", err)
	}
	return s, nil
}

// FreeAddress returns a loopback address on which nothing was listening.
func FreeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// Run starts a server that cannot outlive the test program. running ends when it does.
func Run(command *exec.Cmd) (running context.Context, stop func()) {
	running, exited := context.WithCancelCause(context.Background())
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	started := make(chan error)
	go func() {
		// The signal is sent when the thread that started the child ends.
		runtime.LockOSThread()
		err := command.Start()
		started <- err
		if err == nil {
			err = command.Wait()
		}
		exited(errors.Join(fmt.Errorf("%s is not running", command.Path), err))
	}()
	if <-started != nil {
		return running, func() {}
	}
	return running, func() {
		_ = command.Process.Kill()
		<-running.Done()
	}
}

func (s *Server) prepare(ctx context.Context) (err error) {
	if s.Operator, err = s.client(""); err != nil {
		return err
	}
	for {
		if _, err := s.Operator.Sys().InitStatusWithContext(ctx); err == nil {
			break
		} else if ctx.Err() != nil {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
	keys, err := s.Operator.Sys().InitWithContext(ctx, &vault.InitRequest{SecretShares: 1, SecretThreshold: 1})
	if err != nil {
		return err
	}
	s.unsealKey = keys.KeysB64[0]
	s.Operator.SetToken(keys.RootToken)
	if _, err := s.Operator.Sys().UnsealWithContext(ctx, s.unsealKey); err != nil {
		return err
	}
	if err := vaultinject.Setup(ctx, s.Operator, s.Mounts); err != nil {
		return err
	}
	if s.Control, err = s.holderOf(ctx, s.Mounts.ControlPolicy()); err != nil {
		return err
	}
	s.Gateway, err = s.holderOf(ctx, s.Mounts.GatewayPolicy())
	return err
}

// client ignores the user's VAULT_* variables, which are for another Vault.
func (s *Server) client(token string) (*vault.Client, error) {
	transport := &http.Transport{IdleConnTimeout: time.Second}
	client, err := vault.NewClient(&vault.Config{Address: s.URL, HttpClient: &http.Client{Transport: transport}})
	if err != nil {
		return nil, err
	}
	client.ClearNamespace()
	client.SetToken(token)
	return client, nil
}

func (s *Server) holderOf(ctx context.Context, policy string) (*vault.Client, error) {
	reply, err := s.Operator.Auth().Token().CreateOrphanWithContext(ctx, &vault.TokenCreateRequest{Policies: []string{policy}, NoDefaultPolicy: true, Period: "24h"})
	if err != nil {
		return nil, err
	}
	return s.client(reply.Auth.ClientToken)
}

// HolderOf returns a client whose token has only that policy.
func (s *Server) HolderOf(t testing.TB, policy string) *vault.Client {
	t.Helper()
	return testenv.Must(s.holderOf(t.Context(), policy))(t)
}

// Seal makes Vault answer every call with 503.
func (s *Server) Seal(t testing.TB) {
	t.Helper()
	testenv.Check(t, s.Operator.Sys().Seal())
}

// Unseal undoes Seal.
func (s *Server) Unseal(t testing.TB) {
	t.Helper()
	testenv.Must(s.Operator.Sys().Unseal(s.unsealKey))(t)
}
