package controlplane

import (
	"encoding/base32"
	"strings"

	"github.com/google/uuid"
)

// E2B's SDKs need a build's id to be a UUID. Its 100 bits go in the bytes that a version 8 UUID leaves free.
var (
	idEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)
	freeBytes  = []int{0, 1, 2, 3, 4, 5, 7, 9, 10, 11, 12, 13, 14}
)

// BuildUUID is another spelling of a build's id.
func BuildUUID(id string) string {
	spelled := uuid.UUID{6: 0x80, 8: 0x80}
	bits, _ := idEncoding.DecodeString(strings.TrimPrefix(id, "b") + "a")
	for i := range min(len(bits), len(freeBytes)) {
		spelled[freeBytes[i]] = bits[i]
	}
	return spelled.String()
}

// BuildID undoes BuildUUID. It returns any other text as it is.
func BuildID(text string) string {
	spelled, _ := uuid.Parse(text)
	bits := make([]byte, len(freeBytes))
	for i, position := range freeBytes {
		bits[i] = spelled[position]
	}
	if id := "b" + idEncoding.EncodeToString(bits)[:20]; BuildUUID(id) == text {
		return id
	}
	return text
}
