package image

import (
	"bytes"
	"debug/elf"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cavaliergopher/cpio"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func TestKernelIsAnELFWithItsDigest(t *testing.T) {
	k := must(LoadKernel(t.Context(), t.Output()))(t)
	f := must(elf.Open(k.VMLinux))(t)
	defer f.Close()
	if f.Machine != elf.EM_X86_64 || f.Type != elf.ET_EXEC {
		t.Errorf("got %v for %v", f.Type, f.Machine)
	}
	if got := must(fileDigest(k.VMLinux))(t); got != k.Digest {
		t.Errorf("the digest is %s, but %s was stored", got, k.Digest)
	}
}

func TestExtractELFRefusesOtherFiles(t *testing.T) {
	bzImage := func(payloadLength byte) []byte {
		b := make([]byte, 3*sectorSize)
		copy(b[headerMagicAt:], "HdrS")
		b[setupSectorsAt], b[payloadLengthAt] = 1, payloadLength
		return b
	}
	for want, input := range map[string][]byte{
		"not a bzImage": []byte("short"),
		"truncated":     bzImage(200)[:2*sectorSize+100],
		"not an ELF":    bzImage(4),
	} {
		_, err := extractELF(input)
		wantError(t, err, want)
	}
}

func TestInitramfs(t *testing.T) {
	k := must(LoadKernel(t.Context(), t.Output()))(t)
	initPath := filepath.Join(t.TempDir(), "agent")
	if err := os.WriteFile(initPath, []byte("agent"), 0o600); err != nil {
		t.Fatal(err)
	}
	write := func() []byte {
		var buf bytes.Buffer
		// ext4 is built in, and virtio-rng is spelled with a dash on disk.
		if err := k.WriteInitramfs(&buf, initPath, "virtio_net", "ext4", "virtio_rng", "virtio-net"); err != nil {
			t.Fatal(err)
		}
		return buf.Bytes()
	}
	archive := write()

	var modules []string
	modes := map[string]cpio.FileMode{}
	for r := cpio.NewReader(bytes.NewReader(archive)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		modes[must(header, err)(t).Name] = header.Mode
		if name, ok := strings.CutPrefix(header.Name, "modules/"); ok {
			modules = append(modules, name)
		}
		if content := must(io.ReadAll(r))(t); header.Name == "init" && string(content) != "agent" {
			t.Errorf("/init holds %q", content)
		}
	}
	want := []string{"00-failover.ko", "01-net_failover.ko", "02-virtio_ring.ko", "03-virtio.ko", "04-virtio_net.ko", "05-virtio_rng.ko"}
	if !slices.Equal(modules, want) {
		t.Errorf("got modules %q, want %q", modules, want)
	}
	if modes["init"] != cpio.TypeReg|0o755 || modes["dev/console"] != cpio.TypeChar|0o600 {
		t.Errorf("got modes %v", modes)
	}
	// The major and minor numbers, the name's length and a checksum precede the name.
	if !bytes.Contains(archive, []byte("00000005"+"00000001"+"0000000C"+"00000000"+"dev/console")) {
		t.Error("/dev/console is not device 5:1")
	}

	if err := os.Chtimes(initPath, time.Time{}, time.Unix(1, 0)); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(archive, write()) {
		t.Error("the same inputs gave different archives")
	}
	wantError(t, k.WriteInitramfs(io.Discard, initPath, "virtio_blk", "no-such"), `"no-such"`)
}
