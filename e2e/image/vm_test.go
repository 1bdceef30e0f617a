package image_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/nested"
	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const (
	// The test has a network namespace to itself.
	sshAddress = "127.0.0.1:2222"
	// patience allows for two layers of emulation on a busy machine.
	patience = 20 * time.Minute
)

// vm is a machine that has booted the image. What it writes there is thrown away.
type vm struct {
	key    ssh.Signer
	ssh    *ssh.Client
	bootID string
	// seed is where it finds its first-boot configuration, and yurt.deb.
	seed string
}

func boot(t *testing.T, disk string) *vm {
	_, private, err := ed25519.GenerateKey(nil)
	Check(t, err)
	m := &vm{key: Must(ssh.NewSignerFromKey(private))(t)}
	userData := fmt.Sprintf("%s\nssh_authorized_keys: [%q]\n", Must(os.ReadFile("testdata/user-data.yaml"))(t), bytes.TrimSpace(ssh.MarshalAuthorizedKey(m.key.PublicKey())))
	seed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/yurt.deb" {
			http.ServeFile(w, r, deb())
			return
		}
		fmt.Fprint(w, map[string]string{"/meta-data": "instance-id: test", "/user-data": userData}[r.URL.Path])
	}))
	t.Cleanup(seed.Close)
	m.seed = strings.Replace(seed.URL, "127.0.0.1", "10.0.2.2", 1) + "/"

	data, console := Must(os.Create(work("data.raw")))(t), Must(os.Create(work("console.log")))(t)
	Check(t, data.Truncate(64<<30))
	qemu := exec.Command("nice", "-n", "15", Must(setup.Find("qemu-system-x86_64"))(t),
		"-nodefaults", "-no-user-config", "-display", "none", "-serial", "stdio",
		"-machine", "q35", "-accel", "tcg", "-cpu", nested.CPU, "-smp", "1", "-m", "6144", "-device", "virtio-rng-pci",
		"-drive", "if=virtio,format=raw,snapshot=on,file="+disk, "-drive", "if=virtio,format=raw,cache=unsafe,file="+data.Name(),
		"-nic", "user,model=virtio-net-pci,hostfwd=tcp:"+sshAddress+"-:22",
		"-smbios", "type=1,serial=ds=nocloud-net;s="+m.seed)
	qemu.Stdout, qemu.Stderr, qemu.SysProcAttr = console, console, diesWithTheTest()
	keyboard := Must(qemu.StdinPipe())(t)
	Check(t, qemu.Start())
	go nested.Nudge(keyboard)
	t.Cleanup(func() {
		if t.Failed() {
			if m.ssh != nil {
				journal, _ := m.try("journalctl --no-pager --lines=150 --unit='yurt*' --unit='nomad*' --unit=consul --unit=vault")
				t.Logf("the journal ends with:\n%s", journal)
			}
			text, _ := os.ReadFile(console.Name())
			// The login prompt echoes each nudge.
			text = bytes.ReplaceAll(text, []byte{0x11}, nil)
			t.Logf("the console ends with:\n%s", text[max(0, len(text)-4000):])
		}
		_ = qemu.Process.Kill()
		_, _, _ = qemu.Wait(), data.Close(), console.Close()
	})
	m.connect(t)
	return m
}

// connect returns when the machine has finished a boot that it had not been connected to.
func (m *vm) connect(t *testing.T) {
	await(t, func() error {
		conn, err := net.Dial("tcp", sshAddress)
		if err != nil {
			return err
		}
		// QEMU keeps a connection open whether or not the machine is there.
		giveUp := time.AfterFunc(time.Minute, func() { _ = conn.Close() })
		config := &ssh.ClientConfig{User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(m.key)}, HostKeyCallback: ssh.InsecureIgnoreHostKey()}
		secure, channels, requests, err := ssh.NewClientConn(conn, sshAddress, config)
		if err != nil {
			return err
		}
		m.ssh = ssh.NewClient(secure, channels, requests)
		bootID, err := m.try("cat /proc/sys/kernel/random/boot_id")
		if err != nil || bootID == m.bootID || !giveUp.Stop() {
			return errors.Join(errors.New("the machine has not booted"), err)
		}
		m.bootID = bootID
		return nil
	})
	if state, err := m.try("systemctl is-system-running --wait"); err != nil {
		t.Fatalf("the system is %s: %s", state, m.run(t, "systemctl --failed"))
	}
}

func (m *vm) reboot(t *testing.T) {
	// A moment later, so that the answer is not cut off.
	m.run(t, "systemd-run --on-active=5 --timer-property=AccuracySec=1 systemctl reboot")
	_ = m.ssh.Close()
	m.connect(t)
}

func (m *vm) try(script string) (string, error) {
	client := m.ssh
	defer time.AfterFunc(patience, func() { _ = client.Close() }).Stop()
	session, err := client.NewSession()
	if err != nil {
		return "", err
	}
	defer session.Close()
	output, err := session.CombinedOutput("set -eo pipefail; export CHECKPOINT_DISABLE=1; " + script)
	text := strings.TrimSpace(string(output))
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", script, err, text)
	}
	return text, err
}

func (m *vm) run(t *testing.T, script string) string {
	t.Helper()
	return Must(m.try(script))(t)
}

// eventually returns the output of the script's first success.
func (m *vm) eventually(t *testing.T, script string) (output string) {
	t.Helper()
	await(t, func() (err error) { output, err = m.try(script); return err })
	return output
}

// driver is what the host service would call.
func (m *vm) driver() hostapi.Client {
	return hostapi.Client{URL: "http://driver", HTTP: &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return m.ssh.DialContext(ctx, "unix", "/run/yurt/"+hostapi.SlotsSocket)
		},
	}}}
}

// await is Eventually for a machine that a poll costs seconds.
func await(t *testing.T, check func() error) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(3 * time.Second) {
		if err := check(); err == nil {
			return
		} else if time.Since(began) > patience {
			t.Fatal(err)
		}
	}
}
