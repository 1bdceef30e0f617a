package bucket

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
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

// metadataService speaks IMDSv2 only. Its first keys have already expired.
func metadataService(t *testing.T) (issued *atomic.Int32) {
	const roles = "/latest/meta-data/iam/security-credentials/"
	issued = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPut && r.URL.Path == "/latest/api/token":
			fmt.Fprint(w, "session")
		case r.Header.Get("X-aws-ec2-metadata-token") != "session":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == roles:
			fmt.Fprint(w, "host")
		case r.URL.Path == roles+"host":
			n := issued.Add(1)
			fmt.Fprintf(w, `{"Code": "Success", "AccessKeyId": "key%d", "SecretAccessKey": "s", "Token": "token%[1]d", "Expiration": %q}`,
				n, time.Now().Add(time.Duration(2*n-3)*time.Hour).Format(time.RFC3339))
		}
	}))
	t.Cleanup(server.Close)
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", server.URL)
	// Some of these would send the client elsewhere.
	for _, name := range []string{"ACCESS_KEY_ID", "WEB_IDENTITY_TOKEN_FILE", "CONTAINER_CREDENTIALS_RELATIVE_URI", "CONTAINER_CREDENTIALS_FULL_URI"} {
		t.Setenv("AWS_"+name, "")
	}
	return issued
}

func TestAnInstanceRoleIsUsedOnlyWhenAskedForAndIsRenewed(t *testing.T) {
	issued, headers := metadataService(t), make(chan http.Header, 1)
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		headers <- r.Header
		w.WriteHeader(http.StatusNoContent)
	}))
	defer store.Close()
	config := S3Config{Endpoint: store.URL, Region: "us-east-1", Bucket: "snapshots"}
	_, err := OpenS3(config)
	Contains(t, "the error with no keys", fmt.Sprint(err), "needs an access key")

	config.InstanceRole = true
	s := Must(OpenS3(config))(t)
	Equal(t, "the keys issued before the first call", issued.Load(), 0)
	for _, n := range []string{"1", "2", "2"} {
		Check(t, s.Delete(t.Context(), "a/b"))
		header := <-headers
		Contains(t, "the signature", header.Get("Authorization"), "Credential=key"+n+"/")
		Equal(t, "the session's token", header.Get("X-Amz-Security-Token"), "token"+n)
	}
}
