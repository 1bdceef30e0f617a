package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestOutputIsReadAsJSONWouldBe(t *testing.T) {
	var ascii []byte
	for c := range byte(128) {
		ascii = append(ascii, c)
	}
	for _, data := range []string{
		string(Must(json.Marshal(api.NewOutput(ascii)))(t)), string(Must(json.Marshal(api.NewOutput([]byte("é€\u2028😀"))))(t)),
		`{"text":""}`, `{"text":"\\"}`, `{"text":"\\\""}`, `{"text":"a\/\u00E9\u0000"}`, `{"text":"\ud83d\ude00"}`, `{"text":"\ud83d"}`,
		`{"text":"a","later":"b"}`, `{"text":"a\\","later":"b"}`, `{ "text": "a" }`, `{"base64":"/wA="}`,
		`{"text":"}`, `{"text":"\"}`, `{"text":"\x41"}`, `{"text":"\u12"}`, `{"text":"\u+123"}`,
	} {
		var want api.Output
		malformed := json.Unmarshal([]byte(data), &want) != nil
		client := scripted(t, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, "event: stdout\ndata: %s\n\nevent: exit\ndata: {}\n\n", data)
		})
		var got strings.Builder
		_, err := client.Attach(t.Context(), "s", "c", api.Watcher{Stdout: &got})
		Equal(t, "whether "+data+" was refused", err != nil, malformed)
		Equal(t, "the output of "+data, got.String(), string(want.Bytes()))
	}
}
