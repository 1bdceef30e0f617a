package controlplane

import (
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestStrangersLeaveRoomForTokens(t *testing.T) {
	s := &Service{}
	var leaves []func()
	admitted := func(sandbox string, token *time.Time) (count int) {
		visit := &Visit{service: s, TokenExpires: token, visitor: Visitor{Port: store.PortRef{Sandbox: sandbox}}}
		for ; ; count++ {
			leave, err := visit.Enter()
			if err != nil {
				Equal(t, "the refusal", api.CodeOf(err), api.CodeRateLimited)
				return count
			}
			leaves = append(leaves, leave)
		}
	}
	Equal(t, "the strangers", admitted("a", nil), 192)
	Equal(t, "those with a token, after them", admitted("a", new(time.Now())), 64)
	Equal(t, "another sandbox's strangers", admitted("b", nil), 192)
	for _, leave := range leaves {
		leave()
	}
	Equal(t, "the sandboxes that are still counted", len(s.crowd.visits), 0)
}
