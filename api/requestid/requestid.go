// Package requestid carries an API request's id to the services that work on it.
package requestid

import (
	"context"
	"net/http"
	"regexp"
)

const (
	// Header has the id, in an answer of the API and in a call between services.
	Header        = "X-Request-Id"
	routineHeader = "Yurt-Routine"
)

// Tag is what goes with each call that is made for a request. Background work has the zero Tag.
type Tag struct {
	ID string
	// Routine marks a request that callers repeat often, whose success is not worth a line of a log.
	Routine bool
}

type tagKey struct{}

// With returns a context whose calls carry tag.
func With(ctx context.Context, tag Tag) context.Context { return context.WithValue(ctx, tagKey{}, tag) }

// Of returns the tag that With gave ctx.
func Of(ctx context.Context) Tag {
	tag, _ := ctx.Value(tagKey{}).(Tag)
	return tag
}

// Write puts the tag in a call's header.
func (t Tag) Write(header http.Header) {
	if t.ID != "" {
		header.Set(Header, t.ID)
	}
	if t.Routine {
		header.Set(routineHeader, "1")
	}
}

// wellFormed admits UUIDs, and the trace ids of the usual proxies.
var wellFormed = regexp.MustCompile(`^[A-Za-z0-9._:=+/-]{1,128}$`)

// Read is the reverse of Write. It drops an id that is not well formed.
func Read(header http.Header) Tag {
	if id := header.Get(Header); wellFormed.MatchString(id) {
		return Tag{ID: id, Routine: header.Get(routineHeader) != ""}
	}
	return Tag{}
}
