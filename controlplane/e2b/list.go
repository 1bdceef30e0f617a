package e2b

import (
	"cmp"
	"context"
	"net/url"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/controlplane/store"
)

func (s *server) list(ctx context.Context, c call) error {
	cursor, limit, err := c.paging()
	search, searchErr := parseSearch(c.URL.Query())
	if err = cmp.Or(err, searchErr); err != nil {
		return err
	}
	page, err := s.service.SearchSandboxes(ctx, c.caller, search, cursor, limit)
	return answerPage(c, page, err, listingOf)
}

// listRunning is the first version of the list, which has no pages.
func (s *server) listRunning(ctx context.Context, c call) error {
	search, err := parseSearch(c.URL.Query())
	if err != nil {
		return err
	}
	search.States = statesOf["running"]
	page, err := s.service.SearchSandboxes(ctx, c.caller, search, "", maxPageSize)
	if page.NextCursor != nil {
		return invalid("over %d sandboxes match; /v2/sandboxes lists them in pages", maxPageSize)
	}
	return answerPage(c, page, err, listingOf)
}

func parseSearch(query url.Values) (search store.Search, err error) {
	for name := range strings.SplitSeq(cmp.Or(strings.Join(query["state"], ","), "running,paused"), ",") {
		if statesOf[name] == nil {
			return search, invalid("state is %.32q, and must be running or paused", name)
		}
		search.States = append(search.States, statesOf[name]...)
	}
	order := cmp.Or(query.Get("order"), "desc")
	if search.OldestFirst = order == "asc"; !search.OldestFirst && order != "desc" {
		return search, invalid("order is %.32q, and must be asc or desc", order)
	}
	if query.Has("startedAfter") {
		if search.CreatedSince, err = time.Parse(time.RFC3339, query.Get("startedAfter")); err != nil {
			return search, invalid("startedAfter must be a time such as 2030-01-31T12:00:00Z")
		}
	}
	search.Template = query.Get("template")
	search.Metadata, err = parseMetadata(query.Get("metadata"))
	return search, err
}

// parseMetadata reads a query string whose keys and values were escaped once more beforehand.
func parseMetadata(filter string) (map[string]string, error) {
	pairs, err := url.ParseQuery(filter)
	metadata := map[string]string{}
	for escaped, values := range pairs {
		key, keyErr := url.PathUnescape(escaped)
		value, valueErr := url.PathUnescape(values[0])
		if _, twice := metadata[key]; twice || len(values) > 1 {
			return nil, invalid("metadata has the key %.64q twice", key)
		}
		metadata[key], err = value, cmp.Or(err, keyErr, valueErr)
	}
	if err != nil {
		return nil, invalid("metadata must be a query string of escaped keys and values, such as user=abc&app=prod")
	}
	return metadata, nil
}
