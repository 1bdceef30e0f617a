package controlplane

import (
	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// EndedWithSandbox reports whether err refuses a token only because its sandbox has been deleted.
func EndedWithSandbox(err error) bool { return keyEndedAs(err, "has ended with its sandbox") }

// UnknownKey reports whether err refuses a key or a token of which there is no record.
func UnknownKey(err error) bool { return keyEndedAs(err, "is unknown") }

func keyEndedAs(err error, why string) bool {
	return api.CodeOf(err) == api.CodeUnauthorized && err.Error() == store.KeyEnded(why).Error()
}
