package setup

import "testing"

const vaultInMirror = "/registry.test/hashicorp/vault/5.9.0/linux_amd64/terraform-provider-vault_v5.9.0"

func (f *fixture) wantMirror(want string) {
	f.t.Helper()
	path, err := f.find("terraform-provider-vault")
	must(f.t, err)
	if got, err := mirrorOf(path); got != f.system(want) {
		f.t.Fatalf("the mirror is %q, %v; want %q", got, err, f.system(want))
	}
}

func TestAProviderComesFromCondaAsAMirror(t *testing.T) {
	const mirror = "/opt/yurt/tools/conda/terraform-provider-vault/plugins"
	f := newFixture(t, catalogued("terraform-provider-vault"))
	f.program("/path/terraform-provider-vault", "") // no mirror, so of no use
	f.program("/path/micromamba", "provide "+mirror+vaultInMirror)
	must(t, f.setUp(Test))
	f.wantMirror(mirror)
}

func TestWithoutCondaTerraformDownloadsAProvider(t *testing.T) {
	const mirror = "/opt/yurt/tools/terraform/terraform-provider-vault/.terraform/providers"
	f := newFixture(t, catalogued("terraform-provider-vault"))
	f.program("/path/terraform", `grep -q '"hashicorp/vault", "version": "5.9.0"' "${1#-chdir=}/main.tf.json" && provide `+mirror+vaultInMirror+"_x5")
	f.noDownloads = true
	wantError(t, f.setUp(Test), "micromamba is not installed", "YURT_NO_DOWNLOADS")
	f.noDownloads = false
	must(t, f.setUp(Test))
	f.wantMirror(mirror)
}

func TestAPackageWithoutItsProviderLeavesNothing(t *testing.T) {
	f := newFixture(t, catalogued("terraform-provider-vault"))
	f.program("/path/micromamba", "provide /opt/yurt/tools/conda/terraform-provider-vault/bin/other")
	wantError(t, f.setUp(Test), "0 copies of version 5.9.0")
	f.wantNothingInstalled()
}

func TestAnOldTerraformIsPassedOver(t *testing.T) {
	f := newFixture(t, catalogued("terraform"))
	f.program("/home/bin/terraform", "echo Terraform v1.9.8")
	_, err := f.find("terraform")
	wantError(t, err, "older than 1.11", "yurt setup --for test")
	f.wantFound("terraform", f.program("/path/terraform", "echo Terraform v1.11.0"))
}
