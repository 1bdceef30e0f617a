package vaultinject_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

func (w *world) snapshotKey() (wrapped string, key []byte) {
	w.Helper()
	wrapped = Must(w.keeper.NewSnapshotKey(w.Context(), w.tenant.Project))(w)
	return wrapped, Must(w.keeper.SnapshotKey(w.Context(), w.tenant.Project, wrapped))(w)
}

func TestASnapshotKeyUnwrapsOnlyForItsProject(t *testing.T) {
	w := newWorld(t)
	project := w.tenant.Project
	wrapped, key := w.snapshotKey()
	_, second := w.snapshotKey()
	Equal(t, "its length", len(key), 32)
	Equal(t, "whether two keys are alike", bytes.Equal(key, second), false)

	// A change of the context's spelling would lose every stored snapshot.
	encode := base64.StdEncoding.EncodeToString
	direct := Must(w.vault.Operator.Logical().Write("yurt-grants/decrypt/snapshots", object{"ciphertext": wrapped, "context": encode(fmt.Append(nil, "project-", project))}))(t)
	Equal(t, "what Vault unwraps", direct.Data["plaintext"], any(encode(key)))

	wantProblem(t, errOf(w.keeper.SnapshotKey(t.Context(), project+1, wrapped)), api.CodeUnavailable, "another project's")
	for _, damaged := range []string{"", "nonsense", wrapped[:len(wrapped)-8], strings.Replace(wrapped, ":v1:", ":v9:", 1)} {
		wantProblem(t, errOf(w.keeper.SnapshotKey(t.Context(), project, damaged)), api.CodeUnavailable, "damaged")
	}
	for _, bad := range []int64{0, -1} {
		wantProblem(t, errOf(w.keeper.NewSnapshotKey(t.Context(), bad)), api.CodeInvalidRequest, "not a project's id")
		wantProblem(t, errOf(w.keeper.SnapshotKey(t.Context(), bad, wrapped)), api.CodeInvalidRequest, "not a project's id")
	}
}

func TestOnlyTheControlPlaneUsesSnapshotKeys(t *testing.T) {
	w := newWorld(t)
	wrapped, _ := w.snapshotKey()
	for who, client := range map[string]*vault.Client{"the gateway": w.vault.Gateway, "a sandbox": w.guest().Client()} {
		keeper := vaultinject.NewKeeper(client, w.vault.Mounts)
		wantDenied(t, who+" making a key", errOf(keeper.NewSnapshotKey(t.Context(), w.tenant.Project)))
		wantDenied(t, who+" unwrapping", errOf(keeper.SnapshotKey(t.Context(), w.tenant.Project, wrapped)))
	}
	control := w.vault.Control.Logical()
	for _, path := range []string{
		"encrypt/snapshots", "rewrap/snapshots", "datakey/plaintext/snapshots", "datakey/wrapped/other", "decrypt/other",
		"keys/snapshots", "keys/snapshots/config", "keys/snapshots/rotate", "keys/snapshots/trim", "restore/snapshots",
	} {
		wantDenied(t, "the control plane writing "+path, errOf(control.Write("yurt-grants/"+path, object{})))
	}
	for _, path := range []string{"export/encryption-key/snapshots", "backup/snapshots"} {
		wantDenied(t, "the control plane reading "+path, errOf(control.Read("yurt-grants/"+path)))
	}
}

func TestSnapshotKeysOutlastRotationAndSetup(t *testing.T) {
	w := newInstallation(t)
	m, operator := w.vault.Mounts, w.vault.Operator
	path := m.Transit + "/keys/snapshots"
	wrapped, key := w.snapshotKey()
	w.write(path+"/rotate", nil)
	w.write(path+"/config", object{"deletion_allowed": true})
	Check(t, vaultinject.Setup(t.Context(), operator, m))

	if errOf(operator.Logical().Delete(path)) == nil || errOf(operator.Logical().Read(m.Transit+"/export/encryption-key/snapshots")) == nil {
		t.Error("an operator deleted or exported the transit key")
	}
	Equal(t, "whether the old key is the same", bytes.Equal(Must(w.keeper.SnapshotKey(t.Context(), w.tenant.Project, wrapped))(t), key), true)
	newer, _ := w.snapshotKey()
	Contains(t, "a newer key", newer, "vault:v2:")
}

func TestSetupRefusesAWeakerWrappingKey(t *testing.T) {
	w := newInstallation(t)
	path := w.vault.Mounts.Transit + "/keys/snapshots"
	for _, weaker := range []object{{"derived": false}, {"derived": true, "exportable": true}} {
		w.write(path+"/config", object{"deletion_allowed": true})
		Must(w.vault.Operator.Logical().Delete(path))(t)
		w.write(path, weaker)
		Contains(t, fmt.Sprint("Setup with ", weaker), fmt.Sprint(vaultinject.Setup(t.Context(), w.vault.Operator, w.vault.Mounts)), "must be derived and not exportable")
	}
}
