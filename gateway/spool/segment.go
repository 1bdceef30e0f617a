package spool

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

type segment struct {
	name  string
	bytes int
	held  map[string]int
}

// begin opens a new segment. Names give the order after a restart, so they rise
// even if the clock is set back.
func (s *Spool) begin() (err error) {
	s.newest = max(s.newest+1, time.Now().UnixNano())
	name := fmt.Sprintf("%020d%s", s.newest, suffix)
	if s.open, err = os.OpenFile(filepath.Join(s.dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
		return err
	}
	s.segments = append(s.segments, &segment{name: name, held: map[string]int{}})
	return nil
}

// read skips a line that a power cut or a full disk left unfinished.
func (s *Spool) read(name string, each func(event api.AuditEvent, size int)) error {
	text, err := os.ReadFile(filepath.Join(s.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for line := range bytes.Lines(text) {
		var event api.AuditEvent
		if json.Unmarshal(line, &event) == nil {
			each(event, len(line))
		}
	}
	return err
}

func flush(file *os.File) {
	_ = file.Sync()
	_ = file.Close()
}
