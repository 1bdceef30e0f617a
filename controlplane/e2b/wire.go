package e2b

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
)

const (
	maxBodyBytes = 8 << 20
	maxPageSize  = 1000
)

// read decodes the body, which may be empty. An option that into lacks is refused by name.
func (c call) read(into any) error {
	body, err := edge.WholeBody(c.w, c.Request, maxBodyBytes)
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return err
	}
	if !json.Valid(body) {
		return invalid("the body is not JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(into)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		// Its Value may quote a secret.
		return invalid("%.200s has the wrong type, or is out of range", cmp.Or(mistyped.Field, "the body"))
	} else if err != nil {
		if name, unknown := strings.CutPrefix(err.Error(), "json: unknown field "); unknown {
			return unsupported("the option "+name, "")
		}
		return invalid("the body is malformed: %.200s", err)
	}
	return nil
}

// answer sends value unless there is an error to return.
func (c call) answer(status int, value any, err error) error {
	if err == nil {
		edge.WriteJSON(c.w, status, "application/json", value)
	}
	return err
}

// done answers 204 unless there is an error to return.
func (c call) done(err error) error {
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// paging reads the parameters nextToken and limit.
func (c call) paging() (cursor string, limit int, err error) {
	query := c.URL.Query()
	if limit = 100; query.Has("limit") {
		if limit, err = strconv.Atoi(query.Get("limit")); err != nil || limit < 1 || limit > maxPageSize {
			return "", 0, invalid("limit must be from 1 to %d", maxPageSize)
		}
	}
	return query.Get("nextToken"), limit, nil
}

// answerPage sends a page's items, and its cursor in a header.
func answerPage[From, To any](c call, page api.Page[From], err error, describe func(From) To) error {
	items := make([]To, len(page.Items))
	for i, item := range page.Items {
		items[i] = describe(item)
	}
	if err == nil && page.NextCursor != nil {
		c.w.Header().Set("X-Next-Token", *page.NextCursor)
	}
	return c.answer(http.StatusOK, items, err)
}

func invalid(format string, args ...any) error {
	return api.Problemf(api.CodeInvalidRequest, format, args...)
}

// unsupported refuses an option by name. instead may be empty.
func unsupported(option, instead string) error {
	if instead != "" {
		instead = "; " + instead
	}
	return invalid("Yurt does not support %.200s%s", option, instead)
}

type failure struct {
	Code      int      `json:"code"`
	Message   string   `json:"message"`
	ErrorCode api.Code `json:"error_code,omitempty"`
}

func (s *server) refuse(w http.ResponseWriter, r *http.Request, err error) {
	problem := edge.Problem(r.Context(), w.Header(), s.log, err)
	status := problem.Status
	if status == http.StatusBadGateway {
		// The SDKs take a 502 for a sandbox that is gone, or repeat the call.
		status = http.StatusInternalServerError
	}
	if !problem.Retryable {
		w.Header().Set("Should-Retry", "false")
	}
	edge.WriteJSON(w, status, "application/json", failure{status, problem.Detail, problem.Code})
}
