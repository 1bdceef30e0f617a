package controlplane

import (
	"testing"

	"github.com/google/uuid"

	"github.com/yurt-sandbox/yurt/controlplane/store"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestABuildsIDIsAlsoAUUID(t *testing.T) {
	for _, id := range []string{"baaaaaaaaaaaaaaaaaaaa", "b77777777777777777777", store.NewID("b")} {
		spelled := Must(uuid.Parse(BuildUUID(id)))(t)
		Equal(t, "its version", spelled.Version(), 8)
		Equal(t, "its variant", spelled.Variant(), uuid.RFC4122)
		Equal(t, "the id of "+spelled.String(), BuildID(spelled.String()), id)
	}
	for _, other := range []string{"", "prod", uuid.NewString()} {
		Equal(t, "what is not a build's", BuildID(other), other)
	}
}
