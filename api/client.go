package api

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"
)

// defaultPatience covers a restart of any of Yurt's services.
const defaultPatience = 30 * time.Second

// Client calls a Yurt control plane. It retries a call that got no answer,
// CodeUnavailable or CodeRateLimited, under an idempotency key, so that nothing is done twice.
type Client struct {
	// URL is the control plane's address, without /api/v1.
	URL string
	// Key is a project's API key.
	Key string
	// HTTP defaults to http.DefaultClient. It must not have a timeout, since
	// commands can run for days; use contexts.
	HTTP *http.Client
	// Patience is how long to keep retrying. Zero is 30 s, and negative is never.
	Patience time.Duration
}

type request struct {
	method, path string
	header       http.Header
	body         []byte
	// stream, if set, gives each attempt its body and that body's size, or -1.
	stream func() (io.Reader, int64)
}

func newRequest(method, path string, body any) (*request, error) {
	r := &request{method: method, path: path, header: http.Header{}}
	if method == http.MethodPost || method == http.MethodDelete {
		r.header.Set("Idempotency-Key", rand.Text())
	}
	var err error
	switch body := body.(type) {
	case nil:
	case []byte:
		r.body = body
		r.header.Set("Content-Type", "application/octet-stream")
	default:
		r.body, err = json.Marshal(body)
		r.header.Set("Content-Type", "application/json")
	}
	return r, err
}

func call[Result any](ctx context.Context, c *Client, method, path string, body any) (result Result, err error) {
	r, err := newRequest(method, path, body)
	if err != nil {
		return result, err
	}
	return exchange[Result](ctx, c, r)
}

// withQuery leaves out the parameters that are empty.
func withQuery(path string, parameters map[string]string) string {
	query := url.Values{}
	for name, value := range parameters {
		if value != "" {
			query.Set(name, value)
		}
	}
	return path + "?" + query.Encode()
}

func cursorQuery(cursor string) string {
	if cursor == "" {
		return ""
	}
	return "?cursor=" + url.QueryEscape(cursor)
}

func (c *Client) remove(ctx context.Context, path string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, path, nil)
	return err
}

// wholeList is for a list that has no pages.
func wholeList[Item any](ctx context.Context, c *Client, path string) ([]Item, error) {
	page, err := call[Page[Item]](ctx, c, http.MethodGet, path, nil)
	return page.Items, err
}

func exchange[Result any](ctx context.Context, c *Client, r *request) (result Result, err error) {
	err = c.retry(ctx, func(progress func()) error {
		began := time.Now()
		response, err := c.send(ctx, r)
		if err != nil {
			// A long call that a restart cut off was going well until then.
			if cutOff := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET); cutOff && time.Since(began) > 10*time.Second {
				progress()
			}
			return err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode == http.StatusNoContent {
			return err
		}
		if err := json.Unmarshal(answer, &result); err != nil {
			return final{fmt.Errorf("%s did not answer as a Yurt control plane: %w", c.URL, err)}
		}
		return nil
	})
	return result, err
}

func (c *Client) send(ctx context.Context, r *request) (*http.Response, error) {
	outgoing, err := http.NewRequestWithContext(ctx, r.method, strings.TrimRight(c.URL, "/")+"/api/v1"+r.path, bytes.NewReader(r.body))
	if err != nil || outgoing.URL.Scheme != "http" && outgoing.URL.Scheme != "https" {
		return nil, final{fmt.Errorf("%q is not an http or https URL", c.URL)}
	}
	if r.stream != nil {
		body, size := r.stream()
		outgoing.Body, outgoing.GetBody, outgoing.ContentLength = io.NopCloser(body), nil, size
	}
	outgoing.Header = r.header.Clone()
	outgoing.Header.Set("Authorization", "Bearer "+strings.TrimSpace(c.Key))
	client := c.HTTP
	if client == nil {
		client = http.DefaultClient
	}
	response, err := client.Do(outgoing)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusBadRequest {
		defer response.Body.Close()
		return nil, ReadProblem(response)
	}
	return response, nil
}

// ReadProblem returns the Problem in a failed response, or one that stands for it.
func ReadProblem(response *http.Response) *Problem {
	var problem Problem
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&problem) == nil && problem.Code != "" {
		return &problem
	}
	code := CodeInternal
	if response.StatusCode >= http.StatusBadGateway {
		code = CodeUnavailable
	}
	standIn := Problemf(code, "the server answered %s", response.Status)
	standIn.Status, standIn.Title = response.StatusCode, http.StatusText(response.StatusCode)
	return standIn
}

// final wraps an error that a retry would not mend.
type final struct{ error }

// retry repeats attempt, which calls progress to earn its patience afresh.
func (c *Client) retry(ctx context.Context, attempt func(progress func()) error) error {
	patience := c.Patience
	if patience == 0 {
		patience = defaultPatience
	}
	var failingSince time.Time
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := attempt(func() { failingSince = time.Time{} })
		if stop, ok := errors.AsType[final](err); ok {
			return stop.error
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		code := CodeOf(err)
		if err == nil || code != "" && code != CodeUnavailable && code != CodeRateLimited || time.Since(failingSince) > patience {
			return err
		}
		select {
		case <-ctx.Done():
			return errors.Join(context.Cause(ctx), err)
		case <-time.After(pause):
		}
	}
}
