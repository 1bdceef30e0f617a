package upstream

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
)

// Certificates returns a file's certificates as PEM, and nothing else that it holds.
// It refuses a damaged one, which a pool would skip without a word.
func Certificates(file []byte) (string, error) {
	if _, err := x509.ParseCertificate(file); err == nil {
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: file})), nil
	}
	const begin = "-----BEGIN CERTIFICATE-----"
	// Line by line, since a certificate that is pasted from YAML or mail is indented.
	var tidy, kept []byte
	for _, line := range bytes.FieldsFunc(file, func(r rune) bool { return r == '\r' || r == '\n' }) {
		tidy = append(append(tidy, bytes.TrimSpace(line)...), '\n')
	}
	parts := bytes.Split(tidy, []byte(begin))[1:]
	for i, part := range parts {
		block, _ := pem.Decode(append([]byte(begin), part...))
		if block == nil || block.Type != "CERTIFICATE" {
			return "", fmt.Errorf("certificate %d is cut short or damaged", i+1)
		}
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return "", fmt.Errorf("certificate %d: %w", i+1, err)
		}
		kept = append(kept, pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes})...)
	}
	if bytes.Count(tidy, []byte("-----END CERTIFICATE-----")) > len(parts) {
		return "", errors.New("a certificate lacks its first line, " + begin)
	}
	if len(parts) == 0 {
		return "", errors.New("it holds no certificate, which in PEM starts with " + begin)
	}
	return string(kept), nil
}
