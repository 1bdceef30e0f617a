package host

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/yurt-sandbox/yurt/host/archive/bucket"
)

// Storage says where snapshots are kept.
type Storage struct {
	// Location is a directory of this host's own, or s3://bucket/prefix.
	Location string `json:"location,omitempty"`
	// The rest are for S3.
	Endpoint  string `json:"endpoint,omitempty"`
	Region    string `json:"region,omitempty"`
	AccessKey string `json:"access_key,omitempty"`
	SecretKey string `json:"secret_key,omitempty"`
	// InstanceRole takes the place of the keys.
	InstanceRole bool `json:"-"`
}

// Format keeps the keys out of logs.
func (s Storage) Format(f fmt.State, _ rune) { fmt.Fprint(f, s.Location) }

// Shared reports whether other hosts can read it.
func (s Storage) Shared() bool { return strings.HasPrefix(s.Location, "s3://") }

// Open checks the settings, and contacts nothing.
func (s Storage) Open() (bucket.Bucket, error) {
	switch {
	case s.Shared() && s.Endpoint == "":
		return nil, errors.New("an s3:// store needs --s3-endpoint")
	case s.Shared():
		name, prefix, _ := strings.Cut(strings.TrimPrefix(s.Location, "s3://"), "/")
		return bucket.OpenS3(bucket.S3Config{
			Endpoint: s.Endpoint, Region: s.Region, Bucket: name, Prefix: prefix,
			AccessKey: s.AccessKey, SecretKey: s.SecretKey, InstanceRole: s.InstanceRole,
		})
	case s.InstanceRole:
		return nil, errors.New("--s3-instance-role needs an s3:// store")
	case !filepath.IsAbs(s.Location):
		return nil, fmt.Errorf("the store %q must be an absolute path, or s3://bucket/prefix", s.Location)
	default:
		return bucket.OpenDir(s.Location)
	}
}
