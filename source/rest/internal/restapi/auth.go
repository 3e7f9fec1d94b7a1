package restapi

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/config"
)

// auth is one header or parameter that goes with each request, or the tokens that make one.
type auth struct {
	name, text string
	inQuery    bool
	tokens     *tokens
}

func readAuth(s config.Section, known *secrets, shared *sync.Map) auth {
	need := func(key string) string {
		if !s.Has(key) {
			s.Fail(key, "this kind of auth needs it; set it in the auth table, in secrets.toml")
		}
		return s.String(key)
	}
	secret := func(key string) string {
		known.add(need(key))
		return s.String(key)
	}
	if len(s.Keys()) == 0 {
		return auth{}
	}
	kinds := []string{"bearer", "api_key", "http_basic", "oauth2_client_credentials", "oauth2_refresh_token"}
	kind := strings.ToLower(s.String("type"))
	if kind != "" && !slices.Contains(kinds, kind) {
		// The value is not shown, since it may be the token itself.
		s.Fail("type", `it is not one of %s; give a token as auth = { token = "..." }`, strings.Join(kinds, ", "))
	}
	switch kind {
	case "api_key":
		s.Only("type", "name", "api_key", "location")
		a, where := auth{name: cmp.Or(s.String("name"), "Authorization"), text: secret("api_key")}, s.Choice("location", "header", "query", "param", "cookie")
		if a.inQuery = where == "query" || where == "param"; where == "cookie" {
			return auth{name: "Cookie", text: a.name + "=" + a.text}
		}
		return a
	case "http_basic":
		s.Only("type", "username", "password")
		return basicAuth(need("username"), s.String("password"), known)
	case "oauth2_client_credentials", "oauth2_refresh_token":
		keys := []string{"type", "access_token_url", "client_id", "client_secret", "access_token_request_data", "default_token_expiration", "client_auth"}
		t := &tokens{known: known, lifetime: time.Duration(s.Count("default_token_expiration", 3600)) * time.Second}
		t.grant = clientcredentials.Config{
			TokenURL: need("access_token_url"), ClientID: secret("client_id"), ClientSecret: s.String("client_secret"),
			EndpointParams: url.Values{}, AuthStyle: oauth2.AuthStyleInParams,
		}
		if s.Choice("client_auth", "body", "header") == "header" {
			t.grant.AuthStyle = oauth2.AuthStyleInHeader
			basicAuth(url.QueryEscape(t.grant.ClientID), url.QueryEscape(t.grant.ClientSecret), known)
		}
		if kind == "oauth2_refresh_token" {
			keys = append(keys, "refresh_token")
			t.grant.EndpointParams = url.Values{"grant_type": {"refresh_token"}, "refresh_token": {secret("refresh_token")}}
		} else {
			need("client_secret")
		}
		s.Only(keys...)
		known.add(t.grant.ClientSecret)
		for name, v := range s.Sub("access_token_request_data").Tree() {
			t.grant.EndpointParams[name] = texts(v)
		}
		known.addQuery(t.grant.EndpointParams)
		if first := t.grant.EndpointParams.Get("refresh_token"); first != "" {
			t.refresh = keep(&refreshTokens, string(encode([]string{t.grant.TokenURL, t.grant.ClientID, first})), &refreshToken{text: first})
		}
		t.url = readURL(s, "access_token_url", known)
		return auth{name: "Authorization", tokens: keep(shared, string(encode(s.Tree())), t)}
	}
	s.Only("type", "token")
	return auth{name: "Authorization", text: "Bearer " + secret("token")}
}

func basicAuth(user, password string, known *secrets) auth {
	encoded := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
	// Many APIs take their key as the user's name, and any password.
	if known.add(encoded, password); len(password) < 4 || len(user) >= 20 {
		known.add(user)
	}
	return auth{name: "Authorization", text: "Basic " + encoded}
}

// keep returns the first value of its type that was given for a key.
func keep[T any](shared *sync.Map, key string, fresh *T) *T {
	type typed struct{ key string }
	kept, _ := shared.LoadOrStore(typed{key}, fresh)
	return kept.(*T)
}

// apply signs r, and returns any error of getting a token.
func (a auth) apply(r *http.Request, c *client) (err error) {
	if a.tokens != nil {
		if a.text, err = a.tokens.header(r.Context(), c); err != nil {
			return err
		}
	}
	switch {
	case a.inQuery:
		r.URL.RawQuery = withParam(r.URL.RawQuery, a.name, a.text)
	case a.name != "":
		r.Header.Set(a.name, a.text)
	}
	return nil
}

// withParam sets one parameter, or with no values removes it, and leaves the spelling of the others alone.
func withParam(query, name string, values ...string) string {
	var pairs []string
	for pair := range strings.SplitSeq(query, "&") {
		key, _, _ := strings.Cut(pair, "=")
		if key, _ = url.QueryUnescape(key); pair != "" && key != name {
			pairs = append(pairs, pair)
		}
	}
	for _, v := range values {
		pairs = append(pairs, url.QueryEscape(name)+"="+url.QueryEscape(v))
	}
	return strings.Join(pairs, "&")
}

// refreshTokens has what has become of each refresh token in the settings. It outlives a run, since a server that replaces one refuses the old.
var refreshTokens sync.Map

type refreshToken struct {
	lock sync.Mutex
	text string
}

// tokens has the OAuth 2 access token of all resources with the same auth.
type tokens struct {
	url      *url.URL
	lifetime time.Duration
	known    *secrets
	// refresh is nil for a grant without one.
	refresh *refreshToken

	lock    sync.Mutex
	grant   clientcredentials.Config
	access  string
	renewAt time.Time
}

func (t *tokens) header(ctx context.Context, c *client) (string, error) {
	t.lock.Lock()
	defer t.lock.Unlock()
	if time.Now().Before(t.renewAt) {
		return "Bearer " + t.access, nil
	}
	if t.refresh != nil {
		t.refresh.lock.Lock()
		defer t.refresh.lock.Unlock()
		t.known.add(t.refresh.text)
		t.grant.EndpointParams.Set("refresh_token", t.refresh.text)
	}
	// A redirect would take the client's secret along.
	direct := &http.Client{Transport: c.gate.transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	token, err := t.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, direct))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return "", judge(fmt.Errorf("no access token: POST %s: %s: %s", t.known.show(t.url), statusOf(refusal.Response), t.known.excerpt(refusal.Body)), refusal.Response)
	} else if _, unanswered := errors.AsType[*url.Error](err); unanswered {
		return "", c.unanswered(http.MethodPost, t.url, err)
	} else if err != nil {
		err = fmt.Errorf("no access token: POST %s: %s", t.known.show(t.url), t.known.scrub(err.Error()))
		if strings.Contains(err.Error(), "cannot fetch token") { // The reply broke off.
			return "", retry.Transient(err)
		}
		return "", err
	}
	t.known.add(token.AccessToken, token.RefreshToken)
	if t.refresh != nil && token.RefreshToken != "" && token.RefreshToken != t.refresh.text {
		t.refresh.text = token.RefreshToken
		c.warn("the server has replaced the refresh token; silt uses the new one while it runs, but stores no secret, so a later run may need another")
	}
	lifetime := t.lifetime
	if !token.Expiry.IsZero() {
		lifetime = time.Until(token.Expiry)
	}
	t.access, t.renewAt = token.AccessToken, time.Now().Add(lifetime-lifetime/10)
	return "Bearer " + t.access, nil
}

// refused has a token renewed, unless that has happened since it was sent.
func (t *tokens) refused(header string) {
	t.lock.Lock()
	defer t.lock.Unlock()
	if header == "Bearer "+t.access {
		t.renewAt = time.Time{}
	}
}
