package store

import (
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/testserver"
)

// startPostgres returns the URL of a new server, and a way to stop it.
func startPostgres(t *testing.T) (url string, stop func()) {
	t.Helper()
	server := testserver.Postgres(t, "-F")
	return server.URL, server.Stop
}

func openStore(t *testing.T, url string) *Store {
	t.Helper()
	s := Must(Open(t.Context(), url))(t)
	t.Cleanup(s.Close)
	return s
}
