package e2e_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// database connects as the control plane does, for what no API shows or causes.
func database(t testing.TB) (conn *pgx.Conn) {
	t.Helper()
	Eventually(t, func() (err error) {
		conn, err = pgx.Connect(context.Background(), Must(local.DatabaseURL())(t))
		return err
	})
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func latestSnapshot(t testing.TB, sandbox string) (id string) {
	t.Helper()
	Check(t, database(t).QueryRow(t.Context(), `SELECT snapshot_id FROM sandboxes WHERE id = $1`, sandbox).Scan(&id))
	return id
}
