package e2b

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

func (s *server) routeSecrets() {
	s.route("POST /secrets", "setCredential", s.createSecret)
	s.route("GET /secrets", "listCredentials", s.listSecrets, "nextToken", "limit")
	s.route("GET /secrets/{secret}", "getCredential", s.getSecret, "includePlaceholder")
	s.route("POST /secrets/{secret}", "setCredential", s.updateSecret)
	s.route("DELETE /secrets/{secret}", "deleteCredential", func(ctx context.Context, c call) error {
		return c.done(s.service.DeleteSecret(ctx, c.caller, c.PathValue("secret")))
	})
}

type secretUpdate struct {
	Value    string            `json:"value"`
	Metadata map[string]string `json:"metadata"`
}

type secretView struct {
	SecretID       string            `json:"secretID"`
	Name           string            `json:"name"`
	CurrentVersion int64             `json:"currentVersion"`
	Metadata       map[string]string `json:"metadata"`
	CreatedAt      time.Time         `json:"createdAt"`
	UpdatedAt      time.Time         `json:"updatedAt"`
	// Randomized is always false, which tells the SDKs that the name will do as a placeholder.
	Randomized  bool   `json:"randomizedPlaceholder"`
	Placeholder string `json:"placeholder,omitempty"`
}

func describeSecret(secret controlplane.Secret) secretView {
	return secretView{
		SecretID: secret.ID, Name: secret.Name, CurrentVersion: secret.Version, Metadata: secret.Metadata,
		CreatedAt: secret.CreatedAt.UTC(), UpdatedAt: secret.UpdatedAt.UTC(), Placeholder: vaultinject.SecretPlaceholder(secret.Name),
	}
}

func (s *server) createSecret(ctx context.Context, c call) error {
	var in struct {
		secretUpdate
		Name       string `json:"name"`
		Randomized bool   `json:"randomizedPlaceholder"`
	}
	if err := c.read(&in); err != nil {
		return err
	} else if in.Randomized {
		return unsupported("randomizedPlaceholder", "a rule can refer to the secret by its name")
	}
	secret, err := s.service.CreateSecret(ctx, c.caller, in.Name, vaultinject.NewSecret(in.Value), in.Metadata)
	return c.answer(http.StatusCreated, describeSecret(secret), err)
}

func (s *server) updateSecret(ctx context.Context, c call) error {
	var in secretUpdate
	if err := c.read(&in); err != nil {
		return err
	}
	secret, err := s.service.UpdateSecret(ctx, c.caller, c.PathValue("secret"), vaultinject.NewSecret(in.Value), in.Metadata)
	return c.answer(http.StatusOK, describeSecret(secret), err)
}

func (s *server) getSecret(ctx context.Context, c call) error {
	secret, err := s.service.Secret(ctx, c.caller, c.PathValue("secret"))
	view := describeSecret(secret)
	if query := c.URL.Query(); query.Has("includePlaceholder") {
		if include, err := strconv.ParseBool(query.Get("includePlaceholder")); err != nil {
			return invalid("includePlaceholder must be true or false")
		} else if !include {
			view.Placeholder = ""
		}
	}
	return c.answer(http.StatusOK, view, err)
}

func (s *server) listSecrets(ctx context.Context, c call) error {
	cursor, limit, err := c.paging()
	if err != nil {
		return err
	}
	page, err := s.service.Secrets(ctx, c.caller, cursor, limit)
	return answerPage(c, page, err, describeSecret)
}
