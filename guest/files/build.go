package files

import (
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/guest/layer"
	"github.com/yurt-sandbox/yurt/internal/tarball"
)

// beginLayer takes an image's layer, or what a COPY brings.
func (r request) beginLayer() *upload {
	options := layer.Options{Image: r.Verb == agent.FileLayer, Mode: r.Mode}
	if r.User != "" {
		options.Owner = &layer.Owner{UID: int(r.account.Uid), GID: int(r.account.Gid)}
		if strings.Trim(r.User, "0123456789") == "" {
			// As in Docker, a number alone is the group's too.
			options.Owner.GID = options.Owner.UID
		}
	}
	return streamTo(func(tar io.Reader) error { return layer.Apply(tar, r.path, options) })
}

// gather sends what a COPY from this guest names, as a FileCopy takes it.
func (r request) gather(send func(agent.Frame) error) error {
	matches, err := filepath.Glob(r.path)
	if err == nil && len(matches) == 0 && !strings.ContainsAny(r.path, "*?[") {
		_, err = os.Lstat(r.path)
	}
	if err == nil {
		err = announce(send, agent.Entry{Path: r.Path})
	}
	if err != nil {
		return err
	}
	return tarball.Gather(&frames{send: send}, matches, agent.WholeFileRecord)
}
