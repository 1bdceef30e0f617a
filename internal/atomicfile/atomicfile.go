// Package atomicfile replaces files so that a reader, or a crash, sees the old
// content or the new and never a part.
package atomicfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Options say how a file is written.
type Options struct {
	Mode os.FileMode
	// Owner is a uid and gid. Zero leaves the file to whoever writes it.
	Owner int
	// NoSync skips the wait for the disk. The write still survives a killed
	// process, but not a power cut.
	NoSync bool
}

// Fill replaces path with what fill writes.
func Fill(path string, options Options, fill func(*os.File) error) (err error) {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, file.Close()); err != nil {
			_ = os.Remove(file.Name())
			err = fmt.Errorf("write %s: %w", path, err)
		}
	}()
	if err := fill(file); err != nil {
		return err
	}
	if err := file.Chmod(options.Mode); err != nil {
		return err
	}
	if options.Owner != 0 {
		if err := file.Chown(options.Owner, options.Owner); err != nil {
			return err
		}
	}
	if options.NoSync {
		return os.Rename(file.Name(), path)
	}
	if err := file.Sync(); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// Write replaces path with data.
func Write(path string, data []byte, options Options) error {
	return Fill(path, options, func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
}

// Update is Write, except that a file which holds data already is left as it is.
func Update(path string, data []byte, options Options) error {
	if current, err := os.ReadFile(path); err == nil && bytes.Equal(current, data) {
		return nil
	}
	return Write(path, data, options)
}

// WriteJSON replaces path with value as JSON.
func WriteJSON(path string, value any, options Options) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return Write(path, append(data, '\n'), options)
}

// ReadJSON reads what WriteJSON wrote.
func ReadJSON(path string, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}

// Sync waits until a file or directory is on disk.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
