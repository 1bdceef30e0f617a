package fleet_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const nextVersion = "99.0.0"

func (c *cluster) testUpgrade(t *testing.T) {
	next := filepath.Join(c.top, "next")
	build := exec.Command("go", "build", "-trimpath", "-ldflags=-s -X github.com/yurt-sandbox/yurt/internal/version.Number="+nextVersion,
		"-o", next+"/yurt/", "./cmd/yurt", "./cmd/nomad-driver-yurt")
	build.Dir, build.Env = Root(), append(os.Environ(), "CGO_ENABLED=0")
	outputOf(t, build)
	outputOf(t, exec.Command("tar", "-C", next, "-I", "gzip -1", "-cf", next+"/yurt.tar.gz", "yurt/yurt"))

	var finishes []func()
	var residents []string
	for _, host := range c.hosts {
		id := c.createOn(t, host, connected)[0]
		finishes, residents = append(finishes, c.count(t, id)), append(residents, id)
	}
	load := c.startLoad(t)

	// The control plane comes from an archive, and the hosts' services from their package.
	c.run(t, "control", "-var", "node_pool="+controlPool, "-var", "archive_url="+c.downloads+"/yurt.tar.gz",
		"-var", fmt.Sprintf("archive_sha256=%x", sha256.Sum256(Must(os.ReadFile(next+"/yurt.tar.gz"))(t))))
	c.awaitVersion(t, "control")
	for _, host := range c.hosts {
		outputOf(t, exec.Command("cp", "--remove-destination", next+"/yurt/yurt", filepath.Join(host.dir, "programs")))
		outputOf(t, exec.Command("cp", "--remove-destination", next+"/yurt/nomad-driver-yurt", host.path("plugins")))
		host.stop(t, "nomad", "INT")
		c.startNomadClient(t, host)
		Eventually(t, func() error {
			node, _, err := c.nomad.Nodes().Info(c.node(t, host).ID, nil)
			if err == nil && node.Attributes["driver.yurt.version"] != nextVersion {
				err = errors.New("the driver's version is " + node.Attributes["driver.yurt.version"])
			}
			return err
		})
	}
	for _, job := range []string{"host", "gateway"} {
		c.run(t, job, "-var", "release="+nextVersion)
		c.awaitVersion(t, job)
	}

	load.finish(t)
	for i, id := range residents {
		finishes[i]()
		c.wantInjection(t, id)
		Equal(t, "the changes of state that it has had", len(Must(c.SandboxEvents(t.Context(), id))(t)), 2)
		c.await(t, id, api.StateRunning, c.hosts[i])
	}
}

// awaitVersion waits for a job's deployment, and then asks each of its tasks' programs.
func (c *cluster) awaitVersion(t *testing.T, service string) {
	query := &nomad.QueryOptions{Namespace: serviceSpace}
	job, _, err := c.nomad.Jobs().Info("yurt-"+service, query)
	Check(t, err)
	Eventually(t, func() error {
		deployment, _, err := c.nomad.Jobs().LatestDeployment(*job.ID, query)
		if deployment == nil || deployment.JobVersion != *job.Version || deployment.Status != nomad.DeploymentStatusSuccessful {
			return errors.Join(fmt.Errorf("the deployment is %+v", deployment), err)
		}
		return nil
	})
	machines := c.hosts
	if service == "control" {
		machines = c.controls
	}
	for _, m := range machines {
		version := outputOf(t, m.command("sh", "-c", `"/proc/$(pgrep -u "$0" -x yurt)/exe" --version`, "yurt-"+service))
		Equal(t, "the version of "+service+" on "+m.name, strings.TrimPrefix(version, "yurt version "), nextVersion)
	}
}
