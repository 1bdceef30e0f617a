package archive

import (
	"strings"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func (w *world) used() map[string]bool {
	used := map[string]bool{}
	for _, name := range w.bucket.names(manifestRecord.folder) {
		used[name] = true
		space := map[bool]Space{true: Templates(), false: acme}[strings.Contains(name, TemplatesName)]
		for _, c := range Must(parseEnvelope(name, w.bucket.objects[name]))(w.t).chunks {
			used[c.object(c.home(space).name)] = true
		}
	}
	return used
}

func (w *world) check() {
	if !w.suspect {
		return
	}
	w.suspect = false
	for name := range w.used() {
		if w.bucket.objects[name] == nil {
			w.t.Fatalf("%s is used and gone, after:\n%s", name, strings.Join(w.trace, "\n"))
		}
	}
}

func (w *world) settle() {
	for len(w.actors) > 0 {
		w.run(w.actors[w.random.IntN(len(w.actors))], 5)
	}
	w.passTime()
	w.now = w.now.Add(SaveLimit + ClaimSlack)
	s := w.store(nil)
	Must(s.Collect(w.t.Context()))(w.t)
	Equal(w.t, "the objects left", len(w.bucket.objects), len(w.used()))
	for _, a := range w.attempts {
		if a.saved.Manifest != nil && !a.deleted {
			wantStored(w.t, s, a.saved)
		}
	}
}
