package setup

import (
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestReleaseInstallsForEveryoneWhateverTheUmask(t *testing.T) {
	defer unix.Umask(unix.Umask(0o077))
	for file, pack := range formats {
		t.Run(file, func(t *testing.T) {
			archive := pack(t, member{name: "LICENSE"}, member{name: "v1/nomad", content: "released"})
			f := newFixture(t, catalogued("nomad", newOrigin(t, file, archive, serve(archive), "nomad").release))
			must(t, f.setUp(Run))

			path := f.binDir() + "/nomad"
			f.wantFound("nomad", path)
			content, err := os.ReadFile(path)
			must(t, err)
			info, err := os.Stat(path)
			must(t, err)
			if string(content) != "released" || info.Mode() != 0o755 {
				t.Errorf("installed %q with mode %v", content, info.Mode())
			}
			wantAbsent(t, f.binDir()+"/LICENSE")
		})
	}
}

func TestBadReleaseInstallsNothing(t *testing.T) {
	nomad, helper := member{name: "v1/nomad", content: "released"}, member{name: "v1/helper"}
	for file, pack := range formats {
		good := pack(t, nomad, helper)
		truncate := func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", strconv.Itoa(len(good)))
			_, _ = w.Write(good[:len(good)/2])
		}
		for _, tc := range []struct {
			name    string
			pinned  []byte
			handler http.HandlerFunc // nil serves what is pinned
			want    string
		}{
			{"wrong checksum", good, serve(pack(t, member{name: "v1/nomad", content: "swapped"}, helper)), "not the pinned"},
			{"checksum before parsing", good, serve([]byte("<html>")), "not the pinned"},
			{"truncated", good, truncate, "unexpected EOF"},
			{"not found", good, http.NotFound, "404"},
			{"not an archive", []byte("not an archive at all"), nil, "unpack"},
			{"one member missing", pack(t, nomad), nil, "no regular file v1/helper"},
			{"member is a symlink", pack(t, helper, member{name: "v1/nomad", content: "helper", symlink: true}), nil, "no regular file v1/nomad"},
			{"member twice", pack(t, nomad, nomad, helper), nil, "file exists"},
		} {
			t.Run(file+"/"+tc.name, func(t *testing.T) {
				if tc.handler == nil {
					tc.handler = serve(tc.pinned)
				}
				f := newFixture(t, catalogued("nomad", newOrigin(t, file, tc.pinned, tc.handler, "nomad", "helper").release))
				wantError(t, f.setUp(Run), tc.want)
				f.wantNothingInstalled()
			})
		}
	}
}

func TestMembersCannotChooseWhereTheyLand(t *testing.T) {
	for file, pack := range formats {
		t.Run(file, func(t *testing.T) {
			f := newFixture(t)
			archive := pack(t,
				member{name: "../../escaped"},
				member{name: f.system("/absolute")},
				member{name: "door", content: f.root, symlink: true},
				member{name: "door/linked"},
				member{name: "v1/nomad"},
			)
			f.tools = []tool{catalogued("nomad", newOrigin(t, file, archive, serve(archive), "nomad").release)}
			must(t, f.setUp(Run))
			wantAbsent(t, f.system("/absolute"))
			wantAbsent(t, f.system("/linked"))
			must(t, os.Remove(f.binDir()+"/nomad"))
			f.wantNothingInstalled()
		})
	}
}

func TestDownloadGivesUpOnASilentServer(t *testing.T) {
	o := newOrigin(t, "a.zip", nil, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if _, err := download(t.Context(), io.Discard, o.release.url, 10*time.Millisecond); !errors.Is(err, errSilent) {
		t.Fatalf("got %v, want %v", err, errSilent)
	}
}

func TestNoDownloads(t *testing.T) {
	t.Setenv("YURT_NO_DOWNLOADS", "1")
	o := nomadOrigin(t)
	f := newFixture(t, catalogued("nomad", o.release))
	f.noDownloads = thisMachine().noDownloads
	wantError(t, f.setUp(Run), "YURT_NO_DOWNLOADS")
	o.wantRequests(t, 0)
}
