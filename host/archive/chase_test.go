package archive

import "strings"

// chase hands chunks from each generation to the next between a collector's calls, so
// that no listing shows who holds them. Chance alone rarely does that twice running.
func (w *world) chase() {
	collector, saver := w.startCollect(), &actor{done: true}
	for range 50 {
		if w.run(collector, 1); collector.done {
			collector = w.startCollect()
		}
		if w.random.IntN(25) == 0 || len(w.bucket.names(noticeRecord.folder)) > 0 && w.random.IntN(4) == 0 {
			w.passTime()
			w.run(w.startCollect(), []int{4, 100}[w.random.IntN(2)]) // the first deletes only what has expired
		}
		// Each leg takes a Save to just after it has borrowed, or to its end.
		for range []int{0, 0, 1, 1, 1, 2, 2}[w.random.IntN(7)] {
			if !saver.done && uploading(saver) {
				w.run(saver, 100)
				continue
			}
			saver = w.startSave()
			for !saver.done && !uploading(saver) {
				if w.run(saver, 1); w.random.IntN(40) == 0 {
					w.deleteAllBut(w.attempts[len(w.attempts)-1])
					w.run(w.startCollect(), 100)
				}
			}
			w.deleteAllBut(w.attempts[len(w.attempts)-1])
		}
	}
}

func uploading(a *actor) bool {
	return strings.HasPrefix(a.next, "put chunks") || strings.HasPrefix(a.next, "put manifests")
}

func (w *world) deleteAllBut(spared *attempt) {
	for _, old := range w.attempts {
		if !old.deleted && old != spared {
			w.run(w.startDelete(old), 1)
		}
	}
}
