// Package packer_test checks what can be checked without building an image. e2e/image builds one.
package packer_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/internal/packertest"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestBothSourcesValidate(t *testing.T) {
	if os.Getenv("YURT_TEST_FLEET") == "" {
		t.Skip("`make fleet` runs this")
	}
	templates, file := packertest.Templates(t), filepath.Join(t.TempDir(), "file")
	Check(t, os.WriteFile(file, nil, 0o600))
	validate := func(source string, variables ...string) (string, error) {
		// The default checksum is a URL, which validating would fetch.
		args := []string{"validate", "-only=" + source, "-var=deb=" + file, "-var=debian_image=" + file, "-var=debian_image_checksum=none"}
		for _, variable := range variables {
			args = append(args, "-var="+variable)
		}
		output, err := packertest.Command(t, append(args, templates)...).CombinedOutput()
		return string(output), err
	}
	for source, bad := range map[string]struct{ variable, complaint string }{
		"amazon-ebs.host": {`ssh_cidrs=["everyone"]`, "everyone"},
		"qemu.host":       {"format=floppy", "invalid format"},
	} {
		t.Run(source, func(t *testing.T) {
			for _, variables := range [][]string{nil, {"region=eu-west-1", "programs_dir=" + t.TempDir(), `environment={YURT_IMAGES_DIR="/srv/it's here"}`}} {
				if output, err := validate(source, variables...); err != nil {
					t.Errorf("with %q: %v: %s", variables, err, output)
				}
			}
			// A source that -only did not select would pass whatever it held.
			output, err := validate(source, bad.variable)
			Equal(t, "that a bad setting fails", err != nil, true)
			Contains(t, "the complaint", output, bad.complaint)
		})
	}
}

func TestTheImageHasTheReleasesThatSetUpPins(t *testing.T) {
	catalog := string(Must(os.ReadFile(filepath.Join(Root(), "internal/setup/catalog.go")))(t))
	var programs []string
	for line := range strings.Lines(string(Must(os.ReadFile("releases.txt"))(t))) {
		if fields := strings.Fields(line); len(fields) == 4 && fields[0] != "#" {
			programs = append(programs, fields[0])
			if !strings.Contains(catalog, `"`+fields[2]+`"`) {
				t.Errorf("`yurt setup` does not pin %s", fields[1])
			}
		}
	}
	Equal(t, "the programs", strings.Join(programs, " "), "firecracker jailer nomad consul vault")
}

func TestProvisioningWantsYurtsPackage(t *testing.T) {
	for complaint, args := range map[string][]string{"give it one argument": nil, "releases.txt is not Yurt's package": {"releases.txt"}} {
		output, err := exec.Command("./provision.sh", args...).CombinedOutput()
		Equal(t, "that it fails", err != nil, true)
		Contains(t, "the complaint", string(output), complaint)
	}
}
