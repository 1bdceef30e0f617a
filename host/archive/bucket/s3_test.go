package bucket

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func s3At(t *testing.T, handler http.HandlerFunc) *S3 {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return Must(OpenS3(S3Config{Endpoint: server.URL, Region: "us-east-1", Bucket: "snapshots", AccessKey: "a", SecretKey: "s"}))(t)
}

func TestAProxys404IsNotAnAbsentObject(t *testing.T) {
	s := s3At(t, http.NotFound)
	_, err := s.Get(t.Context(), "a/b", 1)
	for _, err := range []error{err, s.Delete(t.Context(), "a/b")} {
		if err == nil || errors.Is(err, ErrNotFound) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAStalledAnswerEnds(t *testing.T) {
	s := s3At(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = io.WriteString(w, "<")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	s.limit = 20 * time.Millisecond
	Equal(t, "failure of the listing", s.List(t.Context(), "a", nil) != nil, true)
	Equal(t, "failure of the deletion", s.Delete(t.Context(), "a/b") != nil, true)
}
