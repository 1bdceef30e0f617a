package agent

import (
	"encoding/binary"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func TestAnOlderAgentSeesOnlyRequestsThatItCanHonour(t *testing.T) {
	for name, c := range map[string]struct {
		request Request
		seen    bool
	}{
		"a plain command":    {Request{Start: &Start{ID: "c", Shell: "true", User: "user"}}, true},
		"a plain write":      {Request{File: &File{Verb: FileWrite, User: "user", Labels: Labels{}}}, true},
		"a tag":              {Request{Start: &Start{Tag: "a"}}, false},
		"a folder from home": {Request{Start: &Start{FromHome: true}}, false},
		"base variables":     {Request{Start: &Start{BaseEnv: map[string]string{"A": ""}}}, false},
		"the usual user":     {Request{Start: &Start{User: UsualUser}}, false},
		"that user's file":   {Request{File: &File{User: UsualUser}}, false},
		"labels":             {Request{File: &File{Labels: Labels{"a": ""}}}, false},
		"details":            {Request{File: &File{Detail: true}}, false},
		"entries":            {Request{File: &File{WithEntries: true}}, false},
	} {
		c.request.Data = []byte("data")
		payload := c.request.Frame().payload()
		var older struct{ Start, File any }
		if err := json.Unmarshal(payload[4:4+binary.BigEndian.Uint32(payload)], &older); err != nil || (older.Start != nil || older.File != nil) != c.seen {
			t.Errorf("%s: an older agent reads %+v, %v", name, older, err)
		}
		if got, err := ParseRequest(c.request.Frame()); err != nil || !c.seen && !reflect.DeepEqual(got, c.request) {
			t.Errorf("%s: this agent reads %+v, %v", name, got, err)
		}
	}
}

func TestAnOlderAgentsRefusalSaysWhatToDo(t *testing.T) {
	client, pool, _ := guestThat(says(newFrame(KindError, []byte(`{"code": "`+CodeInvalid+`", "message": "this sandbox's agent does not know the operation"}`)), true))
	defer pool.Close()
	if _, err := client.Find(t.Context(), Selector{PID: 2}); !HasCode(err, CodeInvalid) || !strings.Contains(err.Error(), "reboot the sandbox") {
		t.Errorf("got %v", err)
	}
}
