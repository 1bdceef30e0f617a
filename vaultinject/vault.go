package vaultinject

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/api"
)

const callTimeout = 5 * time.Second

type object = map[string]any

var errEmptyReply = errors.New("Vault's reply lacks what was asked for")

// anonymous returns a client with no token that tries each call once: repeating the
// read of a dynamic secret would leave a lease that nobody knows of.
func anonymous(client *vault.Client) *vault.Client {
	clone, err := client.CloneWithHeaders()
	if err != nil {
		// Cloning reads the VAULT_* variables again, and fails if one is malformed.
		return withToken(client, "")
	}
	clone.SetMaxRetries(0)
	clone.ClearToken()
	return clone
}

// withToken returns a light copy of client that shares its connections and namespace.
func withToken(client *vault.Client, token string) *vault.Client {
	client = client.WithNamespace(client.Namespace())
	client.SetToken(token)
	return client
}

// statusOf is 0 unless Vault answered with an error.
func statusOf(err error) int {
	if reply, ok := errors.AsType[*vault.ResponseError](err); ok {
		return reply.StatusCode
	}
	return 0
}

func denied(err error) bool { return statusOf(err) == http.StatusForbidden }

// unavailable gives callers wording that is safe to show, and keeps the cause for logs.
func unavailable(doing string, cause error) error {
	reason := "Vault is sealed or cannot be reached; try again shortly"
	if status := statusOf(cause); status/100 == 4 && status != http.StatusTooManyRequests {
		reason = "Vault refused the call; an operator should check Yurt's token and mounts"
	}
	return fmt.Errorf("%w: %w", api.Problemf(api.CodeUnavailable, "cannot %s: %s", doing, reason), cause)
}

func decode(from, into any) error {
	text, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

// record is a KV version 2 document. Data is nil if there is none.
type record[T any] struct {
	Data     *T `json:"data"`
	Metadata struct {
		Version int       `json:"version"`
		Written time.Time `json:"created_time"`
	} `json:"metadata"`
}

// errMalformed has no cause, since a decoder's error may quote the document.
var errMalformed = errors.New("the document in Vault is not in Yurt's format")

func readRecord[T any](ctx context.Context, client *vault.Client, path string) (r record[T], err error) {
	reply, err := client.Logical().ReadWithContext(ctx, path)
	if err == nil && reply != nil && decode(reply.Data, &r) != nil {
		err = errMalformed
	}
	return r, err
}

// swapRecord writes data unless somebody has written since version was read.
func swapRecord(ctx context.Context, client *vault.Client, path string, version int, data any) (swapped bool, err error) {
	_, err = client.Logical().WriteWithContext(ctx, path, object{"data": data, "options": object{"cas": version}})
	if statusOf(err) == http.StatusBadRequest && strings.Contains(err.Error(), "check-and-set") {
		return false, nil
	}
	return err == nil, err
}
