package e2b

import (
	"encoding/json"
	"fmt"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestATemplatesDefinitionBecomesARecipe(t *testing.T) {
	for definition, want := range map[string]string{
		`{"fromImage": "docker.io/e2bdev/base:latest"}`: `{"template":"base"}`,
		`{"fromImage": "e2bdev/base-2"}`:                `{"image":"e2bdev/base-2"}`,
		`{"startCmd": "x"}`:                             `{"start":"x","ready":"sleep 20"}`,
		`{"readyCmd": "ss -tuln | grep :80"}`:           `{"ready":"grep -qs ':0050 0*:0000 ' /proc/net/tcp* /proc/net/udp*"}`,
		`{"readyCmd": "ss -tuln | grep :80; x"}`:        `{"ready":"ss -tuln | grep :80; x"}`,

		`{"steps": [{"type": "RUN", "args": ["a\n$b", "root"], "force": true}]}`:             `{"steps":[{"run":{"line":"a\n$b","user":"root"},"fresh":true}]}`,
		`{"steps": [{"type": "COPY", "args": ["a", "b", "", "0755"], "filesHash": "h"}]}`:    `{"steps":[{"copy":{"hash":"h","pattern":"a","dest":"b","mode":"0755"}}]}`,
		`{"steps": [{"type": "ENV", "args": ["A", ""]}, {"type": "USER", "args": ["app"]}]}`: `{"steps":[{"env":[{"name":"A","value":""}]},{"user":"app"}]}`,

		`{"steps": [{"type": "ENV", "args": ["A"]}]}`:    `step 1: Yurt does not support "ENV" with these 1 arguments`,
		`{"steps": [{"type": "WORKDIR", "args": [""]}]}`: `step 1: Yurt does not support "WORKDIR"`,
		`{"steps": [{"type": "ADD"}]}`:                   `step 1: Yurt does not support "ADD"`,
	} {
		var in templateDefinition
		Check(t, json.Unmarshal([]byte(definition), &in))
		start, err := in.translate()
		got := string(Must(json.Marshal(start.Recipe))(t))
		if err != nil {
			got = err.Error()
		}
		Contains(t, "the recipe of "+definition, got, want)
	}
}

func TestABuildsNameAndTags(t *testing.T) {
	for _, c := range []struct {
		in   newBuild
		want string
	}{
		{newBuild{Name: "Web"}, "web [default latest]"},
		{newBuild{Alias: "web"}, "web [default latest]"},
		{newBuild{Name: "web:V1", Tags: []string{"v1", "prod"}}, "web [prod v1]"},
		{newBuild{Name: "web", Tags: []string{"latest"}}, "web [latest]"},
	} {
		draft := Must(c.in.draft())(t)
		Equal(t, fmt.Sprintf("the draft of %+v", c.in), fmt.Sprint(draft.Name, " ", yurtTags(draft.Tags)), c.want)
	}
}
