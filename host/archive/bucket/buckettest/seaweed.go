// Package buckettest runs a real S3-compatible store for tests.
package buckettest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/yurt-sandbox/yurt/host/archive/bucket"
	"github.com/yurt-sandbox/yurt/internal/setup"
	"github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/thread"
)

const identities = `{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
	"credentials": [{"accessKey": "test-access", "secretKey": "test-secret"}]}]}`

// A Server is a running SeaweedFS.
type Server struct {
	// Config names a bucket that exists, and starts empty.
	Config bucket.S3Config
	// PID is the server's only process, for tests that stop or kill it.
	PID int
}

// StartSeaweed runs SeaweedFS on loopback until the test ends. A new server stalls
// its first sizeable put for 13 seconds.
func StartSeaweed(t testing.TB) *Server {
	t.Helper()
	dir := t.TempDir()
	testenv.Check(t, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600))
	server := exec.Command(testenv.Must(setup.Find("weed"))(t), "-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
		"-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0",
		"-filer", "-filer.localSocket=filer.sock", "-s3", "-s3.config=s3.json", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0")
	ports := freePorts(t, 8)
	for i, service := range []string{"s3", "master", "volume", "filer"} {
		server.Args = append(server.Args, fmt.Sprintf("-%s.port=%d", service, ports[2*i]), fmt.Sprintf("-%s.port.grpc=%d", service, ports[2*i+1]))
	}
	log := testenv.Must(os.Create(filepath.Join(dir, "log")))(t)
	defer log.Close()
	server.Dir, server.Stderr = dir, log
	server.Env = []string{"HOME=" + dir, "TMPDIR=" + dir, "WEED_MASTER_VOLUME_GROWTH_COPY_1=1"}
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	testenv.Check(t, thread.Lasting(server.Start))
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
		// It makes these in /tmp whatever it is told.
		for _, port := range ports {
			sockets, _ := filepath.Glob(fmt.Sprintf("/tmp/seaweedfs-*-%d.sock", port))
			for _, socket := range sockets {
				_ = os.Remove(socket)
			}
		}
		if t.Failed() {
			t.Logf("%s", testenv.Must(os.ReadFile(log.Name()))(t))
		}
	})

	address := fmt.Sprintf("127.0.0.1:%d", ports[0])
	config := bucket.S3Config{Endpoint: "http://" + address, Region: "us-east-1", Bucket: "snapshots", AccessKey: "test-access", SecretKey: "test-secret"}
	testenv.Eventually(t, func() error {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			conn.Close()
		}
		return err
	})
	keys := credentials.NewStaticV4(config.AccessKey, config.SecretKey, "")
	client := testenv.Must(minio.New(address, &minio.Options{Creds: keys, Region: config.Region}))(t)
	testenv.Check(t, client.MakeBucket(t.Context(), config.Bucket, minio.MakeBucketOptions{}))
	return &Server{Config: config, PID: server.Process.Pid}
}

func freePorts(t testing.TB, count int) (ports []int) {
	for range count {
		listener := testenv.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}
