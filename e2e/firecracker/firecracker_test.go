// Package firecracker_test runs the other suites against real Firecracker, inside
// an emulated host whose KVM works.
package firecracker_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/internal/nested"
	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const (
	lifecycle = "TestAProcessSurvivesManySuspends TestForksShareMemoryAndNothingElse TestVolumes"
	agentWork = "TestFiles TestATerminalOverAWebSocket TestPorts TestE2BDataPathOnTheWire TestATemplateIsBuiltFromADockerfile"
)

func exactly(tests string) string { return "^(" + strings.ReplaceAll(tests, " ", "|") + ")$" }

func TestFirecracker(t *testing.T) {
	Check(t, Require())
	for _, program := range []string{"firecracker", "jailer"} {
		if _, err := setup.Find(program); err != nil {
			t.Skipf("\n\n*** FIRECRACKER WAS NOT RUN: there is no %s on PATH or in YURT_FIRECRACKER_DIR. Only QEMU was tested. ***\n", program)
		}
	}
	for _, suite := range []struct {
		name, binary, tests string
		cgroups, memoryMB   int
		// proof lists tests that must have run, so that a renamed one cannot pass unseen.
		proof string
	}{
		{"conformance on cgroup v2", "slot.test", ".", 2, 2048, "TestConfinement"},
		{"confinement on cgroup v1", "slot.test", "^TestConfinement$", 1, 2048, "TestConfinement"},
		{"REST and egress through Nomad", "e2e.test", "^(TestCreateAndRun|TestAPlainJob|TestContainment)$", 2, 4096, "TestCreateAndRun TestContainment"},
		{"suspends, forks and volumes through Nomad", "e2e.test", exactly(lifecycle), 2, 8192, lifecycle},
		{"files, terminals, ports and a template's build", "e2e.test", exactly(agentWork), 2, 8192, agentWork},
	} {
		t.Run(suite.name, func(t *testing.T) {
			if suite.proof == lifecycle || suite.proof == agentWork {
				SoakOnly(t)
			}
			env := []string{"YURT_TEST_HYPERVISOR=firecracker", "YURT_TEST_BIN=" + BinDir()}
			for _, name := range []string{"PATH", "YURT_FIRECRACKER_DIR", "YURT_TOOLS_DIR", "YURT_TEST_SOAK"} {
				env = append(env, name+"="+os.Getenv(name))
			}
			var output bytes.Buffer
			code := Must(nested.Run(t.Context(),
				nested.Options{CgroupVersion: suite.cgroups, MemoryMB: suite.memoryMB, Env: env, Output: io.MultiWriter(&output, t.Output())},
				filepath.Join(BinDir(), "tests", suite.binary), "-test.v", "-test.timeout=2h", "-test.run="+suite.tests))(t)
			Equal(t, "the exit code", code, 0)
			for name := range strings.FieldsSeq(suite.proof) {
				Contains(t, "the output", output.String(), "--- PASS: "+name+" ")
			}
			if suite.binary == "slot.test" {
				Contains(t, "the output", output.String(), fmt.Sprintf("firecracker on cgroup v%d", suite.cgroups))
			}
		})
	}
}
