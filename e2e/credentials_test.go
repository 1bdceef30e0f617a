package e2e_test

import (
	"compress/gzip"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// store makes up a secret, with characters that need escaping, and stores it.
func store(t testing.TB, client *api.Client, owner api.Owner, name string, terms api.Terms) (secret string) {
	t.Helper()
	secret = "s3/+" + rand.Text()
	Must(client.SetCredential(t.Context(), owner, name, api.SetCredential{Value: secret + "\r\n", Terms: terms}))(t)
	return secret
}

func boundTo(host string) api.Terms { return api.Terms{Bindings: []api.Binding{{Host: host}}} }

func masked(secret string) string { return strings.Repeat("*", len(secret)) }

func using(credentials string, hosts ...string) api.Network {
	return api.Network{Allow: api.Hosts(hosts...), Credentials: strings.Fields(credentials)}
}

// bearerAt is the token that a new request from the guest brings to host.
func (g *guest) bearerAt(t testing.TB, host string) string {
	t.Helper()
	g.get(t, "https://"+host+"/bearer").want(t, http.StatusOK, "")
	return strings.TrimPrefix(arrived(t, host+"/bearer").Request.Header.Get("Authorization"), "Bearer ")
}

func TestCredentials(t *testing.T) {
	g := newGuest(t, allowing("first.test"))
	const ok = http.StatusOK

	t.Run("each host gets its own form, and no other host any", func(t *testing.T) {
		secret := store(t, client, api.Owner{}, "forms", api.Terms{Placeholder: "FORMS_KEY", Bindings: []api.Binding{
			{Host: "bearer.test"}, {Host: "basic.test", BasicUser: "git"}, {Host: "query.test", Query: "key"}, {Host: "unallowed.test"},
			{Host: "header.test:8443", Header: "X-Key", Format: "k={secret}", Methods: []string{"PUT"}, Paths: []string{"/v1/*"}},
			{Host: "exempt.test"}, {Host: "selfsigned.bound.test"}, {Host: "plain.test:8080"}, {Host: "keyasuser.test", BasicUser: "{secret}"},
		}})
		g.set(t, api.Network{Credentials: []string{"forms"}, Deny: api.Hosts("unallowed.test"), Allow: []api.Rule{{Host: "*"}, {Host: "exempt.test", TLS: api.TLSPassthrough}, {Host: "unbound.test"}, {Host: "header.test"}}})
		Equal(t, "the placeholder", g.try(t, "echo $FORMS_KEY"), "yurt-placeholder-for-forms")
		web := g.web(t, false)
		for _, method := range []string{"GET", "POST", "DELETE", "PROPFIND"} {
			fetch(t, web, method, "https://bearer.test/", "Authorization", "mine", "Authorization", "mine too", "Connection", "Authorization").want(t, ok, "")
			Equal(t, "the header for "+method, fmt.Sprint(arrived(t, "bearer.test/").Request.Header["Authorization"]), "[Bearer "+secret+"]")
		}
		fetch(t, g.web(t, true), "GET", "https://basic.test/").want(t, ok, "")
		user, password, _ := arrived(t, "basic.test").Request.BasicAuth()
		Equal(t, "the pair", user+":"+password, "git:"+secret)
		fetch(t, web, "GET", "https://keyasuser.test/").want(t, ok, "")
		user, password, _ = arrived(t, "keyasuser.test").Request.BasicAuth()
		Equal(t, "the pair", user+":"+password, secret+":")
		fetch(t, web, "GET", "https://query.test/?a=b&k%65y=mine").want(t, ok, "")
		Equal(t, "the query", arrived(t, "query.test").Request.URL.RawQuery, "key="+url.QueryEscape(secret)+"&a=b")
		fetch(t, web, "PUT", "https://header.test:8443/v1/a").want(t, ok, "")
		Equal(t, "the header", arrived(t, "header.test:8443/v1/a").Request.Header.Get("X-Key"), "k="+secret)

		for _, c := range [][2]string{
			{"GET", "https://header.test:8443/v1/bare"}, {"PUT", "https://header.test:8443/v1/../bare"}, {"PUT", "https://header.test/v1/bare"},
			{"GET", "http://bearer.test/bare"}, {"GET", "http://plain.test:8080/bare"}, {"GET", "https://unbound.test/bare"},
			{"TRACE", "https://bearer.test/bare"}, {"GET", "https://unallowed.test/bare"}, {"GET", "https://selfsigned.bound.test/bare"},
		} {
			fetch(t, web, c[0], c[1])
		}
		ask(g.dialOrigin(t, "exempt.test:443", "exempt.test"), "GET /bare HTTP/1.1", "Host: exempt.test").want(t, ok, "")
		Equal(t, "the requests that arrived bare", len(world.Got("/bare")), 7)
		for _, arrival := range world.Got("/bare") {
			Equal(t, "whether "+arrival.Text+" got the secret", strings.Contains(fmt.Sprint(arrival.Request.Header), secret), false)
		}
	})

	t.Run("bindings change only with the value", func(t *testing.T) {
		_, err := client.SetCredential(t.Context(), api.Owner{}, "forms", api.SetCredential{Terms: boundTo("thief.test")})
		wantProblem(t, err, api.CodeInvalidRequest, "value")
		Equal(t, "the first binding", Must(client.Credential(t.Context(), api.Owner{}, "forms"))(t).Bindings[0].Host, "bearer.test")
	})

	t.Run("an echo is scrubbed", func(t *testing.T) {
		secret := store(t, client, api.Owner{}, "echoed", boundTo("echo.test"))
		spellings := []string{secret, url.QueryEscape(secret), base64.StdEncoding.EncodeToString([]byte(secret))}
		world.Serve("echo.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/socket" {
				echoWebSocket(w, r)
				return
			}
			echo := "<" + strings.Join(spellings, " ") + ">"
			w.Header().Set("X-Echo", echo)
			w.Header().Set("Content-Encoding", "gzip")
			w.Header().Set("Trailer", "X-Last")
			packed := gzip.NewWriter(w)
			for i := range echo {
				_, _ = packed.Write([]byte{echo[i]})
				_, _ = packed.Flush(), http.NewResponseController(w).Flush()
			}
			_ = packed.Close()
			w.Header().Set("X-Last", echo)
		}))
		g.set(t, using("echoed", "echo.test"))
		for _, http2 := range []bool{false, true} {
			reply := fetch(t, g.web(t, http2), "GET", "https://echo.test/", "Accept-Encoding", "gzip", "TE", "trailers")
			for place, text := range map[string]string{"body": reply.body, "header": reply.header.Get("X-Echo"), "trailer": reply.trailer.Get("X-Last")} {
				Contains(t, "the "+place, text, "**** ****")
				for _, spelling := range spellings {
					Equal(t, "whether the "+place+" shows the secret", strings.Contains(text, spelling[8:len(spelling)-4]), false)
				}
			}
		}
		socket := g.webSocket(t, "wss://echo.test/socket")
		Check(t, socket.WriteMessage(websocket.TextMessage, []byte("authorization")))
		_, echo, err := socket.ReadMessage()
		Check(t, err)
		Equal(t, "the message", string(echo), "Bearer "+masked(secret))
	})

	t.Run("a rate limit answers 429", func(t *testing.T) {
		terms := boundTo("limited.test")
		terms.RateLimit = &api.RateLimit{Requests: 5, PerSandbox: 3, WindowSeconds: 3600}
		store(t, client, api.Owner{}, "limited", terms)
		g.set(t, using("limited", "limited.test"))
		guests := []*guest{g, newGuest(t, using("limited", "limited.test"))}
		for sandbox, allowed := range []int{3, 2} {
			web := guests[sandbox].web(t, false)
			for range allowed {
				fetch(t, web, "GET", "https://limited.test/").want(t, ok, "hello")
			}
			refused := fetch(t, web, "GET", "https://limited.test/").want(t, http.StatusTooManyRequests, "limited")
			if wait := Must(time.ParseDuration(refused.header.Get("Retry-After") + "s"))(t); wait < time.Minute || wait > time.Hour {
				t.Errorf("Retry-After is %v", wait)
			}
		}
		Equal(t, "the requests that arrived", len(world.Got("limited.test")), 5)
	})
}

func TestTheNarrowestCredentialWins(t *testing.T) {
	admin, member := newTenant(t, "scopes", "one", true), newTenant(t, "scopes", "two", false)
	terms := boundTo("scoped.test")
	_, err := member.SetCredential(t.Context(), api.Owner{Scope: api.ScopeOrg}, "token", api.SetCredential{Value: "value", Terms: terms})
	wantProblem(t, err, api.CodeForbidden, "--admin")
	org := store(t, admin, api.Owner{Scope: api.ScopeOrg}, "token", terms)
	store(t, admin, api.Owner{}, "token", terms)
	store(t, member, api.Owner{UserID: "bob"}, "token", terms)

	network := using("token", "scoped.test")
	for _, refused := range []struct {
		client *api.Client
		listed string
	}{{client, "token"}, {member, "token@user"}, {member, "token@project"}, {member, "tokn"}} {
		_, err := refused.client.CreateSandbox(t.Context(), api.CreateSandbox{UserID: "ann/../bob", Network: new(using(refused.listed, "scoped.test"))})
		wantProblem(t, err, api.CodeCredentialNotFound, refused.listed)
	}
	g := newGuestOf(t, member, api.CreateSandbox{UserID: "ann/../bob", Network: &network})
	secrets, owners := []string{org}, []api.Owner{{}, {UserID: "ann/../bob"}, {Sandbox: g.id}}
	Equal(t, "the token", g.bearerAt(t, "scoped.test"), org)
	for _, owner := range owners {
		secrets = append(secrets, store(t, member, owner, "token", terms))
		Equal(t, fmt.Sprint("the token once set for ", owner), g.bearerAt(t, "scoped.test"), secrets[len(secrets)-1])
	}
	Equal(t, "the credentials that the project can use", len(Must(member.Credentials(t.Context(), api.Owner{}, ""))(t).Items), 5)
	Equal(t, "another organisation's", len(Must(newTenant(t, "stranger", "two", true).Credentials(t.Context(), api.Owner{}, ""))(t).Items), 0)
	_, err = admin.Credential(t.Context(), api.Owner{Sandbox: g.id}, "token")
	wantProblem(t, err, api.CodeSandboxNotFound, g.id)

	Check(t, member.DeleteCredential(t.Context(), owners[2], "token"))
	Equal(t, "the token", g.bearerAt(t, "scoped.test"), secrets[2])
	g.set(t, using("token@user", "scoped.test"))
	Check(t, member.DeleteCredential(t.Context(), owners[1], "token"))
	Equal(t, "the token with no falling back", g.bearerAt(t, "scoped.test"), "")
	wantProblem(t, member.DeleteCredential(t.Context(), api.Owner{}, "tokn"), api.CodeCredentialNotFound, "tokn")
}

func newTenant(t testing.TB, organisation, project string, admin bool) *api.Client {
	t.Helper()
	return &api.Client{URL: access.URL, Key: outputOf(t, yurt("key", "create", t.Name(), "--org", organisation, "--project", project, fmt.Sprint("--admin=", admin)))}
}
