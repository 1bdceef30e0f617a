// Package template is a host's store of root disks.
package template

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
)

const formatVersion = 1

// Store is a directory with one folder for each template.
type Store string

// Template is a root disk, which is never written.
type Template struct {
	Name, Digest, Disk string
	// WarmURL, if set, is in the guest. It is sent a POST, and must answer, before a base snapshot is taken.
	WarmURL string
}

type manifest struct {
	Version int    `json:"version"`
	Digest  string `json:"digest"`
	WarmURL string `json:"warm_url,omitempty"`
}

func (s Store) manifestPath(name string) string {
	return filepath.Join(string(s), name, "template.json")
}

// The digest is in the file's name so that a manifest never meets another's disk.
func (s Store) diskPath(name, digest string) string {
	return filepath.Join(string(s), name, digest+".ext4")
}

// Names lists the templates in order.
func (s Store) Names() []string {
	entries, _ := os.ReadDir(string(s))
	names := []string{}
	for _, entry := range entries {
		if _, err := os.Stat(s.manifestPath(entry.Name())); err == nil {
			names = append(names, entry.Name())
		}
	}
	return names
}

// Get finds a template.
func (s Store) Get(name string) (Template, error) {
	var m manifest
	err := fs.ErrNotExist
	if task.ValidName(name) {
		err = atomicfile.ReadJSON(s.manifestPath(name), &m)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Template{}, api.Problemf(api.CodeTemplateNotFound, "there is no template %q; this host has: %s", name, strings.Join(s.Names(), ", "))
	case err != nil:
		return Template{}, err
	case m.Version != formatVersion:
		return Template{}, fmt.Errorf("template %q has format %d, and this driver reads %d", name, m.Version, formatVersion)
	}
	return Template{Name: name, Digest: m.Digest, Disk: s.diskPath(name, m.Digest), WarmURL: m.WarmURL}, nil
}

// Put makes the disk that fill writes the template's, unless it has that digest.
func (s Store) Put(template Template, fill func(*os.File) error) error {
	name, digest := template.Name, template.Digest
	old, err := s.Get(name)
	if err == nil && old.Digest == digest {
		return nil
	}
	if err := os.MkdirAll(filepath.Join(string(s), name), 0o700); err != nil {
		return err
	}
	if err := atomicfile.Fill(s.diskPath(name, digest), atomicfile.Options{Mode: 0o400}, fill); err != nil {
		return err
	}
	err = atomicfile.WriteJSON(s.manifestPath(name), manifest{formatVersion, digest, template.WarmURL}, atomicfile.Options{Mode: 0o600})
	if err == nil && old.Disk != "" {
		err = os.Remove(old.Disk)
	}
	return err
}
