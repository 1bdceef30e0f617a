package controlplane

import (
	"context"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// AdmitByToken is Admit for a request whose token alone says which sandbox it is for.
// If the request names one too, that must be the same.
func (s *Service) AdmitByToken(ctx context.Context, token string, action Action, named string) (Admission, error) {
	admission, err := s.Admit(ctx, token, action, "")
	switch {
	case store.IsToken(token) && keyEndedAs(err, store.KeyUnknown):
		// A deleted sandbox's tokens are in time forgotten.
		return Admission{}, api.Problemf(api.CodeSandboxNotFound, "no sandbox has this token")
	case err != nil:
		return Admission{}, err
	case admission.Caller.Sandbox == "":
		err = api.Problemf(api.CodeUnauthorized, "this call takes the token that came with the sandbox, and not an API key")
	case named != "" && named != admission.Caller.Sandbox:
		err = api.Problemf(api.CodeUnauthorized, "this token is not for sandbox %.64q", named)
	default:
		return admission, nil
	}
	admission.Done()
	return Admission{}, err
}

// EndedWithSandbox reports whether err refuses a token only because its sandbox has been deleted.
func EndedWithSandbox(err error) bool { return keyEndedAs(err, store.KeyEndedWithSandbox) }

func keyEndedAs(err error, why string) bool {
	return api.CodeOf(err) == api.CodeUnauthorized && err.Error() == store.KeyEnded(why).Error()
}
