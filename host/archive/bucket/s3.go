package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// transferLimit ends a transfer that has stalled, retries included.
const transferLimit = 5 * time.Minute

// S3Config names a bucket that exists.
type S3Config struct {
	Endpoint string // http:// or https://, a host, and perhaps a port
	Region   string // asked of the endpoint when empty
	Bucket   string
	Prefix   string // a folder to keep to, if any
	// Without these, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN
	// are read. No file is ever consulted.
	AccessKey, SecretKey string
	// InstanceRole takes keys from EC2's metadata service instead, and renews them.
	// Without it, that service is never consulted.
	InstanceRole bool
}

// Format keeps the credentials out of logs.
func (c S3Config) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "s3://%s/%s", c.Bucket, c.Prefix) }

func (c S3Config) keys() (*credentials.Credentials, error) {
	if c.InstanceRole {
		return credentials.New(&credentials.IAM{
			Endpoint: strings.TrimSuffix(os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), "/"),
			// The default transport would send this through HTTP_PROXY.
			Client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 10 * time.Second},
		}), nil
	}
	access, secret, token := c.AccessKey, c.SecretKey, ""
	if access == "" && secret == "" {
		access, secret, token = os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"), os.Getenv("AWS_SESSION_TOKEN")
	}
	if access == "" || secret == "" {
		return nil, errors.New("S3 needs an access key and a secret key: configure both, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	return credentials.NewStaticV4(access, secret, token), nil
}

// S3 is a Bucket in an S3-compatible store.
type S3 struct {
	client         *minio.Client
	bucket, prefix string
	limit          time.Duration
}

// OpenS3 checks the configuration, without contacting the store.
func OpenS3(config S3Config) (*S3, error) {
	endpoint, err := url.Parse(config.Endpoint)
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" ||
		endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("the S3 endpoint must be of the form https://host[:port]")
	}
	if config.Bucket == "" {
		return nil, errors.New("the S3 bucket has no name")
	}
	keys, err := config.keys()
	if err != nil {
		return nil, err
	}
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds:  keys,
		Secure: endpoint.Scheme == "https",
		Region: config.Region,
	})
	if err != nil {
		return nil, fmt.Errorf("open %v: %w", config, err)
	}
	prefix := strings.Trim(config.Prefix, "/")
	if prefix != "" {
		prefix += "/"
	}
	return &S3{client: client, bucket: config.Bucket, prefix: prefix, limit: transferLimit}, nil
}

// Put implements Bucket.
func (s *S3) Put(ctx context.Context, name string, data []byte) error {
	if err := admit(ctx, name); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.limit)
	defer cancel()
	// An abandoned multipart upload would take space that no listing shows.
	options := minio.PutObjectOptions{DisableMultipart: true, SendContentMd5: true}
	_, err := s.client.PutObject(ctx, s.bucket, s.prefix+name, bytes.NewReader(data), int64(len(data)), options)
	return explain("put", name, err)
}

// Get implements Bucket.
func (s *S3) Get(ctx context.Context, name string, limit int) ([]byte, error) {
	if err := admit(ctx, name); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.limit)
	defer cancel()
	body, _, _, err := minio.Core{Client: s.client}.GetObject(ctx, s.bucket, s.prefix+name, minio.GetObjectOptions{})
	if err != nil {
		return nil, explain("get", name, err)
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, int64(limit)))
	return data, explain("get", name, err)
}

// List implements Bucket.
func (s *S3) List(ctx context.Context, folder string, visit func(string) error) error {
	if err := admit(ctx, folder); err != nil {
		return err
	}
	// A listing may take any time, so the limit is on each wait for the store.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stalled := time.AfterFunc(s.limit, func() { cancel(context.DeadlineExceeded) })
	defer stalled.Stop()
	options := minio.ListObjectsOptions{Prefix: s.prefix + folder + "/", Recursive: true}
	for object := range s.client.ListObjectsIter(ctx, s.bucket, options) {
		if object.Err != nil {
			return explain("list", folder, object.Err)
		}
		if strings.HasSuffix(object.Key, "/") { // some stores list folders
			continue
		}
		stalled.Stop()
		if err := visit(strings.TrimPrefix(object.Key, s.prefix)); err != nil {
			return err
		}
		stalled.Reset(s.limit)
	}
	// A cancelled listing just ends, and must not pass for a whole one.
	return explain("list", folder, context.Cause(ctx))
}

// Delete implements Bucket.
func (s *S3) Delete(ctx context.Context, name string) error {
	if err := admit(ctx, name); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.limit)
	defer cancel()
	err := explain("delete", name, s.client.RemoveObject(ctx, s.bucket, s.prefix+name, minio.RemoveObjectOptions{}))
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

func explain(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	if response := minio.ToErrorResponse(err); response.Code == minio.NoSuchKey {
		err = ErrNotFound
		// The client makes that code up for any 404, such as a proxy's whose store is down.
		if response.XMLName.Local == "" {
			err = errors.New("the endpoint answered 404, but not as an S3 store does")
		}
	}
	return fmt.Errorf("%s %s: %w", verb, name, err)
}
