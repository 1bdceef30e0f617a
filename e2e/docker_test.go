package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/e2e/testnet"
	"github.com/yurt-sandbox/yurt/internal/image"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// importTools makes an image of the guest's own bash and curl, with no certificates in it.
const importTools = `set -e; programs="/bin/bash /bin/sh /usr/bin/curl"
tar -ch $programs $(ldd $programs | grep -o '/[^ :]*\.so[^ ]*' | sort -u) 2>/dev/null | docker import - tools`

// The lines with a certificate in them are those of docs/docker.md.
const (
	trustGateway = `-v "$SSL_CERT_FILE:/yurt-ca.pem:ro" -e SSL_CERT_FILE=/yurt-ca.pem -e CURL_CA_BUNDLE=/yurt-ca.pem`
	buildSecret  = `set -e; cd "$(mktemp -d)"; cat >Dockerfile <<'END'
FROM tools
RUN --mount=type=secret,id=ca,target=/yurt-ca.pem,mode=0444 \
    SSL_CERT_FILE=/yurt-ca.pem CURL_CA_BUNDLE=/yurt-ca.pem curl -fsS https://docker.test/hello -o /fetched
END
DOCKER_BUILDKIT=1 docker build -q --secret "id=ca,src=$SSL_CERT_FILE" -t built . >/dev/null
docker run --rm --network none built bash -c 'echo $(</fetched) /*.pem'`
	buildClassic = `set -e; cd "$(mktemp -d)"; echo copied >note; printf 'FROM tools\nCOPY note /\nRUN echo ran >/result\n' >Dockerfile
docker build -q -t classic . >/dev/null; docker run --rm --network none classic bash -c 'echo $(</note) $(</result)'`
)

func TestDocker(t *testing.T) {
	SoakOnly(t)
	secret := store(t, client, api.Owner{}, "docker", boundTo("docker.test"))
	world.Serve("docker.test", demanding("Bearer "+secret, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") })))
	world.Serve("registry.docker.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v2/" {
			http.NotFound(w, r)
		}
	}))
	buildExample(t, image.Docker)
	id := create(t, api.CreateSandbox{Template: "docker"}).ID
	g := &guest{id: id, client: client}
	startDocker := func(t *testing.T) {
		daemon := background(t, id, api.RunCommand{Cmd: "exec dockerd 2>/var/log/docker.log"})
		for began := time.Now(); !strings.Contains(g.try(t, "docker version"), "Server:"); {
			if time.Since(began) > Patience || !Must(client.Command(t.Context(), id, daemon))(t).Running {
				t.Fatalf("Docker did not start: %s", g.try(t, "tail -n 20 /var/log/docker.log"))
			}
		}
	}
	echo := testnet.Public + ":" + testnet.EchoPort
	g.set(t, using("docker", "docker.test", "registry.docker.test", echo))
	sh(t, id, importTools)
	Equal(t, "the storage driver", sh(t, id, "docker info -f '{{.Driver}}'"), "overlay2")

	t.Run("a container on the bridge is held to the policy", func(t *testing.T) {
		got := g.try(t, "docker run --rm "+trustGateway+" tools sh -c 'curl -sS https://docker.test/hello; curl -sS https://refused.test/from-container; unset SSL_CERT_FILE CURL_CA_BUNDLE; curl -sS https://docker.test/untrusted'")
		for _, want := range []string{"hello", `"status":403`, "certificate"} {
			Contains(t, "the output", got, want)
		}
		neverArrived(t, "/from-container", "/untrusted")
	})
	t.Run("the daemon trusts the gateway", func(t *testing.T) {
		g.try(t, "docker pull registry.docker.test/absent")
		arrived(t, "/v2/absent/manifests/latest")
	})
	t.Run("both builders work", func(t *testing.T) {
		Equal(t, "BuildKit's image", sh(t, id, buildSecret), "hello /*.pem")
		Equal(t, "the classic builder's image", sh(t, id, buildClassic), "copied ran")
	})

	t.Run("a container sleeps and forks with the sandbox", func(t *testing.T) {
		// It notes when its connection ends. It shares the guest's host name, and so can tell when it is in a fork.
		sh(t, id, `mkdir /notes; mkfifo /notes/tick; docker network create own
			docker run -d --name sleeper --uts host --network own -m 64m -v /notes:/notes `+trustGateway+` tools bash -c '
				exec 3<>/dev/tcp/`+testnet.Public+`/`+testnet.EchoPort+` 4<>/notes/tick; echo hi >&3; read <&3
				{ read <&3; echo >/notes/reset; } &
				read first </proc/sys/kernel/hostname; echo >/notes/up
				while read name </proc/sys/kernel/hostname; [ $name = $first ]; do read -t 0.1 <&4; done
				echo $SRANDOM$SRANDOM $EPOCHSECONDS $(curl -sS https://docker.test/hello) >/notes/forked'
			until [ -e /notes/up ]; do sleep 0.2; done`)
		group := sh(t, id, "echo /sys/fs/cgroup/docker/$(docker inspect -f '{{.Id}}' sleeper)")
		Equal(t, "its limit", sh(t, id, "cat "+group+"/memory.max"), fmt.Sprint(64<<20))
		// While the container lives, only its freezing changes this file.
		frozenBy := func(sleep func()) {
			t.Helper()
			background(t, id, api.RunCommand{Argv: []string{"python3", "-ISc", `import select, sys
events = open(sys.argv[1]); events.read(); open('/notes/watching', 'w')
changes = select.poll(); changes.register(events, select.POLLPRI); changes.poll(); open('/notes/froze', 'w')`, group + "/cgroup.events"}})
			sh(t, id, "until [ -e /notes/watching ]; do sleep 0.2; done; sleep 1; test ! -e /notes/froze")
			sleep()
			sh(t, id, "timeout 20 sh -c 'until [ -e /notes/froze ]; do sleep 0.2; done' && rm /notes/watching /notes/froze")
		}

		frozenBy(func() { Must(client.PauseSandbox(t.Context(), id))(t) })
		sh(t, id, "test ! -e /notes/reset")
		frozenBy(func() { Must(client.SuspendSandbox(t.Context(), id, api.Suspend{}))(t) })
		sh(t, id, "timeout 20 sh -c 'until [ -e /notes/reset ]; do sleep 0.2; done'")

		var children []api.Sandbox
		var began int64
		frozenBy(func() {
			began = time.Now().Unix()
			children = Must(client.ForkSandbox(t.Context(), id, api.Fork{Count: 2}))(t)
			for _, child := range children {
				deleteLater(t, child.ID)
			}
		})
		sh(t, id, "test ! -e /notes/forked")
		seen := map[string]bool{}
		for _, child := range children {
			var random, fetched string
			var at int64
			Must(fmt.Sscan(sh(t, child.ID, "until [ -s /notes/forked ]; do sleep 0.2; done; cat /notes/forked"), &random, &at, &fetched))(t)
			Equal(t, "whether a fork's container has the time", at >= began && at <= time.Now().Unix(), true)
			Equal(t, "what it fetched", fetched, "hello")
			seen[random] = true
		}
		Equal(t, "the forks' different random numbers", len(seen), 2)
	})

	t.Run("the daemon starts again after a boot from the disk", func(t *testing.T) {
		Must(client.RebootSandbox(t.Context(), id, api.Reboot{}))(t)
		startDocker(t)
		Equal(t, "the output", sh(t, id, "docker run --rm "+trustGateway+" built curl -sS https://docker.test/hello"), "hello")
	})
}
