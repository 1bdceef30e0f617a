package e2e_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestE2BCommandsAndFiles(t *testing.T) {
	t.Parallel()
	t.Run(oldestPython, func(t *testing.T) { pytest(t, oldestPython, nil, "test_commands.py", "test_files.py") })
	t.Run(newestPython, func(t *testing.T) {
		pytest(t, newestPython, nil, "test_commands.py", "test_files.py", "test_continuity.py")
	})
	t.Run("js", func(t *testing.T) { nodeTest(t, nil, "guests.test.mjs") })
}

func TestE2BSilentCommandsFinish(t *testing.T) {
	t.Parallel()
	env := []string{"SHARED_SANDBOX=" + create(t, api.CreateSandbox{}).ID}
	// Not t.Parallel, or each would keep another test waiting.
	var all sync.WaitGroup
	all.Go(func() { t.Run("js", func(t *testing.T) { nodeTest(t, env, "silence.test.mjs") }) })
	for _, sdk := range []string{oldestPython, newestPython} {
		all.Go(func() { t.Run(sdk, func(t *testing.T) { pytest(t, sdk, env, "test_silence.py") }) })
	}
	all.Wait()
}

// envdCaller sends what no SDK does, with a sandbox's token.
type envdCaller struct {
	testing.TB
	token string
}

func (c envdCaller) send(method, path, body string, headers ...string) *http.Response {
	c.Helper()
	return visit(c, method, access.URL+path, strings.NewReader(body), append([]string{"X-Access-Token", c.token}, headers...)...)
}

func (c envdCaller) want(response *http.Response, status int, part string) {
	c.Helper()
	body := string(Must(io.ReadAll(response.Body))(c))
	Equal(c, fmt.Sprintf("the status of %s, with %.200s", response.Request.URL, body), response.StatusCode, status)
	Contains(c, "the answer", body, part)
}

func (c envdCaller) call(method, message string) *http.Response {
	return c.send(http.MethodPost, "/process.Process/"+method, message, "Content-Type", "application/json")
}

func (c envdCaller) stream(method, message string) *http.Response {
	envelope := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))
	return c.send(http.MethodPost, "/process.Process/"+method, string(envelope)+message, "Content-Type", "application/connect+json")
}

func TestE2BDataPathOnTheWire(t *testing.T) {
	t.Parallel()
	id := create(t, api.CreateSandbox{}).ID
	token := Must(client.CreateToken(t.Context(), id, api.CreateToken{}))(t)

	t.Run("only its own token is let in", func(t *testing.T) {
		for cause, c := range map[string]envdCaller{"send the sandbox's token": {t, ""}, "not an API key": {t, access.APIKey}, "is unknown": {t, token.Secret + "0"}} {
			c.want(c.send(http.MethodGet, "/files?path=/etc/hostname", ""), http.StatusUnauthorized, cause)
			c.want(c.send(http.MethodPost, "/files?path=/intruder", ""), http.StatusUnauthorized, cause)
			c.want(c.call("List", "{}"), http.StatusUnauthorized, cause)
			c.want(c.stream("Start", `{"process": {"cmd": "true"}}`), http.StatusOK, `"unauthenticated"`)
		}
		c := envdCaller{t, token.Secret}
		c.want(c.send(http.MethodGet, "/health", "", "E2b-Sandbox-Id", id), http.StatusNoContent, "")
		c.want(c.send(http.MethodGet, "/health", "", "E2b-Sandbox-Id", "another"), http.StatusUnauthorized, "not for sandbox")
		preflight := envdCaller{t, ""}.send(http.MethodOptions, "/process.Process/Start", "", "Access-Control-Request-Headers", "authorization")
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
		c.want(c.send(http.MethodGet, "/files?path=page.html&mode=1", ""), http.StatusBadRequest, "parameter mode")
		sh(t, id, "test ! -e /tmp/other && mount -t tmpfs -o size=64k small /mnt")
		c.want(c.send(http.MethodPost, "/files?path=/mnt/large", strings.Repeat("x", 3<<20)), http.StatusInsufficientStorage, "disk is full")
		c.want(c.send(http.MethodGet, "/files?path=page.html", ""), http.StatusOK, page)
	})

	t.Run("a tagged process, and a token that is revoked under it", func(t *testing.T) {
		c := envdCaller{t, token.Secret}
		c.want(c.stream("Start", `{"process": {"cmd": "cat", "nice": 1}}`), http.StatusOK, `does not support the option \"nice\"`)
		c.want(c.call("Reboot", "{}"), http.StatusNotImplemented, "/process.Process/Reboot")
		first, second := c.stream("Start", `{"process": {"cmd": "cat"}, "tag": "first"}`), c.stream("Start", `{"process": {"cmd": "cat"}}`)
		c.want(c.call("List", "{}"), http.StatusOK, `"tag":"first"`)
		c.want(c.call("SendSignal", `{"process": {"tag": "first"}, "signal": "SIGNAL_SIGTERM"}`), http.StatusOK, "")
		c.want(first, http.StatusOK, `"signal: terminated"`)
		c.want(c.call("CloseStdin", `{"process": {"tag": "first"}}`), http.StatusNotFound, "no running command")

		Check(t, client.RevokeToken(t.Context(), id, token.ID))
		c.want(second, http.StatusOK, "has been revoked")
		c.want(c.send(http.MethodGet, "/health", ""), http.StatusUnauthorized, "has been revoked")
	})
}
