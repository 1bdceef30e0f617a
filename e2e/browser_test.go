package e2e_test

import (
	"bytes"
	"fmt"
	"image/color"
	"image/png"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/e2e/registries"
	"github.com/yurt-sandbox/yurt/internal/image"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// The example is built on a base that has its packages already, and whose only source of
// packages is the tests' own.
func TestTheBrowserExample(t *testing.T) {
	if !Soak() {
		t.Skip("`make soak` runs this")
	}
	world.Serve("packages.test", registries.Apt())
	world.Serve("page.test", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `<!doctype html><body><h1>Hello</h1><script>document.body.style.background = "#123456"</script>`)
	}))
	prepared, log := build(t, api.BuildTemplate{
		Name: "prepared", Dockerfile: "FROM yurt/" + installFixture(t, image.Browser) + "\nRUN echo 'deb [trusted=yes] https://packages.test/apt /' >/etc/apt/sources.list",
	})
	t.Cleanup(func() { deleteBuilt(t, "prepared", "") })
	Equal(t, "the state after "+log, prepared.State, api.BuildReady)
	buildWithCLI(t, "browser", filepath.Join(Root(), "examples", "browser"), "--build-arg", "BASE=yurt/prepared", "--memory-mb", "2048", "--allow", "packages.test")
	t.Cleanup(func() { deleteBuilt(t, "browser", "") })

	result := outcomeOf(t, yurt("run", "-t", "browser", "--allow", "page.test", "--", "screenshot", "https://page.test/"))
	picture, err := png.Decode(bytes.NewReader([]byte(result.stdout)))
	if err != nil {
		t.Fatalf("%v; it exited with %d: %s", err, result.code, result.stderr)
	}
	Equal(t, "the colour that the page's script set", color.RGBAModel.Convert(picture.At(640, 400)), color.Color(color.RGBA{0x12, 0x34, 0x56, 0xff}))
}
