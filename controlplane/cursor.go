package controlplane

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"time"
)

// writeCursor holds a list's position itself, since the row there may be gone by the next page.
func writeCursor(position any) *string {
	return new(base64.RawURLEncoding.EncodeToString([]byte(asJSON(position))))
}

func readCursor(cursor string, position any) error {
	if cursor == "" {
		return nil
	}
	text, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil || bytes.Contains(text, []byte(`\u0000`)) || json.Unmarshal(text, position) != nil {
		return invalid("the cursor is not one that this list gave; start again without it")
	}
	return nil
}

// moment is a position in a list that is newest first.
type moment struct {
	At time.Time
	ID string
}

// newest comes before every row, whatever the clocks say.
func newest() moment { return moment{At: time.Now().AddDate(1, 0, 0)} }
