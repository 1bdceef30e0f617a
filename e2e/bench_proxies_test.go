package e2e_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/yurt-sandbox/yurt/e2e/testnet"
	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const (
	loadOrigin = testnet.Public + ":" + testnet.LoadPort
	// bareProxyEnv makes the test binary a proxy, and names the folder with its files.
	bareProxyEnv     = "YURT_TEST_BARE_PROXY"
	bareProxyAddress = "127.0.0.1:9444"
	copyBytes        = 32 << 10
)

// nginxConfig does the gateway's job, as far as nginx can. Like the gateway, it logs
// each request as it happens and passes a reply on as it comes.
const nginxConfig = `
daemon off;
user root;
worker_processes auto;
pid nginx.pid;
events {}
http {
	access_log access.log;
	client_body_temp_path temp;
	proxy_temp_path temp;
	fastcgi_temp_path temp;
	scgi_temp_path temp;
	uwsgi_temp_path temp;
	upstream origin {
		server {origin};
		keepalive 64;
		keepalive_requests 1000000000;
	}
	server {
		listen {address} ssl reuseport;
		keepalive_requests 1000000000;
		ssl_protocols TLSv1.3;
		ssl_certificate identity.pem;
		ssl_certificate_key identity.pem;
		location / {
			proxy_pass https://origin;
			proxy_http_version 1.1;
			proxy_set_header Connection "";
			proxy_set_header Host $http_host;
			proxy_set_header Authorization "Bearer {secret}";
			proxy_buffering off;
			proxy_buffer_size 256k;
			proxy_buffers 4 256k;
			proxy_ssl_protocols TLSv1.3;
			proxy_ssl_server_name on;
			proxy_ssl_name {name};
			proxy_ssl_verify on;
			proxy_ssl_trusted_certificate roots.pem;
		}
	}
}
`

func startNginx(b *testing.B, secret string) proxy {
	const address = "127.0.0.1:" + testnet.LoadPort
	config := strings.NewReplacer("{address}", address, "{origin}", loadOrigin, "{name}", loadName, "{secret}", secret).Replace(nginxConfig)
	dir := baselineDir(b, "nginx.conf", config)
	return startBaseline(b, "nginx", address, exec.Command(Must(setup.Find("nginx"))(b), "-p", dir, "-c", "nginx.conf", "-e", "stderr"))
}

// startBareProxy shows what Go's standard library reaches with no policy, audit or scrubbing.
func startBareProxy(b *testing.B, secret string) proxy {
	command := exec.Command(Must(os.Executable())(b))
	command.Env = append(os.Environ(), bareProxyEnv+"="+baselineDir(b, "secret", secret))
	return startBaseline(b, "httputil.ReverseProxy", bareProxyAddress, command)
}

func serveBareProxy(dir string) error {
	secret, secretErr := os.ReadFile(filepath.Join(dir, "secret"))
	root, rootErr := os.ReadFile(filepath.Join(dir, "roots.pem"))
	if err := errors.Join(secretErr, rootErr); err != nil {
		return err
	}
	identity := filepath.Join(dir, "identity.pem")
	server := http.Server{Addr: bareProxyAddress, ReadHeaderTimeout: Patience, Handler: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "https", loadOrigin
			r.Out.Header.Set("Authorization", "Bearer "+string(secret))
		},
		Transport:  &http.Transport{TLSClientConfig: trustingForLoad(root), MaxIdleConnsPerHost: 64, DisableCompression: true},
		BufferPool: &copyBuffers{sync.Pool{New: func() any { return new([copyBytes]byte) }}},
	}}
	return server.ListenAndServeTLS(identity, identity)
}

type copyBuffers struct{ pool sync.Pool }

func (c *copyBuffers) Get() []byte { return c.pool.Get().(*[copyBytes]byte)[:] }

func (c *copyBuffers) Put(buffer []byte) { c.pool.Put((*[copyBytes]byte)(buffer)) }

func trustingForLoad(root []byte) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(root)
	return &tls.Config{ServerName: loadName, RootCAs: roots}
}

// baselineDir holds the certificates, and one file more.
func baselineDir(b *testing.B, file, text string) string {
	dir := b.TempDir()
	for name, content := range map[string][]byte{file: []byte(text), "roots.pem": world.Root, "identity.pem": Must(world.Identity(loadName))(b)} {
		Check(b, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return dir
}

// startBaseline runs a proxy that listens on loopback, so its clients pass no firewall.
func startBaseline(b *testing.B, name, address string, command *exec.Cmd) proxy {
	command.Stderr, command.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	// The death signal follows the thread that forked, and entering a namespace ends a thread.
	runtime.LockOSThread()
	Check(b, command.Start())
	b.Cleanup(func() {
		Check(b, command.Process.Signal(syscall.SIGTERM))
		_ = command.Wait()
		runtime.UnlockOSThread()
	})
	config := trustingForLoad(world.Root)
	return proxy{name: name, pid: command.Process.Pid, settle: func(int64) {}, dial: func() (conn net.Conn) {
		Eventually(b, func() (err error) { conn, err = net.Dial("tcp", address); return err })
		return tls.Client(conn, config)
	}}
}
