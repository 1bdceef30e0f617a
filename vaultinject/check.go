package vaultinject

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/yurt-sandbox/yurt/api"
)

const (
	minValueBytes = 4
	maxValueBytes = 16 << 10
	maxTextBytes  = 1024
	maxRequests   = 1_000_000_000

	defaultWindowSeconds = 60
	maxWindowSeconds     = 86400
)

var (
	namePattern = regexp.MustCompile(`^\w[\w.-]{0,63}$`)

	errValueTooLarge = fmt.Errorf("is over %d KiB, more than servers take in a header", maxValueBytes>>10)
)

func invalid(format string, args ...any) error {
	return api.Problemf(api.CodeInvalidRequest, format, args...)
}

// CheckName refuses a name that is not safe as one segment of a Vault path.
func CheckName(name string) error {
	if !namePattern.MatchString(name) || strings.Contains(name, "..") {
		return invalid("a credential's name is 1 to 64 letters, digits, . _ and -, such as github-token; it cannot start with . or -, or have two dots in a row")
	}
	return nil
}

// Check returns the credential in its standard spelling with defaults filled in,
// or a Problem that names the field at fault and never quotes the value.
func Check(set api.SetCredential) (api.SetCredential, error) {
	var checked api.SetCredential
	var err, referenceErr, bindingErr, placeholderErr, limitErr error
	if checked.Value, err = checkSource(set); err != nil {
		return api.SetCredential{}, err
	}
	checked.Vault, referenceErr = checkReference(set.Vault)
	checked.Bindings, bindingErr = checkBindings(set.Bindings, checked.Value)
	checked.Placeholder, placeholderErr = checkPlaceholder(set.Placeholder, checked.Value)
	checked.RateLimit, limitErr = checkRateLimit(set.RateLimit)
	if err := cmp.Or(referenceErr, bindingErr, placeholderErr, limitErr); err != nil {
		return api.SetCredential{}, err
	}
	if set.ExpiresAt != nil {
		checked.ExpiresAt = new(set.ExpiresAt.UTC())
		if expired(checked.Terms) || checked.ExpiresAt.Year() > 9999 {
			return api.SetCredential{}, invalid("expires_at must be in the future; leave it out for a credential that does not expire")
		}
	}
	return checked, nil
}

func untilExpiry(terms api.Terms) time.Duration {
	if terms.ExpiresAt == nil {
		return math.MaxInt64
	}
	return time.Until(*terms.ExpiresAt)
}

func expired(terms api.Terms) bool { return untilExpiry(terms) <= 0 }

func checkSource(set api.SetCredential) (value string, err error) {
	switch {
	case set.Vault != nil && set.Value != "":
		return "", invalid("give value or vault, not both")
	case set.Vault != nil:
		return "", nil
	}
	value, err = cleanValue(set.Value)
	return value, valueProblem("value", err)
}

// valueProblem gives an error of cleanValue its subject.
func valueProblem(subject string, err error) error {
	switch {
	case errors.Is(err, errValueTooLarge):
		return api.Problemf(api.CodeTooLarge, "%s %v", subject, err)
	case err != nil:
		return invalid("%s %v", subject, err)
	}
	return nil
}

// cleanValue drops what comes along with a pasted secret. Its errors lack a subject.
func cleanValue(raw string) (string, error) {
	value, err := cleanLine(raw)
	if err == nil && len(value) < minValueBytes {
		return "", fmt.Errorf("is under %d bytes, too short to be told from other text in a reply", minValueBytes)
	}
	return value, err
}

// cleanLine is cleanValue for text of any length.
func cleanLine(raw string) (string, error) {
	const byteOrderMark = '\uFEFF'
	value := strings.TrimFunc(raw, func(r rune) bool { return unicode.IsSpace(r) || r == byteOrderMark })
	switch {
	case value == "":
		return "", errors.New("is empty; give the secret")
	case len(value) > maxValueBytes:
		return "", errValueTooLarge
	case !utf8.ValidString(value):
		return "", errors.New("is not UTF-8 text; encode it as the server expects, such as in base64")
	case strings.ContainsFunc(value, unicode.IsControl):
		return "", errors.New("has a line break or another control character inside, which would split a header; give it as one line")
	}
	return value, nil
}

func oneShortLine(text string) bool {
	return len(text) <= maxTextBytes && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

func checkReference(given *api.VaultReference) (*api.VaultReference, error) {
	if given == nil {
		return nil, nil
	}
	reference := api.VaultReference{Path: tidyPath(given.Path), Field: strings.TrimSpace(given.Field)}
	if err := checkPath(reference.Path); err != nil {
		return nil, invalid("vault.path: %v", err)
	}
	if reference.Field == "" || !oneShortLine(reference.Field) {
		return nil, invalid("vault.field must name the field that holds the secret, such as token")
	}
	return &reference, nil
}

func checkRateLimit(given *api.RateLimit) (*api.RateLimit, error) {
	if given == nil {
		return nil, nil
	}
	limit := *given
	limit.WindowSeconds = cmp.Or(limit.WindowSeconds, defaultWindowSeconds)
	switch {
	case limit.Requests == 0 && limit.PerSandbox == 0:
		return nil, invalid("rate_limit needs requests, per_sandbox or both; leave it out for no limit")
	case min(limit.Requests, limit.PerSandbox) < 0 || max(limit.Requests, limit.PerSandbox) > maxRequests:
		return nil, invalid("rate_limit.requests and rate_limit.per_sandbox are from 1 to %d", maxRequests)
	case limit.WindowSeconds < 0 || limit.WindowSeconds > maxWindowSeconds:
		return nil, invalid("rate_limit.window_seconds is from 1 to %d", maxWindowSeconds)
	}
	return &limit, nil
}
