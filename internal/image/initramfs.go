package image

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/cavaliergopher/cpio"
)

// WriteInitramfs writes an uncompressed newc archive that holds the executable
// at initPath as /init, /dev/console, and the named modules with all that they
// depend on as /modules/NN-name.ko, to be loaded in the order of their names.
// Modules built into the kernel are left out. Equal inputs give equal bytes.
func (k Kernel) WriteInitramfs(w io.Writer, initPath string, modules ...string) error {
	if err := k.writeInitramfs(w, initPath, modules); err != nil {
		return fmt.Errorf("write an initramfs: %w", err)
	}
	return nil
}

func (k Kernel) writeInitramfs(w io.Writer, initPath string, modules []string) error {
	files, err := k.loadOrder(modules)
	if err != nil {
		return err
	}
	var buf bytes.Buffer
	archive := cpio.NewWriter(&buf)
	for _, dir := range []string{"dev", "modules"} {
		if err := archive.WriteHeader(&cpio.Header{Name: dir, Mode: cpio.TypeDir | 0o755, Links: 2}); err != nil {
			return err
		}
	}
	if err := addConsole(archive, &buf); err != nil {
		return err
	}
	if err := addFile(archive, "init", 0o755, initPath); err != nil {
		return err
	}
	digits := max(2, len(strconv.Itoa(len(files)-1)))
	for i, file := range files {
		name := fmt.Sprintf("modules/%0*d-%s.ko", digits, i, moduleName(file))
		if err := addFile(archive, name, 0o644, file); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	_, err = buf.WriteTo(w)
	return err
}

// rdevAt is where a newc header holds a device's major and minor numbers.
const rdevAt = 78

// addConsole patches the header in buf, because the cpio package has no field
// for device numbers. The entry before it must not be owed any padding.
func addConsole(archive *cpio.Writer, buf *bytes.Buffer) error {
	header := buf.Len()
	if err := archive.WriteHeader(&cpio.Header{Name: "dev/console", Mode: cpio.TypeChar | 0o600, Links: 1}); err != nil {
		return err
	}
	copy(buf.Bytes()[header+rdevAt:], fmt.Sprintf("%08X%08X", 5, 1))
	return nil
}

func addFile(archive *cpio.Writer, name string, perm cpio.FileMode, source string) error {
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	if err := archive.WriteHeader(&cpio.Header{Name: name, Mode: cpio.TypeReg | perm, Size: int64(len(content))}); err != nil {
		return err
	}
	_, err = archive.Write(content)
	return err
}
