package scrub

import (
	"runtime"
	"testing"
	"weak"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestCacheReusesAScrubberOnlyForTheSameSecrets(t *testing.T) {
	var cache Cache
	first, both := cache.For([]string{secret}), cache.For([]string{secret, twin})
	Equal(t, "whether it was reused", cache.For([]string{secret}) == first, true)
	Equal(t, "the text under one secret", first.Text(secret+twin), stars+twin)
	Equal(t, "the text under both", both.Text(secret+twin), stars+stars)
}

func TestAnIdleCacheHoldsNothing(t *testing.T) {
	cache := new(Cache)
	held := weak.Make(cache.For([]string{secret}))
	runtime.GC()
	Equal(t, "whether it was let go", held.Value() == nil, true)
	Equal(t, "the text afterwards", cache.For([]string{secret}).Text(secret), stars)
}
