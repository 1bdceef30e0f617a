package fleet_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// machine has its own network, processes, host name, /run and /var/lib. One link leads to
// the cluster's switch and another to the origins, so a partition leaves it the internet.
type machine struct {
	name, ip, dir string
	number        int
	init          *exec.Cmd
	// power ends it when it closes, as it does when this process dies.
	power io.Closer
}

func newMachine(t *testing.T, top, name string, number int) *machine {
	m := &machine{name: name, number: number, ip: fmt.Sprint("10.99.0.", number), dir: filepath.Join(top, name)}
	for _, dir := range []string{"lib", "programs", "logs"} {
		Check(t, os.MkdirAll(filepath.Join(m.dir, dir), 0o755))
	}
	t.Cleanup(func() { m.cutPower(t) })
	return m
}

func (m *machine) boot(t *testing.T) {
	t.Helper()
	// As the first process it reaps the others, and takes them with it.
	m.init = exec.Command("sh", "-ec", `hostname "$1"; mount -t proc proc /proc; mount -t tmpfs -o mode=755 run /run; mkdir /run/yurt
		mount --rbind "$0/lib" /var/lib; mount --bind "$0/programs" /usr/lib/yurt; echo; exec 3<&0; cat <&3 & wait $!`, m.dir, m.name)
	m.init.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS, Unshareflags: syscall.CLONE_NEWNS}
	m.init.Stderr, m.power = os.Stderr, Must(m.init.StdinPipe())(t)
	booted := Must(m.init.StdoutPipe())(t)
	Check(t, m.init.Start())
	Must(booted.Read(make([]byte, 1)))(t)
	uplink := func(end int) string { return fmt.Sprint("198.51.100.", 4*m.number+end) }
	ip(t, exec.Command("ip"), fmt.Sprintf(`link add c%d master switch up type veth peer name cluster netns %d
		link add u%[1]d up type veth peer name uplink netns %[2]d
		addr add %s/30 dev u%[1]d`, m.number, m.init.Process.Pid, uplink(1)))
	ip(t, m.command("ip"), fmt.Sprintf(`link set lo up
		link set cluster address 02:00:00:00:00:%02x up
		link set uplink up
		addr add %s/24 dev cluster
		addr add %s/30 dev uplink
		route add default via %s`, m.number, m.ip, uplink(2), uplink(1)))
}

func ip(t *testing.T, command *exec.Cmd, script string) {
	t.Helper()
	command.Args, command.Stdin = append(command.Args, "-batch", "-"), strings.NewReader(script+"\n")
	outputOf(t, command)
}

// partition drops its packets without a word, as a broken switch would.
func (m *machine) partition(t *testing.T) {
	ip(t, exec.Command("ip"), fmt.Sprintf("link set c%d nomaster", m.number))
}

func (m *machine) heal(t *testing.T) {
	ip(t, exec.Command("ip"), fmt.Sprintf("link set c%d master switch", m.number))
}

// cutPower takes the links first, or its kernel would reset each connection.
func (m *machine) cutPower(t *testing.T) {
	if m.init != nil {
		ip(t, exec.Command("ip"), fmt.Sprintf("link del c%d\nlink del u%[1]d", m.number))
		Check(t, errors.Join(m.power.Close(), m.init.Wait()))
		m.init = nil
	}
}

func (m *machine) command(argv ...string) *exec.Cmd {
	command := exec.Command("nsenter", append([]string{"--target", strconv.Itoa(m.init.Process.Pid), "--net", "--mount", "--pid", "--uts", "--"}, argv...)...)
	command.Env = []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin", "CHECKPOINT_DISABLE=1", "LC_ALL=C"}
	return command
}

func (m *machine) start(t *testing.T, service string, argv ...string) {
	t.Helper()
	outputOf(t, m.command(append([]string{"sh", "-c", `service=$1; shift; setsid "$@" >>"$0" 2>&1 </dev/null & echo $! >"/run/$service.pid"`,
		filepath.Join(m.dir, "logs", service), service}, argv...)...))
}

func (m *machine) stop(t *testing.T, service, signal string) {
	t.Helper()
	outputOf(t, m.command("sh", "-c", `read -r pid <"/run/$0.pid"; kill -s "$1" "$pid"; while kill -0 "$pid" 2>/dev/null; do sleep 0.05; done`, service, signal))
}

// path is where this process finds a file of the machine's /var/lib.
func (m *machine) path(parts ...string) string {
	return filepath.Join(m.dir, "lib", filepath.Join(parts...))
}

func (m *machine) write(t *testing.T, name, text string) (inside string) {
	t.Helper()
	Check(t, errors.Join(os.MkdirAll(filepath.Dir(m.path(name)), 0o755), os.WriteFile(m.path(name), []byte(text), 0o644)))
	return "/var/lib/" + name
}

// printLogs gives the end of its agents' logs and its tasks'.
func (m *machine) printLogs() {
	agents, _ := filepath.Glob(filepath.Join(m.dir, "logs", "*"))
	tasks, _ := filepath.Glob(m.path("nomad/alloc/*/alloc/logs/*.stderr.0"))
	for _, path := range append(agents, tasks...) {
		text, _ := os.ReadFile(path)
		fmt.Printf("--- the end of %s on %s\n%s\n", filepath.Base(path), m.name, text[max(0, len(text)-3000):])
	}
}

func outputOf(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v: %s%s", command, err, output, &stderr)
	}
	return strings.TrimSpace(string(output))
}

// taskLogCount counts a phrase in the logs of the machine's tasks of one name.
func (m *machine) taskLogCount(task, phrase string) (count int) {
	logs, _ := filepath.Glob(m.path("nomad/alloc/*/alloc/logs", task+".stderr.*"))
	for _, path := range logs {
		text, _ := os.ReadFile(path)
		count += strings.Count(string(text), phrase)
	}
	return count
}
