package e2e_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func at(path string) api.Place { return api.Place{Path: path} }

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func digestOf(t testing.TB, r io.Reader) string {
	t.Helper()
	hash := sha256.New()
	Must(io.Copy(hash, r))(t)
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// interlude does something when a reader gets as far as it.
type interlude func()

func (i interlude) Read([]byte) (int, error) {
	i()
	return 0, io.EOF
}

func TestFiles(t *testing.T) {
	t.Parallel()
	id := create(t, api.CreateSandbox{}).ID
	ctx, route := t.Context(), "/sandboxes/"+id+"/files"
	write := func(place api.Place, mode, text string) (api.File, error) {
		return client.WriteFile(ctx, id, place, mode, strings.NewReader(text))
	}
	read := func(t *testing.T, path string, offset, length int64) string {
		body := Must(client.ReadFile(ctx, id, at(path), offset, length))(t)
		defer body.Close()
		return string(Must(io.ReadAll(body))(t))
	}

	t.Run("a write makes its parents, for its user", func(t *testing.T) {
		file := Must(write(api.Place{Path: "new dir/é $(x).txt", User: "user"}, "", "0123456789"))(t)
		Equal(t, "the file", fmt.Sprint(file.Path, " ", file.Type, file.Size, " ", file.Mode, file.Owner), "/home/user/new dir/é $(x).txt file10 0644user")
		Equal(t, "its folder's owner", sh(t, id, "stat -c %U ~user/new*"), "user")
		Must(write(at("/empty"), "600", ""))(t)
		Equal(t, "an empty file", read(t, "/empty", 0, 0)+Must(client.StatFile(ctx, id, at("/empty")))(t).Mode, "0600")
	})

	t.Run("a write keeps the mode and owner that were there, and goes through a link", func(t *testing.T) {
		sh(t, id, "echo old >/tool; chown user /tool; chmod 4750 /tool; ln -s tool /link")
		Equal(t, "the link", Must(write(at("/link"), "", "0123456789"))(t).Target, "tool")
		Equal(t, "the file", sh(t, id, "stat -c '%a %U' /tool; cat /tool"), "4750 user\n0123456789")
	})

	t.Run("ranges", func(t *testing.T) {
		Equal(t, "two ranges", read(t, "/link", 2, 3)+" "+read(t, "/link", 8, 0), "234 89")
		get := func(headers ...string) answer {
			return answerOf(request(t, http.MethodGet, route+"?path=/tool", "", headers...), nil)
		}
		tail := get("Range", "bytes=-4").want(t, http.StatusPartialContent, "6789")
		Equal(t, "the headers", tail.header.Get("Content-Range")+" "+tail.header.Get("Content-Disposition"), "bytes 6-9/10 attachment")
		get("Range", "bytes=10-").want(t, http.StatusRequestedRangeNotSatisfiable, "10 bytes")
		get("Range", "bytes=0-1,4-5").want(t, http.StatusOK, "0123456789")
		get("Range", "bytes=7-99", "If-Range", tail.header.Get("ETag")).want(t, http.StatusPartialContent, "789")
		Must(write(at("/tool"), "", "abcdefghij"))(t)
		get("Range", "bytes=7-99", "If-Range", tail.header.Get("ETag")).want(t, http.StatusOK, "abcdefghij")
		Equal(t, "one of the kernel's files", read(t, "/proc/sys/kernel/hostname", 0, 0), id+"\n")
	})

	t.Run("list, move and remove", func(t *testing.T) {
		outputOf(t, yurt("file", "mkdir", id+":/tree/deep", "--mode", "700"))
		sh(t, id, `cd /tree; : >a >$'b\377'; ln -s a c`)
		var listed []string
		for cursor := new(""); cursor != nil; {
			page := decode[api.Page[api.File]](t, request(t, http.MethodGet, route+"/list?path=/tree&limit=2&cursor="+*cursor, ""), http.StatusOK)
			for _, file := range page.Items {
				listed = append(listed, fmt.Sprintf("%s:%s:%s:%s", file.Name, file.Type, file.Mode, file.PathBase64))
			}
			cursor = page.NextCursor
		}
		Equal(t, "the list", strings.Join(listed, " "), "a:file:0644: b\ufffd:file:0644:/tree/b\xff c:symlink:0777: deep:directory:0700:")
		Check(t, client.RemoveFile(ctx, id, at("/tree/b\xff"), false))

		for range 2 {
			moved := decode[api.File](t, request(t, http.MethodPost, route+"/move", `{"path": "/tree/a", "to": "/tree/x/y"}`, "Idempotency-Key", id), http.StatusOK)
			Equal(t, "where it is", moved.Path, "/tree/x/y")
		}
		Contains(t, "the refusal", outcomeOf(t, yurt("file", "mv", id+":/tree/c", "/tree/x/y")).stderr, "file_exists")
		outputOf(t, yurt("file", "mv", "--overwrite", id+":/tree/c", "/tree/x/y"))
		Contains(t, "the table", outputOf(t, yurt("file", "ls", id+":/tree/x")), "y -> a")
		wantProblem(t, client.RemoveFile(ctx, id, at("/tree"), false), api.CodeDirectoryNotEmpty, "/tree")
		outputOf(t, yurt("file", "rm", "-r", id+":/tree"))
		wantProblem(t, client.RemoveFile(ctx, id, at("/tree"), true), api.CodeFileNotFound, "/tree")
	})

	t.Run("what cannot be done is refused by name", func(t *testing.T) {
		sh(t, id, "mkfifo /pipe; ln -s loop /loop")
		for _, test := range []struct {
			call, body string
			status     int
			cause      string
		}{
			{"GET ?path=/nope", "", 404, "/nope: no such file"}, {"GET ?path=/root", "", 409, "is a folder"}, {"GET ?path=/pipe", "", 409, "a pipe"},
			{"GET ?path=/dev/zero", "", 409, "a device"}, {"GET ?path=/loop", "", 422, "symbolic links"}, {"GET ", "", 400, "path"},
			{"GET ?path=a%00", "", 400, "NUL"}, {"GET ?path=" + strings.Repeat("a", 4097), "", 413, "4096"}, {"GET ?path=a&user=nobody2", "", 422, "nobody2"},
			{"PUT ?path=/root", "x", 409, "is a folder"}, {"PUT ?path=/new/", "x", 409, "names a folder"}, {"PUT ?path=/tool/x", "x", 409, "not a directory"},
			{"PUT ?path=/x&mode=9", "x", 400, "octal"}, {"PUT ?path=/loop", "x", 422, "symbolic links"}, {"PUT /tar?path=/t", strings.Repeat("x", 2000), 400, "not a tar"},
			{"GET /tar?path=/tool", "", 409, "not a folder"}, {"GET /list?path=/pipe", "", 409, "not a directory"}, {"GET /watch?path=/nope", "", 404, "/nope"},
			{"DELETE ?path=/root/..&recursive=true", "", 422, "root of"}, {"POST /move", `{"path": "/tool", "to": "/dev/shm/x"}`, 422, "run mv"},
		} {
			method, rest, _ := strings.Cut(test.call, " ")
			Contains(t, test.call[:min(40, len(test.call))], decode[api.Problem](t, request(t, method, route+rest, test.body), test.status).Detail, test.cause)
		}
	})

	t.Run("a full disk or a broken upload leaves the old file whole", func(t *testing.T) {
		sh(t, id, "mkdir /small; mount -t tmpfs -o size=2m none /small; echo old >/small/file")
		big := Must(io.ReadAll(noise(3 << 20)))(t)
		for _, content := range []io.Reader{bytes.NewReader(big), bytes.NewBuffer(big)} {
			_, err := client.WriteFile(ctx, id, at("/small/file"), "", content)
			wantProblem(t, err, api.CodeNoSpace, "disk is full")
		}
		_, err := client.WriteFile(ctx, id, at("/small/file"), "", io.MultiReader(noise(3<<19), iotest.ErrReader(errors.New("unplugged"))))
		Contains(t, "the error", fmt.Sprint(err), "unplugged")
		Equal(t, "what is there", sh(t, id, "until [ $(stat -fc %f /small) = 511 ]; do sleep 0.1; done; ls -A /small; cat /small/file"), "file\nold")
	})

	t.Run("a folder goes in and comes out the same", func(t *testing.T) {
		top := t.TempDir()
		local := func(script string) string { return outputOf(t, exec.Command("sh", "-ec", "cd $0; "+script, top)) }
		// A folder's count of links depends on the file system.
		const describe = `find . -type d -printf '%p %y %m %U\n' -o -printf '%p %y %m %U %n %l\n' | LC_ALL=C sort; stat -c %Y tool; cat hard`
		want := local(`mkdir -p out 'src/a b'; cd src; echo one >'a b/é'; ln 'a b/é' hard; ln -s /etc/passwd link; : >tool; chmod 750 tool; chown -h 1234 link tool; ` + describe)
		outputOf(t, yurt("cp", "-r", filepath.Join(top, "src"), id+":/root"))
		Equal(t, "the guest's copy", sh(t, id, "cd /root/src; "+describe), want)
		outputOf(t, yurt("cp", "-r", id+":src", filepath.Join(top, "out")))
		Equal(t, "the copy of that", local("cd out/src; "+describe), want)

		outputOf(t, yurt("cp", id+":src/tool", top))
		Equal(t, "one file's mode", Must(os.Stat(filepath.Join(top, "tool")))(t).Mode(), 0o750)
		Contains(t, "the refusal", outcomeOf(t, yurt("cp", id+":src", top)).stderr, "with -r")
		piped := yurt("cp", "-", id+":piped")
		piped.Stdin = strings.NewReader("through a pipe")
		outputOf(t, piped)
		Equal(t, "what was piped", outputOf(t, yurt("cp", id+":piped", "-")), "through a pipe")
	})

	t.Run("a watch sees into new folders, and says when it has been away", func(t *testing.T) {
		sh(t, id, "mkdir /watched")
		watching, changes, ended := make(chan struct{}), make(chan string, 100), make(chan error, 1)
		bounded, cancel := context.WithTimeout(ctx, 3*Patience)
		defer cancel()
		go func() {
			defer close(changes)
			ended <- client.WatchFiles(bounded, id, at("/watched"), true, func() { close(watching) }, func(change api.Change) error {
				changes <- change.Type + " " + change.Path
				return nil
			})
		}()
		await := func(want string) {
			t.Helper()
			for change := range changes {
				if change == want {
					return
				}
			}
			t.Fatalf("the watch ended before %q: %v", want, <-ended)
		}
		<-watching
		sh(t, id, "mkdir -p /watched/a/b; : >/watched/a/b/file")
		await("create /watched/a/b/file")
		sh(t, id, "mv /watched/a /watched/z")
		await("remove /watched/a")
		await("create /watched/z/b/file")
		sh(t, id, "echo more >>/watched/z/b/file")
		await("write /watched/z/b/file")
		suspend(t, id)
		Equal(t, "a file of a sandbox that was asleep", read(t, "/watched/z/b/file", 0, 0), "more\n")
		await("gap /watched")
		sh(t, id, "rm -r /watched")
		await("remove /watched")
		Check(t, <-ended)
	})
}

func TestAFileStreamsThroughASmallGuestAndARestart(t *testing.T) {
	SoakOnly(t)
	size, memoryMB := int64(1<<30), 256
	id := create(t, api.CreateSandbox{Resources: api.Resources{MemoryMB: memoryMB}}).ID
	// Fresh processes, so that their peaks are this test's.
	for _, name := range []string{stack.Control, stack.Gateway} {
		kill(t, pidOf(t, name))
	}
	awaitHealthy(t)
	sh(t, id, "true")
	peaks := func() (mib [3]int64) {
		for i, text := range []string{
			Status(fmt.Sprint("/proc/", pidOf(t, stack.Control)), "VmHWM"), Status(fmt.Sprint("/proc/", pidOf(t, stack.Gateway)), "VmHWM"),
			sh(t, id, "while read name kb _; do [ $name != VmHWM: ] || echo $kb; done </proc/1/status"),
		} {
			Must(fmt.Sscan(text, &mib[i]))(t)
			mib[i] >>= 10
		}
		return mib
	}
	before, content, want := peaks(), noise(size), digestOf(t, noise(size))
	restart := interlude(func() { kill(t, pidOf(t, stack.Gateway)) })

	sent := io.MultiReader(io.LimitReader(content, 32<<20), restart, content)
	Equal(t, "its size", Must(client.WriteFile(t.Context(), id, at("/big"), "", sent))(t).Size, size)
	body := Must(client.ReadFile(t.Context(), id, at("/big"), 0, 0))(t)
	defer body.Close()
	Equal(t, "what comes back", digestOf(t, io.MultiReader(io.LimitReader(body, 1<<20), restart, body)), want)

	after := peaks()
	t.Logf("peak MiB of the control plane, the gateway and the agent: %v before, %v after", before, after)
	for i := range after {
		Equal(t, "whether a process kept under half of it", after[i]-before[i] < size>>21, true)
	}
}
