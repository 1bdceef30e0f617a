package scrub

import (
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func noise(seed byte, size int) []byte {
	out := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(out)
	return out
}

func randomSecrets(count, size int) (secrets []string) {
	for i := range count {
		secrets = append(secrets, base64.StdEncoding.EncodeToString(noise(byte(i+1), size))[:size])
	}
	return secrets
}

func BenchmarkBody(b *testing.B) {
	const size = 16 << 20
	dozen := randomSecrets(12, 40)
	fill := func(unit string) string { return strings.Repeat(unit, size/len(unit)) }
	periodic := strings.Repeat("a", 16<<10)
	for _, c := range []struct {
		name    string
		secrets []string
		content string
	}{
		{"binary", dozen, string(noise(0, size))},
		{"json", dozen, fill(`{"id":12345,"name":"some package","tags":["stable","linux"]},`)},
		{"base64", dozen, base64.StdEncoding.EncodeToString(noise(0, size))},
		{"near misses", dozen, fill(dozen[0][:39] + dozen[1][:39])},
		{"all secrets", dozen, fill(strings.Join(dozen, " "))},
		{"periodic near miss", []string{periodic + "b"}, fill("a")},
		{"periodic overlap", []string{periodic}, fill("a")},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := New(c.secrets)
			b.SetBytes(int64(len(c.content)))
			b.ReportAllocs()
			for b.Loop() {
				r := rawReply(strings.NewReader(c.content))
				Check(b, s.Response(r))
				Must(io.Copy(io.Discard, r.Body))(b)
			}
		})
	}
}

func BenchmarkSmallReply(b *testing.B) {
	for _, c := range []struct{ count, size int }{{1, 40}, {12, 40}, {1, 16 << 10}, {12, 16 << 10}} {
		b.Run(fmt.Sprintf("%d secrets of %d bytes", c.count, c.size), func(b *testing.B) {
			secrets := randomSecrets(c.count, c.size)
			b.ReportAllocs()
			for b.Loop() {
				r := rawReply(strings.NewReader("{}"), "Content-Type", "application/json")
				Check(b, New(secrets).Response(r))
				Must(io.Copy(io.Discard, r.Body))(b)
			}
		})
	}
}
