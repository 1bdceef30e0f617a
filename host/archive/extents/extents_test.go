package extents

import (
	"fmt"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// The archive's tests put this package on a real volume.
func TestDifference(t *testing.T) {
	plain := func(start, end, shift int64) extent { return extent{Range{start, end}, shift, true} }
	flagged := extent{Range{0, 10}, 100, false}
	for name, c := range map[string]struct {
		a, b []extent
		want string
	}{
		"holes":               {nil, nil, "[]"},
		"the same blocks":     {[]extent{plain(2, 8, 100)}, []extent{plain(2, 8, 100)}, "[]"},
		"split by a write":    {[]extent{plain(0, 10, 100)}, []extent{plain(0, 4, 100), plain(4, 5, 900), plain(5, 10, 100)}, "[{4 5}]"},
		"the blocks, moved":   {[]extent{plain(0, 5, 100)}, []extent{plain(1, 6, 99)}, "[{0 1} {1 5} {5 6}]"},
		"a hole punched":      {[]extent{plain(0, 10, 100)}, []extent{plain(0, 7, 100)}, "[{7 10}]"},
		"a hole filled":       {nil, []extent{plain(3, 4, 100)}, "[{3 4}]"},
		"flagged on one side": {[]extent{plain(0, 10, 100)}, []extent{flagged}, "[{0 10}]"},
		"flagged on both":     {[]extent{flagged}, []extent{flagged}, "[{0 10}]"},
	} {
		Equal(t, name, fmt.Sprint(difference(c.a, c.b, Range{0, 10})), c.want)
		Equal(t, name+", reversed", fmt.Sprint(difference(c.b, c.a, Range{0, 10})), c.want)
	}
}
