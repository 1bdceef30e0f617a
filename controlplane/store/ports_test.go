package store

import (
	"sync"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestPorts(t *testing.T) {
	t.Parallel()
	url, _ := startPostgres(t)
	s, ctx := openStore(t, url), t.Context()
	_, key, err := s.CreateKey(ctx, NewKey{Organisation: "org", Project: "project", Name: "key"})
	Check(t, err)
	change := Change{Tenant: Must(s.Authenticate(ctx, key))(t).Tenant}
	insert := func() string {
		return Must(s.InsertSandbox(ctx, Sandbox{ID: NewID("s"), Project: change.Project}, Attempt{}, nil))(t).ID
	}

	t.Run("no port outlasts a delete that it races", func(t *testing.T) {
		for range 50 {
			id := insert()
			var racers sync.WaitGroup
			racers.Go(func() { _, _ = s.PutPort(ctx, PortRef{id, 80}, api.ExposePort{Public: true}, change) })
			racers.Go(func() { _, _ = s.MarkDeleting(ctx, id, "why") })
			racers.Wait()
			Equal(t, "the ports", len(Must(s.Ports(ctx, id))(t)), 0)
		}
	})

	t.Run("limits hold, and expired tokens make room", func(t *testing.T) {
		id := insert()
		var racers sync.WaitGroup
		for number := range maxPorts + 8 {
			racers.Go(func() { _, _ = s.PutPort(ctx, PortRef{id, number}, api.ExposePort{}, change) })
		}
		racers.Wait()
		ports := Must(s.Ports(ctx, id))(t)
		Equal(t, "the ports", len(ports), maxPorts)
		ref := ports[0].PortRef
		Equal(t, "a change at the limit", Must(s.PutPort(ctx, ref, api.ExposePort{Public: true}, change))(t).Settings.Public, true)

		mint := func() api.Code {
			_, _, err := s.CreatePortToken(ctx, ref, NewID("p"), time.Hour, Attempt{}, change)
			if err != nil && api.CodeOf(err) == "" {
				t.Fatal(err)
			}
			return api.CodeOf(err)
		}
		Check(t, s.exec(ctx, `INSERT INTO port_tokens SELECT int4send(n), n, $1, $2, '', now(), now() + '1h' FROM generate_series(2, $3) n`, id, ref.Number, maxPortTokens))
		Equal(t, "the last token's error", mint(), "")
		Equal(t, "the next one's", mint(), api.CodeTooLarge)
		Check(t, s.exec(ctx, `UPDATE port_tokens SET expires_at = now()`))
		Equal(t, "the error once they have expired", mint(), "")
		Equal(t, "the rows kept", len(Must(all[struct{ ID string }](ctx, s.db, `SELECT id FROM port_tokens`))(t)), 1)
	})

	t.Run("a late repeat of a removal spares the port's successor", func(t *testing.T) {
		ref, attempt := PortRef{insert(), 80}, Attempt{Project: change.Project, Key: "remove", RequestHash: []byte("it")}
		for range 2 {
			Must(s.PutPort(ctx, ref, api.ExposePort{}, change))(t)
			Check(t, s.RemovePort(ctx, ref, attempt, change))
		}
		Must(s.Port(ctx, ref))(t)
	})
}
