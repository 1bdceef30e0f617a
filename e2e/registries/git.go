package registries

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	gitRepository = "/git/probe.git"
	gitPrints     = "hello from a commit"
	gitAuthor     = "-c user.name=Yurt -c user.email=yurt@example.test"
)

// The machine's own configuration might sign commits or rename branches.
var gitEnv = []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null"}

// Git is a smart-HTTP origin with one repository, under /git/.
type Git struct {
	repository string
	backend    cgi.Handler
}

// NewGit makes the repository in dir, with one commit on main.
func NewGit(ctx context.Context, dir string) (*Git, error) {
	program, err := exec.LookPath("git")
	if err != nil {
		return nil, err
	}
	g := &Git{
		repository: filepath.Join(dir, gitRepository),
		backend: cgi.Handler{
			Path: program, Args: []string{"-c", "http.receivepack=true", "http-backend"}, Dir: dir,
			Env: append([]string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}, gitEnv...),
		},
	}
	if _, err := g.run(ctx, "", "init", "--bare", "--initial-branch=main", g.repository); err != nil {
		return nil, err
	}
	commit := "commit refs/heads/main\ncommitter Yurt <yurt@example.test> 0 +0000\ndata <<END\n" + gitPrints + "\nEND\n"
	_, err = g.run(ctx, commit, "-C", g.repository, "fast-import")
	return g, err
}

// ServeHTTP reads the whole body first, since CGI has no chunked requests.
func (g *Git) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r = r.Clone(r.Context())
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	g.backend.ServeHTTP(w, r)
}

// LastMessage returns the message of the commit at the tip of branch.
func (g *Git) LastMessage(ctx context.Context, branch string) (string, error) {
	return g.run(ctx, "", "-C", g.repository, "log", "-1", "--format=%B", "refs/heads/"+branch, "--")
}

func (g *Git) run(ctx context.Context, stdin string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, g.backend.Path, args...)
	command.Env, command.Stdin = gitEnv, strings.NewReader(stdin)
	output, err := command.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", strings.Join(args, " "), err, output)
	}
	return strings.TrimSpace(string(output)), nil
}

// GitClone clones Git's repository, and prints the message of its first commit.
func GitClone(host string) Use {
	return use(gitPrints, "%s\ngit log --max-parents=0 --format=%%s", clone(host))
}

// GitPush clones, and makes branch a new commit with this message. The commit is
// larger than git's buffer, so it is sent without a length: chunked, in HTTP/1.1.
func GitPush(host, branch, message string) Use {
	return use("pushed", `%s
head -c 100000 /dev/urandom >noise
git add noise
git %s -c maintenance.auto=false commit --quiet --message %s
git -c http.postBuffer=65536 push --quiet --force origin HEAD:refs/heads/%s
echo pushed`, clone(host), gitAuthor, quote(message), quote(branch))
}

func clone(host string) string {
	return "export GIT_TERMINAL_PROMPT=0\ngit clone --quiet --template= --single-branch https://" + host + gitRepository + " ."
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
