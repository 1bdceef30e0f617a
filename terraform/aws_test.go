package terraform_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/terraform/terraformtest"
)

func onlyForFleet(t *testing.T) {
	if os.Getenv("YURT_TEST_FLEET") != "1" {
		t.Skip("`make fleet` runs this")
	}
}

func TestAWS(t *testing.T) {
	onlyForFleet(t)
	m := terraformtest.Init(t, "aws", "aws", "random")
	Must(m.Run("fmt", "-check", "-recursive", ".."))(t)
	Must(m.Run("validate"))(t)
	report := Must(m.Run("test"))(t)
	Contains(t, "the report", report, `run "iam"... pass`)
	t.Log(report)
}

// Nomad and Terraform both ignore a variable in the environment that nothing declares.
func TestTheOperatorsVariablesAreDeclared(t *testing.T) {
	read := func(pattern string) string {
		var all strings.Builder
		for _, path := range Must(filepath.Glob(pattern))(t) {
			all.Write(Must(os.ReadFile(path))(t))
		}
		return all.String()
	}
	for prefix, files := range map[string]string{"NOMAD_VAR_": "../jobs/*.nomad.hcl", "TF_VAR_": "platform/*.tf"} {
		set := regexp.MustCompile(prefix+`(\w+)`).FindAllStringSubmatch(read("aws/outputs.tf")+read("aws/connect.sh"), -1)
		Equal(t, "whether any "+prefix+" is set", len(set) > 0, true)
		for _, name := range set {
			Equal(t, "whether "+name[0]+" is declared", strings.Contains(read(files), `variable "`+name[1]+`"`), true)
		}
	}
}
