package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestWhoMayUseAPort(t *testing.T) {
	id := createServing(t)
	url, token := exposeWithToken(t, id, webPort)
	cookie := "__Host-yurt=" + token.Token
	sibling := strings.Replace(url, "8000-", "8001-", 1)

	t.Run("a link becomes a cookie that the guest never sees", func(t *testing.T) {
		response := visit(t, http.MethodGet, url+"//other.test/?b=2&yurt_token="+token.Token+"&a=1", nil, "Sec-Fetch-Mode", "navigate")
		Equal(t, "the redirect", response.Header.Get("Location"), url+"//other.test/?b=2&a=1")
		Equal(t, "its referrer policy", response.Header.Get("Referrer-Policy"), "no-referrer")
		set := response.Cookies()[0]
		Equal(t, "whether it lasts the token's day", set.MaxAge > 23*3600 && set.MaxAge <= 24*3600+1, true)
		set.MaxAge = 0
		Equal(t, "the cookie", set.String(), cookie+"; Path=/; HttpOnly; Secure; SameSite=None; Partitioned")

		seen := page(t, url, "Cookie", `a="1 2"; `+cookie+"; b=2", "Referer", token.Link, "Authorization", "Bearer "+access.APIKey, "X-Api-Key", access.APIKey)
		Contains(t, "the request", seen, "Cookie: a=\"1 2\"; b=2\n")
		seen += page(t, token.Link)
		Equal(t, "whether anything of Yurt's is in "+seen, strings.Contains(strings.ToLower(seen), "yurt"), false)
	})

	t.Run("another origin's page cannot use the cookie", func(t *testing.T) {
		wantTurnedAway(t, api.CodeForbidden, url, "Cookie", cookie, "Sec-Fetch-Site", "same-site", "Sec-Fetch-Mode", "no-cors")
		Contains(t, "a frame", page(t, url, "Cookie", cookie, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Mode", "navigate", "Sec-Fetch-Dest", "iframe"), "GET / ")
		_, response, _ := dialSocket(t, url+"/socket", "Cookie", cookie, "Origin", sibling)
		Equal(t, "a sibling's WebSocket", response.StatusCode, http.StatusForbidden)
		echoingSocket(t, url, "Cookie", cookie, "Origin", url)
	})

	t.Run("a token opens one port and nothing else", func(t *testing.T) {
		exposeWithToken(t, id, webPortOnIPv6)
		wantTurnedAway(t, api.CodeUnauthorized, sibling, api.PortTokenHeader, token.Token)
		wantTurnedAway(t, api.CodeUnauthorized, url, api.PortTokenHeader, access.APIKey)
		decode[api.Problem](t, request(t, http.MethodGet, "/sandboxes", "", "Authorization", "Bearer "+token.Token), http.StatusUnauthorized)
	})

	t.Run("a port's host name never reaches the API", func(t *testing.T) {
		key := []string{"Authorization", "Bearer " + access.APIKey}
		Contains(t, "the answer", page(t, url+"/api/v1/sandboxes", append(key, api.PortTokenHeader, token.Token)...), "GET /api/v1/sandboxes ")
		wantTurnedAway(t, api.CodeUnauthorized, "http://8000-"+strings.ToUpper(id)+".LOCALHOST./api/v1/sandboxes", key...)
		for _, host := range []string{"other.localhost", "a.8000-" + id + ".localhost", "8000-" + id + ".former.test"} {
			wantTurnedAway(t, api.CodePortNotFound, "http://"+host+"/api/v1/sandboxes", key...)
		}
		wantTurnedAway(t, api.CodeInvalidRequest, access.URL+"/healthz", "X-Forwarded-Host", strings.TrimPrefix(url, "http://"))
		Equal(t, "the API at localhost", page(t, "http://localhost/healthz"), "ok\n")
	})

	t.Run("a guest's answer is checked", func(t *testing.T) {
		answer := func(text string, headers ...string) *http.Response {
			return visit(t, http.MethodPost, url+"/verbatim", strings.NewReader(strings.ReplaceAll(text, "\n", "\r\n")), append(headers, api.PortTokenHeader, token.Token)...)
		}
		response := answer("HTTP/1.1 103 Hints\nSet-Cookie: early=1\n\nHTTP/1.1 302 Found\nConnection: close\nLocation: http://localhost:8000/next\n" +
			"Set-Cookie: __Host-yurt=mine\nSet-Cookie: app=1; Domain=localhost; Path=/\n\n<html>")
		Equal(t, "the location", response.Header.Get("Location"), url+"/next")
		Equal(t, "the cookies", strings.Join(response.Header.Values("Set-Cookie"), "|"), "app=1; Path=/")
		Equal(t, "the type that it did not give", response.Header.Get("Content-Type"), "")
		for _, text := range []string{
			"", "HTTP/1.1 007 Odd\n\n", "HTTP/1.1 101 Unasked\nConnection: Upgrade\nUpgrade: h2c\n\n",
			"HTTP/1.1 200 OK\nLong: " + strings.Repeat("a", 300<<10) + "\n\n",
		} {
			Equal(t, "the code", decode[api.Problem](t, answer(text, "Connection", "Upgrade", "Upgrade", "h2c"), http.StatusBadGateway).Code, api.CodeGuestFault)
		}
		wantCut(t, "half an answer", answer("HTTP/1.1 200 OK\nContent-Length: 9\n\nhalf").Body)
	})

	t.Run("a repeated request makes one token", func(t *testing.T) {
		mint := func() *http.Response {
			return request(t, http.MethodPost, "/sandboxes/"+id+"/ports/8000/tokens", "", "Idempotency-Key", id)
		}
		first, second := decode[api.PortToken](t, mint(), http.StatusCreated), decode[api.PortToken](t, mint(), http.StatusCreated)
		Equal(t, "the second's id and expiry", fmt.Sprint(second.ID, second.ExpiresAt), fmt.Sprint(first.ID, first.ExpiresAt))
		listed := Must(client.PortTokens(t.Context(), id, webPort))(t)
		Equal(t, "the list", fmt.Sprint(len(listed), " ", listed[0].ID, listed[0].Token, listed[0].Link), "2 "+first.ID)
		page(t, first.Link)
		page(t, second.Link)
		outputOf(t, yurt("port", "revoke", id, "8000", first.ID))
		wantTurnedAway(t, api.CodeUnauthorized, first.Link)
		wantTurnedAway(t, api.CodeUnauthorized, second.Link)
		decode[api.Problem](t, mint(), http.StatusNotFound)
	})

	t.Run("open connections end with what let them in", func(t *testing.T) {
		var key struct{ ID, Key string }
		Check(t, json.Unmarshal([]byte(outputOf(t, yurt("key", "create", "leaver", "--json"))), &key))
		leaver := &api.Client{URL: access.URL, Key: key.Key}
		open := func(client *api.Client, seconds int) (api.PortToken, *websocket.Conn) {
			token := Must(client.CreatePortToken(t.Context(), id, webPort, api.CreatePortToken{TTLSeconds: seconds}))(t)
			return token, echoingSocket(t, url, api.PortTokenHeader, token.Token)
		}
		expired, ofExpired := open(client, 2)
		revoked, ofRevoked := open(client, 0)
		_, ofLeaver := open(leaver, 0)
		_, spared := open(client, 0)
		download, tunnel := visit(t, http.MethodGet, url+"/endless", nil, api.PortTokenHeader, revoked.Token).Body, dialPort(t, leaver, id, echoPort)
		Must(client.ExposePort(t.Context(), id, webPort, api.ExposePort{Public: true}))(t)
		anonymous := echoingSocket(t, url)

		Must(client.ExposePort(t.Context(), id, webPort, api.ExposePort{}))(t)
		Check(t, client.RevokePortToken(t.Context(), id, webPort, revoked.ID))
		outputOf(t, yurt("key", "revoke", key.ID))
		for _, socket := range []*websocket.Conn{ofExpired, ofRevoked, ofLeaver, anonymous} {
			wantSocketClosed(t, socket)
		}
		defer time.AfterFunc(Patience, func() { t.Error("the download goes on"); _ = download.Close() }).Stop()
		wantCut(t, "the download", download)
		wantCut(t, "the revoked key's connection", tunnel)
		wantTurnedAway(t, api.CodeUnauthorized, expired.Link)
		wantEcho(t, spared)

		Check(t, client.RemovePort(t.Context(), id, webPort))
		exposeWithToken(t, id, webPort)
		wantTurnedAway(t, api.CodeUnauthorized, token.Link)
	})

	var changes strings.Builder
	for _, event := range auditOf(t, client, api.AuditFilter{Sandbox: id}) {
		fmt.Fprintln(&changes, event.Action, event.Detail)
	}
	for _, change := range []string{"port.expose 8000, as public", "port.token.create " + token.ID, "port.token.revoke", "port.remove 8000"} {
		Contains(t, "the audit log", changes.String(), change)
	}
}
