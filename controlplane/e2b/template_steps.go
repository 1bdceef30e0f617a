package e2b

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/recipe"
)

var (
	e2bBaseImage = regexp.MustCompile(`^((index\.)?docker\.io/)?e2bdev/base(:latest)?$`)
	// sdkPortCheck is what each SDK's wait_for_port writes.
	sdkPortCheck = regexp.MustCompile(`^(?:ss -tuln \| grep :(\d{1,5})|\[ -n "\$\(ss -Htuln sport = :(\d{1,5})\)" \])$`)
)

type templateDefinition struct {
	FromImage    string            `json:"fromImage"`
	FromTemplate string            `json:"fromTemplate"`
	Registry     *templateRegistry `json:"fromImageRegistry"`
	Force        bool              `json:"force"`
	Steps        []templateStep    `json:"steps"`
	StartCmd     string            `json:"startCmd"`
	ReadyCmd     string            `json:"readyCmd"`
}

type templateRegistry struct {
	Type               string `json:"type"`
	Username           string `json:"username"`
	Password           string `json:"password"`
	ServiceAccountJSON string `json:"serviceAccountJson"`
	AWSAccessKeyID     string `json:"awsAccessKeyId"`
	AWSSecretAccessKey string `json:"awsSecretAccessKey"`
	AWSRegion          string `json:"awsRegion"`
}

type templateStep struct {
	Type      string   `json:"type"`
	Args      []string `json:"args"`
	FilesHash string   `json:"filesHash"`
	Force     bool     `json:"force"`
	// These told the SDK how to upload.
	ForceUpload     bool `json:"forceUpload"`
	ResolveSymlinks bool `json:"resolveSymlinks"`
	Gzip            bool `json:"gzip"`
}

func (in templateDefinition) translate() (start controlplane.RecipeBuild, err error) {
	start = controlplane.RecipeBuild{
		Recipe:  recipe.Recipe{Image: in.FromImage, Template: in.FromTemplate, Start: in.StartCmd, Ready: portableReadyCheck(in.ReadyCmd)},
		NoCache: in.Force, Network: &api.Network{Allow: api.Hosts("*")},
	}
	if start.Start != "" && start.Ready == "" {
		start.Ready = "sleep 20"
	}
	if e2bBaseImage.MatchString(in.FromImage) && in.FromTemplate == "" {
		start.Image, start.Template = "", api.DefaultTemplate
	} else if in.Registry != nil {
		if start.Login, err = in.Registry.login(); err != nil {
			return start, err
		}
	}
	for i, step := range in.Steps {
		translated, ok := step.translate()
		if !ok {
			return start, invalid("step %d: Yurt does not support %.32q with these %d arguments; the steps are RUN, COPY, ENV, WORKDIR and USER", i+1, step.Type, len(step.Args))
		}
		start.Steps = append(start.Steps, translated)
	}
	return start, nil
}

func (r templateRegistry) login() (*api.RegistryLogin, error) {
	switch r.Type {
	case "registry":
		return &api.RegistryLogin{Username: r.Username, Password: r.Password}, nil
	case "gcp":
		return &api.RegistryLogin{Username: "_json_key", Password: r.ServiceAccountJSON}, nil
	default:
		return nil, unsupported(fmt.Sprintf("a fromImageRegistry of type %.32q", r.Type), "give a user name and a password, such as AWS and what `aws ecr get-login-password` prints")
	}
}

func (in templateStep) translate() (step recipe.Step, ok bool) {
	count, args := len(in.Args), slices.Concat(in.Args, make([]string, 4))
	step.Fresh = in.Force
	switch strings.ToUpper(in.Type) {
	case "RUN":
		step.Run = &recipe.Run{Line: args[0], User: args[1]}
		return step, count == 1 || count == 2
	case "COPY":
		step.Copy = &recipe.Copy{Hash: in.FilesHash, Pattern: args[0], Dest: args[1], Owner: args[2], Mode: args[3]}
		return step, count >= 2 && count <= 4
	case "ENV":
		for i := 0; i < count; i += 2 {
			step.Env = append(step.Env, recipe.Variable{Name: args[i], Value: args[i+1]})
		}
		return step, count > 0 && count%2 == 0
	case "WORKDIR":
		step.WorkDir = args[0]
	case "USER":
		step.User = args[0]
	default:
		return step, false
	}
	return step, count == 1 && args[0] != ""
}

// portableReadyCheck asks the kernel about a port itself. E2B installs ss in every image, and Yurt installs nothing.
func portableReadyCheck(line string) string {
	match := sdkPortCheck.FindStringSubmatch(line)
	if match == nil {
		return line
	}
	port, _ := strconv.Atoi(match[1] + match[2])
	return fmt.Sprintf(`grep -qs ':%04X 0*:0000 ' /proc/net/tcp* /proc/net/udp*`, port)
}
