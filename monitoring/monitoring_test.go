package monitoring_test

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// Debian's promtool refuses any config that uses Consul, so the whole-stack tests run the example instead.
func TestPromtoolPassesTheRules(t *testing.T) {
	for _, args := range [][]string{
		{"check", "rules", "alerts.yml"},
		{"test", "rules", "testdata/alerts_test.yml"},
	} {
		if output, err := exec.Command(Must(setup.Find("promtool"))(t), args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, output)
		}
	}
}

func TestEachAlertIsTestedAndDocumentedAndSaysWhatToDo(t *testing.T) {
	read := func(path string) string { return string(Must(os.ReadFile(path))(t)) }
	rules, tests, manual := read("alerts.yml"), read("testdata/alerts_test.yml"), read("../docs/monitoring.md")
	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(rules, -1)
	Equal(t, "the actions", len(regexp.MustCompile(`\n +action: \S`).FindAllString(rules, -1)), len(alerts))
	for _, alert := range alerts {
		Contains(t, "the rules' tests", tests, alert[1])
		Contains(t, "the manual", manual, alert[1])
	}
}
