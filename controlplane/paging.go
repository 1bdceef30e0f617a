package controlplane

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"time"

	"github.com/yurt-sandbox/yurt/api"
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

// pageOf takes up to one row more than limit, which shows that there is another page.
func pageOf[T any](rows []T, limit int, position func(last T) any) api.Page[T] {
	if len(rows) > limit {
		return api.Page[T]{Items: rows[:limit], NextCursor: writeCursor(position(rows[limit-1]))}
	}
	return api.Page[T]{Items: rows}
}

// describePage is pageOf for rows that callers see in another form.
func describePage[Row, Item any](rows []Row, limit int, position func(last Row) any, describe func(Row) Item) api.Page[Item] {
	page := pageOf(rows, limit, position)
	items := make([]Item, len(page.Items))
	for i, row := range page.Items {
		items[i] = describe(row)
	}
	return api.Page[Item]{Items: items, NextCursor: page.NextCursor}
}
