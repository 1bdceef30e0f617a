package setup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

const (
	createClusterConf = "/etc/postgresql-common/createcluster.conf"
	noClusterDropIn   = "/etc/postgresql-common/createcluster.d/zz-yurt-setup.conf"
)

var readsDropIns = regexp.MustCompile(`(?m)^\s*include_dir\s*=?\s*'(/etc/postgresql-common/)?createcluster\.d/?'`)

// aptPostgres installs PostgreSQL's programs without the cluster on port 5432
// that Debian's package would otherwise create and start.
type aptPostgres struct{}

func (aptPostgres) String() string { return apt{"postgresql"}.String() }

func (aptPostgres) unavailable(m *machine) error {
	if clusters, _ := filepath.Glob(m.system("/etc/postgresql/*/*/postgresql.conf")); len(clusters) > 0 {
		return fmt.Errorf("the package could start the existing cluster in %s", filepath.Dir(clusters[0]))
	}
	if conf, err := os.ReadFile(m.system(createClusterConf)); err == nil && !readsDropIns.Match(conf) {
		return fmt.Errorf("%s ignores createcluster.d, so the package would create a cluster", createClusterConf)
	}
	return m.lacks("apt-get")
}

func (aptPostgres) install(ctx context.Context, in *installer, t tool) (err error) {
	dropIn := in.system(noClusterDropIn)
	if err := mkdirPublic(filepath.Dir(dropIn)); err != nil {
		return err
	}
	const setting = "# Written by `yurt setup` while it installs PostgreSQL. Safe to remove.\ncreate_main_cluster = false\n"
	if err := os.WriteFile(dropIn, []byte(setting), 0o644); err != nil {
		return err
	}
	// Versions that the administrator installs later should get their usual cluster.
	defer func() { err = errors.Join(err, os.Remove(dropIn)) }()
	return apt{"postgresql"}.install(ctx, in, t)
}
