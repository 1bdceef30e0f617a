package scrub

import (
	"flag"
	"io"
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
	t.Run("short", func(t *testing.T) { matchTheReference(t, rapid.StringOfN(rapid.RuneFrom([]rune("ab/")), 1, 9, -1)) })
	t.Run("sieved", func(t *testing.T) {
		matchTheReference(t, rapid.StringOfN(rapid.RuneFrom([]rune("abcdefg/")), minStride+gramBytes-1, 2*maxStride, -1))
	})
}

func matchTheReference(t *testing.T, words *rapid.Generator[string]) {
	rapid.Check(t, func(t *rapid.T) {
		s := New(rapid.SliceOfN(words, 1, 4).Draw(t, "secrets"))
		set := s.needles
		pieces := rapid.OneOf(words, rapid.SampledFrom(set.sorted), rapid.StringMatching(`\.{0,70}`))
		text := strings.Join(rapid.SliceOfN(pieces, 0, 40).Draw(t, "pieces"), "")
		want := maskByBruteForce(set.sorted, text)
		if got := s.Text(text); got != want {
			t.Fatalf("got the text %q, want %q", got, want)
		}

		m := newMasker(set)
		var out []byte
		var chunks []io.Reader
		for sent := 0; sent < len(text); {
			size := rapid.IntRange(1, len(text)-sent).Draw(t, "size")
			out = m.write(out, []byte(text[sent:sent+size]))
			chunks = append(chunks, strings.NewReader(text[sent:sent+size]))
			sent += size
			if held, want := sent-len(out), longestProperPrefix(set.sorted, text[:sent]); held != want {
				t.Fatalf("%d bytes of %q are held, want %d", held, text[:sent], want)
			}
		}
		if got := string(m.flush(out)); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}

		// The reader's buffer decides whether each chunk is masked in place.
		r, read := rawReply(io.MultiReader(chunks...)), new(strings.Builder)
		err := s.Response(r)
		if err == nil {
			_, err = io.CopyBuffer(read, r.Body, make([]byte, rapid.IntRange(1, 300).Draw(t, "buffer")))
		}
		if err != nil || read.String() != want {
			t.Fatalf("got the body %q and %v, want %q", read, err, want)
		}
	})
}

func TestTheSieveMissesASecretAtNoOffset(t *testing.T) {
	for size := 1; size < 2*maxStride; size++ {
		secret := randomSecrets(1, size)[0]
		s := New([]string{secret})
		for offset := range 2 * maxStride {
			for _, tail := range []int{0, 2 * maxStride} {
				before, after := strings.Repeat(".", offset), strings.Repeat(".", tail)
				Equal(t, "the text", s.Text(before+secret+after), before+strings.Repeat("*", size)+after)
			}
		}
	}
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
