package setup

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// A walker calls visit for each regular file in an archive.
type walker func(archive *io.SectionReader, visit func(name string, content io.Reader) error) error

// extract writes the wanted members into dir as programs. Names and modes come
// from us, never from the archive, so no member can choose where it lands.
func extract(walk walker, archive *os.File, members map[string]string, dir string) error {
	info, err := archive.Stat()
	if err != nil {
		return err
	}
	err = walk(io.NewSectionReader(archive, 0, info.Size()), func(name string, content io.Reader) error {
		program, wanted := members[name]
		if !wanted {
			return nil
		}
		return writeProgram(filepath.Join(dir, program), content)
	})
	if err != nil {
		return err
	}
	for name, program := range members {
		if !isExecutable(filepath.Join(dir, program)) {
			return fmt.Errorf("the archive has no regular file %s", name)
		}
	}
	return nil
}

func writeProgram(path string, content io.Reader) error {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	// Synced, or a crash after the rename could leave an empty program that looks installed.
	return errors.Join(err, f.Chmod(0o755), f.Sync(), f.Close())
}

func walkZip(archive *io.SectionReader, visit func(string, io.Reader) error) error {
	r, err := zip.NewReader(archive, archive.Size())
	if err != nil {
		return err
	}
	for _, member := range r.File {
		if !member.Mode().IsRegular() {
			continue
		}
		content, err := member.Open()
		if err != nil {
			return err
		}
		if err := errors.Join(visit(member.Name, content), content.Close()); err != nil {
			return err
		}
	}
	return nil
}

func walkTarGz(archive *io.SectionReader, visit func(string, io.Reader) error) error {
	plain, err := gzip.NewReader(archive)
	if err != nil {
		return err
	}
	r := tar.NewReader(plain)
	for {
		member, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if member.Typeflag != tar.TypeReg {
			continue
		}
		if err := visit(filepath.Clean(member.Name), r); err != nil {
			return err
		}
	}
}
