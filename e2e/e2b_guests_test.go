package e2e_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/e2b/envd"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestE2BCommandsAndFiles(t *testing.T) {
	t.Parallel()
	t.Run(oldestPython, func(t *testing.T) {
		SoakOnly(t)
		pytest(t, oldestPython, nil, "test_commands.py", "test_files.py")
	})
	t.Run(newestPython, func(t *testing.T) {
		pytest(t, newestPython, nil, "test_commands.py", "test_files.py", "test_continuity.py")
	})
	t.Run("js", func(t *testing.T) { nodeTest(t, nil, "guests.test.mjs") })
}

func TestE2BProcessesAndWatchersOutliveTheControlPlane(t *testing.T) {
	pytest(t, oldestPython, []string{fmt.Sprint("CONTROL_PLANE_PID=", pidOf(t, stack.Control))}, "test_restart.py")
	awaitHealthy(t)
}

// envdCaller sends what no SDK does, with a sandbox's token.
type envdCaller struct {
	testing.TB
	token string
}

func (c envdCaller) send(method, target, body string, headers ...string) *http.Response {
	c.Helper()
	return visit(c, method, access.URL+target, strings.NewReader(body), append([]string{"X-Access-Token", c.token}, headers...)...)
}

func (c envdCaller) want(response *http.Response, status int, part string) {
	c.Helper()
	body := string(Must(io.ReadAll(response.Body))(c))
	Equal(c, fmt.Sprintf("the status of %s, with %.200s", response.Request.URL, body), response.StatusCode, status)
	Contains(c, "the answer", body, part)
}

// call makes one of Connect's calls, whose message has an envelope if it is a stream.
func (c envdCaller) call(procedure, message string, headers ...string) *http.Response {
	c.Helper()
	if !slices.Contains([]string{"Start", "Connect", "StreamInput", "WatchDir"}, path.Base(procedure)) {
		return c.send(http.MethodPost, procedure, message, append([]string{"Content-Type", "application/json"}, headers...)...)
	}
	envelope := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))
	return c.send(http.MethodPost, procedure, string(envelope)+message, append([]string{"Content-Type", "application/connect+json"}, headers...)...)
}

// wantEverywhere makes a well-formed request on each route. A stream's refusal has the status 200, unless its sandbox is gone.
func (c envdCaller) wantEverywhere(status int, cause string, headers ...string) {
	c.Helper()
	const process = `{"process": {"pid": 1}`
	messages := map[string]string{
		"Start": `{"process": {"cmd": "true"}}`, "List": "{}", "Connect": process + "}", "Update": process + "}", "SendInput": process + "}",
		"CloseStdin": process + "}", "SendSignal": process + `, "signal": 15}`, "StreamInput": `{"start": ` + process + "}}",
		"Move": `{"source": "a", "destination": "b"}`, "GetWatcherEvents": "{}", "RemoveWatcher": "{}",
	}
	for _, route := range envd.Routes() {
		method, target, _ := strings.Cut(route, " ")
		if !strings.Contains(target, ".") {
			c.want(c.send(method, target+"?path=a", "", headers...), status, cause)
			continue
		}
		response := c.call(target, cmp.Or(messages[path.Base(target)], `{"path": "a"}`), headers...)
		if status == http.StatusUnauthorized && response.Header.Get("Content-Type") == "application/connect+json" {
			c.want(response, http.StatusOK, `{"error":{"code":"unauthenticated","message":"`+cause)
		} else {
			c.want(response, status, cause)
		}
	}
}

func TestE2BDataPathOnTheWire(t *testing.T) {
	t.Parallel()
	id := create(t, api.CreateSandbox{}).ID
	token := Must(client.CreateToken(t.Context(), id, api.CreateToken{}))(t)
	const processes = "/process.Process/"

	t.Run("only its own token is let in, and only while it runs", func(t *testing.T) {
		stranger := newProject(t, "envd-stranger", "main")
		theirs := stranger.createAsSDK(t, `{"templateID": "base"}`)
		for secret, cause := range map[string]string{
			"": "send the sandbox's token", access.APIKey: "this call takes the token", token.Secret + "0": "the API key or token is unknown",
			theirs.EnvdAccessToken: "this token is not for sandbox", theirs.TrafficAccessToken: "the API key or token is unknown",
		} {
			envdCaller{t, secret}.wantEverywhere(http.StatusUnauthorized, cause, "E2b-Sandbox-Id", id)
		}
		c := envdCaller{t, theirs.EnvdAccessToken}
		c.want(c.send(http.MethodGet, "/files?path=/etc/hostname", ""), http.StatusOK, theirs.SandboxID)
		c.want(c.send(http.MethodGet, "/health", "", "E2b-Sandbox-Id", theirs.SandboxID), http.StatusNoContent, "")
		Must(stranger.PauseSandbox(t.Context(), theirs.SandboxID))(t)
		c.wantEverywhere(http.StatusBadGateway, "it is paused")
		Check(t, stranger.DeleteSandbox(t.Context(), theirs.SandboxID))
		c.wantEverywhere(http.StatusBadGateway, "was killed")
		envdCaller{t, "yurt_sbx_" + strings.Repeat("0", 48)}.wantEverywhere(http.StatusBadGateway, "no sandbox has this token")

		preflight := envdCaller{t, ""}.send(http.MethodOptions, processes+"Start", "", "Access-Control-Request-Headers", "authorization")
		Equal(t, "what a page may send", preflight.Header.Get("Access-Control-Allow-Headers"), "authorization")
	})

	t.Run("files", func(t *testing.T) {
		c, page := envdCaller{t, token.Secret}, "<script></script>"+strings.Repeat(" ", 2000)
		c.want(c.send(http.MethodPost, "/files?path=page.html", page), http.StatusOK, `"/home/user/page.html"`)
		whole := c.send(http.MethodGet, "/files?path=page.html", "", "Accept-Encoding", "gzip")
		for name, want := range map[string]string{
			"Content-Type": "application/octet-stream", "Content-Security-Policy": "sandbox", "X-Content-Type-Options": "nosniff",
			"Content-Disposition": "attachment; filename=page.html", "Access-Control-Allow-Origin": "*",
		} {
			Equal(t, name, whole.Header.Get(name), want)
		}
		Equal(t, "the file", string(Must(io.ReadAll(Must(gzip.NewReader(whole.Body))(t)))(t)), page)
		part := c.send(http.MethodGet, "/files?path=page.html", "", "Range", "bytes=1-6", "Accept-Encoding", "gzip")
		Equal(t, "the range", part.Header.Get("Content-Range"), "bytes 1-6/2017")
		c.want(part, http.StatusPartialContent, "script")

		var zipped bytes.Buffer
		zipper := gzip.NewWriter(&zipped)
		Must(io.WriteString(zipper, "new"))(t)
		Check(t, zipper.Close())
		c.want(c.send(http.MethodPost, "/files?path=page.html", zipped.String()[:zipped.Len()-1], "Content-Encoding", "gzip"), http.StatusBadRequest, "not gzip")
		form, file := []string{"Content-Type", "multipart/form-data; boundary=b"}, "--b\r\nContent-Disposition: form-data; name=file; filename=\"/tmp/other\"\r\n\r\nnew"
		c.want(c.send(http.MethodPost, "/files?path=page.html", file, form...), http.StatusBadRequest, "cut short")
		c.want(c.send(http.MethodPost, "/files?path=signed", file+"\r\n"+file+"\r\n--b--", form...), http.StatusBadRequest, "second file")
		padding := "--b\r\nContent-Disposition: form-data; name=other\r\n\r\n" + strings.Repeat("x", 2<<20) + "\r\n"
		c.want(c.send(http.MethodPost, "/files", padding+file+"\r\n--b--", form...), http.StatusBadRequest, "before a file in the form is over the limit")
		c.want(c.call("/filesystem.Filesystem/ListDir", `{"depth": -1}`), http.StatusBadRequest, `\"depth\" has the wrong type`)
		c.want(c.send(http.MethodPost, "/filesystem.Filesystem/Stat", "", "Content-Type", "application/proto"), http.StatusBadRequest, "only Connect's JSON")
		c.want(c.send(http.MethodPost, "/files/compose", ""), http.StatusMethodNotAllowed, "does not support E2B's call POST /files/compose")
		c.want(c.send(http.MethodGet, "/files?path=page.html&mode=1", ""), http.StatusBadRequest, "parameter mode")
		sh(t, id, "test ! -e /tmp/other && mount -t tmpfs -o size=64k small /mnt")
		c.want(c.send(http.MethodPost, "/files?path=/mnt/large", strings.Repeat("x", 3<<20)), http.StatusInsufficientStorage, "disk is full")
		c.want(c.send(http.MethodGet, "/files?path=page.html", ""), http.StatusOK, page)
	})

	t.Run("without the account user, the default is root", func(t *testing.T) {
		c := envdCaller{t, token.Secret}
		sh(t, id, "sed -i /^user:/d /etc/passwd")
		c.want(c.call("/filesystem.Filesystem/MakeDir", `{"path": "new"}`), http.StatusOK, `"path":"/root/new"`)
		c.want(c.call(processes+"Start", `{"process": {"cmd": "whoami"}}`), http.StatusOK, base64.StdEncoding.EncodeToString([]byte("root\n")))
	})

	t.Run("a tagged process, and a token that is revoked under it", func(t *testing.T) {
		c := envdCaller{t, token.Secret}
		c.want(c.call(processes+"Start", `{"process": {"cmd": "cat", "nice": 1}}`), http.StatusOK, `does not support the option \"nice\"`)
		c.want(c.call(processes+"Reboot", "{}"), http.StatusNotImplemented, "/process.Process/Reboot")
		first, second := c.call(processes+"Start", `{"process": {"cmd": "cat"}, "tag": "first"}`), c.call(processes+"Start", `{"process": {"cmd": "cat"}}`)
		c.want(c.call(processes+"List", "{}"), http.StatusOK, `"tag":"first"`)
		c.want(c.call(processes+"SendSignal", `{"process": {"tag": "first"}, "signal": "SIGNAL_SIGTERM"}`), http.StatusOK, "")
		c.want(first, http.StatusOK, `"signal: terminated"`)
		c.want(c.call(processes+"CloseStdin", `{"process": {"tag": "first"}}`), http.StatusNotFound, "no running command")

		Check(t, client.RevokeToken(t.Context(), id, token.ID))
		c.want(second, http.StatusOK, "has been revoked")
		c.want(c.send(http.MethodGet, "/health", ""), http.StatusUnauthorized, "has been revoked")
	})
}
