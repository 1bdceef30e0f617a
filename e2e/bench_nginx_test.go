package e2e_test

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/yurt-sandbox/yurt/e2e/testnet"
	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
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

// startNginx listens on loopback, so its clients pass no firewall.
func startNginx(b *testing.B, secret string) proxy {
	const address = "127.0.0.1:" + testnet.LoadPort
	dir := b.TempDir()
	config := strings.NewReplacer("{address}", address, "{origin}", testnet.Public+":"+testnet.LoadPort, "{name}", loadName, "{secret}", secret).Replace(nginxConfig)
	for name, text := range map[string][]byte{"nginx.conf": []byte(config), "roots.pem": world.Root, "identity.pem": Must(world.Identity(loadName))(b)} {
		Check(b, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	nginx := exec.Command(Must(setup.Find("nginx"))(b), "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	nginx.Stderr, nginx.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	// The death signal follows the thread that forked, and entering a namespace ends a thread.
	runtime.LockOSThread()
	Check(b, nginx.Start())
	b.Cleanup(func() {
		Check(b, nginx.Process.Signal(syscall.SIGTERM))
		Check(b, nginx.Wait())
		runtime.UnlockOSThread()
	})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(world.Root)
	return proxy{name: "nginx", pid: nginx.Process.Pid, settle: func(int64) {}, dial: func() (conn net.Conn) {
		Eventually(b, func() (err error) { conn, err = net.Dial("tcp", address); return err })
		return tls.Client(conn, &tls.Config{ServerName: loadName, RootCAs: roots})
	}}
}
