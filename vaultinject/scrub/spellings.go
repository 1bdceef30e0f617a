package scrub

import (
	"encoding/base64"
	"slices"
	"strings"
)

// Encoders disagree on what to escape, so each common choice is listed.
var (
	strictURL       = bothCases(urlEscaper("-_.~", false))
	slashKeepingURL = bothCases(urlEscaper("-_.~/", false)) // Python's quote

	phpJSON         = jsonEscaper(`/`, "", true)
	dotnetJSON      = upperCase(lowerDotnetJSON)
	lowerDotnetJSON = jsonEscaper("", "\"&'+<>`\x7f", true)

	textEscapers = slices.Concat(
		strictURL,
		slashKeepingURL,
		bothCases(urlEscaper("-_.~", true)), // Go's QueryEscape
		bothCases(urlEscaper("-_.~$&+=:@", false)),           // Go's PathEscape
		bothCases(urlEscaper("-_.~$&+=:@/,;", false)),        // Go's URL.EscapedPath
		bothCases(urlEscaper("-_.~!*'()", false)),            // encodeURIComponent
		bothCases(urlEscaper("-_.~!*'()$&+=:@/,;?#", false)), // encodeURI
		bothCases(urlEscaper("-_.*", true)),                  // HTML forms, Java's URLEncoder
		[]*escaper{
			upperCase(urlEscaper(" !\"#$&'()*+,-./:;<=>?@[\\]^_`{|}~", false)), // grpc-message
			jsonEscaper("", "", false),                  // JSON.stringify, Jackson, serde
			jsonEscaper("", "\x7f", true),               // Python
			jsonEscaper("", "<>&\u2028\u2029", false),   // Go, Rails
			jsonEscaper("", "<>&='\u2028\u2029", false), // Gson
			jsonEscaper("/", "", false),                 // Foundation
			phpJSON, dotnetJSON, lowerDotnetJSON,
		},
	)
	base64Escapers = slices.Concat(strictURL, slashKeepingURL, []*escaper{phpJSON, dotnetJSON, lowerDotnetJSON})

	urlSafe = strings.NewReplacer("+", "-", "/", "_")
)

// appendSpellings adds the ways in which a reply may write the secret. Some
// may be empty or alike.
func appendSpellings(needles []string, secret string) []string {
	needles = appendEscaped(needles, secret, textEscapers)
	for offset := range 3 {
		core := base64Core(secret, offset)
		needles = appendEscaped(needles, core, base64Escapers)
		needles = append(needles, urlSafe.Replace(core))
	}
	return needles
}

// base64Core returns the characters that depend on the secret alone when it
// follows offset other bytes. The character at each end that it shares with its
// neighbours is left out, and shows at most four of its bits.
func base64Core(secret string, offset int) string {
	encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), secret...))
	first, end := (offset*8+5)/6, (offset+len(secret))*8/6
	return encoded[min(first, end):end]
}

// appendEscaped adds text and its escaped spellings. Most escapers agree on a
// given text, so they are first compared on its few distinct characters.
func appendEscaped(needles []string, text string, escapers []*escaper) []string {
	needles = append(needles, text)
	sample := punctuation(text)
	if sample == "" {
		return needles
	}
	seen := []string{sample}
	for _, e := range escapers {
		if escaped := e.escape(sample); !slices.Contains(seen, escaped) {
			seen = append(seen, escaped)
			needles = append(needles, e.escape(text))
		}
	}
	return needles
}

// punctuation returns the characters of text that some escaper may change,
// without repeating those in ASCII.
func punctuation(text string) string {
	var found []byte
	skip := alphanumeric
	for i := range len(text) {
		if c := text[i]; !skip[c] {
			found = append(found, c)
			skip[c] = c < 0x80
		}
	}
	return string(found)
}
