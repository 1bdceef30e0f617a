package scrub

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// seedRapid makes a failure repeat, unless -rapid.seed asks for other cases.
func seedRapid(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		Check(t, flag.Set("rapid.seed", "1"))
	}
}

func longestProperPrefix(needles []string, text string) (longest int) {
	for _, needle := range needles {
		for n := 1; n < len(needle); n++ {
			if strings.HasSuffix(text, needle[:n]) {
				longest = max(longest, n)
			}
		}
	}
	return longest
}

func TestAnyChunkingMatchesTheReference(t *testing.T) {
	seedRapid(t)
	// So few letters make needles overlap themselves and each other.
	words := rapid.StringOfN(rapid.RuneFrom([]rune("ab/")), 1, 9, -1)
	rapid.Check(t, func(t *rapid.T) {
		set := New(rapid.SliceOfN(words, 1, 4).Draw(t, "secrets")).needles
		pieces := rapid.OneOf(words, rapid.SampledFrom(set.sorted))
		text := strings.Join(rapid.SliceOfN(pieces, 0, 40).Draw(t, "pieces"), "")

		m := newMasker(set)
		var out []byte
		for sent := 0; sent < len(text); {
			size := rapid.IntRange(1, len(text)-sent).Draw(t, "size")
			out = m.write(out, []byte(text[sent:sent+size]))
			sent += size
			if held, want := sent-len(out), longestProperPrefix(set.sorted, text[:sent]); held != want {
				t.Fatalf("%d bytes of %q are held, want %d", held, text[:sent], want)
			}
		}
		if got, want := string(m.flush(out)), maskByBruteForce(set.sorted, text); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestHarmlessTails(t *testing.T) {
	for _, c := range []struct {
		needles []string
		tail    string
		want    bool
	}{
		{[]string{secret}, "", false},
		{[]string{secret}, secret[:4], true},
		{[]string{secret}, secret[:5], false},
		{[]string{"12345678"}, "12", true},
		{[]string{"1234567"}, "12", false},
		{[]string{secret, "sk-short"}, "sk-", false},
		{[]string{secret, "k-12"}, "sk-", false},
	} {
		m := newMasker(newNeedleSet(c.needles))
		m.write(nil, []byte("> "+c.tail))
		Equal(t, "harmlessness of "+c.tail, m.holdsHarmlessTail(), c.want)
	}
}

func TestDrippedSecretShowsFourBytesAtMost(t *testing.T) {
	m := newMasker(scrubber.needles)
	var out []byte
	for _, c := range []byte(secret) {
		if out = m.write(out, []byte{c}); m.holdsHarmlessTail() {
			out = m.flush(out)
		}
	}
	Equal(t, "the output", string(m.flush(out)), secret[:4]+stars[4:])
}

func TestEndlessOverlapNeedsBoundedMemory(t *testing.T) {
	long := strings.Repeat("wxyz", 4<<10)
	m := newMasker(newNeedleSet([]string{long, "x"}))
	var out []byte
	for range 256 {
		out = m.write(out[:0], []byte(long))
		if len(m.held) >= len(long) || len(m.matches) > 2 || len(m.automaton.states) > len(long)+2 {
			t.Fatalf("%d bytes, %d matches and %d states are kept", len(m.held), len(m.matches), len(m.automaton.states))
		}
	}
	Equal(t, "what is left unmasked", strings.Trim(string(out), "*"), "")
}

func FuzzMasker(f *testing.F) {
	f.Add(secret, "abab", "ababab "+secret+twin, uint8(2))
	f.Add("a", "\xff/é", `\ufffd\/\u00e9 %FF%2F%C3%A9`, uint8(0))
	f.Fuzz(func(t *testing.T, first, second, text string, size uint8) {
		set := New([]string{first, second}).needles
		if !slices.Contains(set.sorted, first) && first != "" {
			t.Fatal("the secret is not a needle")
		}
		got := Must(filterInChunks(unframed{newMasker(set)}, []byte(text), int(size)+1))(t)
		Equal(t, "the output", string(got), maskByBruteForce(set.sorted, text))
	})
}
