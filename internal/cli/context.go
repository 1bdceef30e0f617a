package cli

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/strictjson"
)

// uploadContext sends a folder, less what its .dockerignore names.
func uploadContext(ctx context.Context, client *api.Client, dir, dockerfile string) (string, error) {
	ignored, err := readIgnored(dockerfile+".dockerignore", filepath.Join(dir, ".dockerignore"))
	if err != nil {
		return "", err
	}
	defer announce("uploading %s", dir)()
	reader, writer := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := packContext(writer, dir, ignored)
		packed <- err
		_ = writer.CloseWithError(err)
	}()
	uploaded, err := client.UploadBuildContext(ctx, reader)
	_ = reader.Close()
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return "", packErr
	}
	return uploaded.ID, err
}

// readIgnored takes the first of the files that exists.
func readIgnored(paths ...string) (*patternmatcher.PatternMatcher, error) {
	for _, path := range paths {
		text, err := strictjson.ReadText(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var patterns []string
		if err == nil {
			patterns, err = ignorefile.ReadAll(strings.NewReader(string(text)))
		}
		matcher, matcherErr := patternmatcher.New(patterns)
		if err = errors.Join(err, matcherErr); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return matcher, nil
	}
	return patternmatcher.New(nil)
}

func packContext(w io.Writer, dir string, ignored *patternmatcher.PatternMatcher) error {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	compressed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
	out := tar.NewWriter(compressed)
	if err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, walkErr error) error {
		name, _ := filepath.Rel(dir, path)
		if name == "." {
			return walkErr
		}
		switch skip, err := ignored.MatchesOrParentMatches(name); {
		case err != nil:
			return fmt.Errorf(".dockerignore: %w", err)
		case skip && entry.IsDir() && (walkErr != nil || !ignored.Exclusions()):
			return fs.SkipDir
		case skip || entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
			return nil
		case walkErr != nil:
			return walkErr
		}
		return packEntry(out, path, name)
	}); err != nil {
		return err
	}
	return errors.Join(out.Close(), compressed.Close())
}

func packEntry(out *tar.Writer, path, name string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	target, _ := os.Readlink(path)
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return err
	}
	header.Name = name
	if err := out.WriteHeader(header); err != nil || !info.Mode().IsRegular() {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.CopyN(out, file, header.Size); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
