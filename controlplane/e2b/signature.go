package e2b

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding"
	"encoding/base64"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/e2b/envd"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
)

var errBadSignature = api.Problemf(api.CodeUnauthorized, "the signature is not that of any sandbox for this path, user and operation")

// redeemSignature gives a request for a signed URL the token that signed it.
func (s *server) redeemSignature(r *http.Request) error {
	operation := map[string]string{http.MethodGet: "read", http.MethodHead: "read", http.MethodPost: "write"}[r.Method]
	if r.URL.Path != "/files" || operation == "" || r.Header.Get(envd.TokenHeader) != "" || !r.URL.Query().Has("signature") {
		return nil
	}
	if err := edge.CheckQuery(r); err != nil {
		return err
	}
	signed, err := parseSignature(r.URL.Query(), operation, time.Now())
	if err != nil {
		return err
	}
	token, err := s.service.FindSigner(r.Context(), signed)
	if err == nil && token == "" {
		return errBadSignature
	}
	r.Header.Set(envd.TokenHeader, token)
	// It is not signed, and would name the user.
	r.Header.Del("Authorization")
	return err
}

// parseSignature returns the test of whether a token made it.
func parseSignature(query url.Values, operation string, now time.Time) (func(token string) bool, error) {
	for name, values := range query {
		if len(values) > 1 {
			return nil, invalid("the query has %.64q twice", name)
		}
	}
	suffix := ""
	if query.Has("signature_expiration") {
		expiry, err := strconv.ParseInt(query.Get("signature_expiration"), 10, 64)
		if err != nil {
			return nil, invalid("signature_expiration must be a number of seconds since 1970")
		} else if expiry < now.Unix() {
			return nil, api.Problemf(api.CodeUnauthorized, "signature is already expired")
		}
		suffix = ":" + strconv.FormatInt(expiry, 10)
	}
	encoded, versioned := strings.CutPrefix(query.Get("signature"), "v1_")
	want, err := base64.RawStdEncoding.DecodeString(encoded)
	// With a colon in the user, the text of a read could be taken for that of a write.
	if err != nil || !versioned || len(want) != sha256.Size || strings.Contains(query.Get("username"), ":") {
		return nil, errBadSignature
	}

	// What comes before the token is hashed once, so a long path makes a search no longer.
	hash := sha256.New()
	hash.Write([]byte(query.Get("path") + ":" + operation + ":" + query.Get("username") + ":"))
	start, err := hash.(encoding.BinaryMarshaler).MarshalBinary()
	var buffer []byte
	return func(token string) bool {
		_ = hash.(encoding.BinaryUnmarshaler).UnmarshalBinary(start)
		buffer = append(append(buffer[:0], token...), suffix...)
		hash.Write(buffer)
		return subtle.ConstantTimeCompare(hash.Sum(buffer[:0]), want) == 1
	}, err
}

func (s *server) refuseSignature(w http.ResponseWriter, r *http.Request, err error) {
	problem := edge.Problem(r.Context(), w.Header(), s.log, err)
	w.Header().Set("Access-Control-Allow-Origin", "*")
	edge.WriteJSON(w, problem.Status, "application/json", failure{Code: problem.Status, Message: problem.Detail})
}
