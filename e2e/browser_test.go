package e2e_test

import (
	"bytes"
	"fmt"
	"image/color"
	"image/png"
	"net/http"
	"testing"

	"github.com/yurt-sandbox/yurt/internal/image"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestTheBrowserExample(t *testing.T) {
	SoakOnly(t)
	world.Serve("page.test", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `<!doctype html><body><h1>Hello</h1><script>document.body.style.background = "#123456"</script>`)
	}))
	buildExample(t, image.Browser, "--memory-mb", "2048")
	result := outcomeOf(t, yurt("run", "-t", "browser", "--allow", "page.test", "--", "screenshot", "https://page.test/"))
	picture, err := png.Decode(bytes.NewReader([]byte(result.stdout)))
	if err != nil {
		t.Fatalf("%v; it exited with %d: %s", err, result.code, result.stderr)
	}
	Equal(t, "the colour that the page's script set", color.RGBAModel.Convert(picture.At(640, 400)), color.Color(color.RGBA{0x12, 0x34, 0x56, 0xff}))
}
