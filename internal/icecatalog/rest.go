package icecatalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/silt/silt/internal/connect"
	"github.com/silt/silt/internal/expr"
	"github.com/silt/silt/internal/fault"
	"github.com/silt/silt/internal/icetable"
)

const (
	requestTimeout = 2 * time.Minute
	attempts       = 4
	firstPause     = 100 * time.Millisecond
)

// server is a session with a REST catalog.
type server struct {
	root   string
	header http.Header
	// secrets are kept out of what a reply adds to an error.
	secrets []string
}

type loadedTable struct {
	Metadata    json.RawMessage   `json:"metadata"`
	Config      map[string]string `json:"config"`
	Credentials []struct {
		Prefix string            `json:"prefix"`
		Config map[string]string `json:"config"`
	} `json:"storage-credentials"`
}

func (c *Catalog) fromServer(ctx context.Context, q *expr.Select) (*icetable.Table, error) {
	s, err := c.logIn(ctx)
	if err != nil {
		return nil, err
	}
	var told struct{ Defaults, Overrides map[string]string }
	path := "/v1/config"
	if warehouse := cmp.Or(c.properties["warehouse"], c.warehouse); warehouse != "" {
		path += "?warehouse=" + url.QueryEscape(warehouse)
	}
	if err := s.call(ctx, s.root+path, nil, &told); errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Configf("there is no REST catalog, or no such warehouse, at catalog_uri; set it to the URL before /v1, and check properties.warehouse: %v", err)
	} else if err != nil {
		return nil, err
	}
	setting := func(key string) string { return cmp.Or(told.Overrides[key], c.properties[key], told.Defaults[key]) }
	path = strings.TrimRight("/v1/"+strings.Trim(setting("prefix"), "/"), "/") + "/namespaces/" +
		strings.ReplaceAll(url.PathEscape(q.Dataset), ".", cmp.Or(setting("namespace-separator"), "%1F")) + "/tables/" + url.PathEscape(q.Table)
	var reply loadedTable
	if err := s.call(ctx, s.root+path, nil, &reply); errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Configf("there is no Iceberg table %s.%s in the catalog at %s; check source_table, whose case counts", q.Dataset, q.Table, connect.Redact(s.root))
	} else if err != nil {
		return nil, err
	}
	m, err := icetable.Parse("the catalog's reply for "+q.Dataset+"."+q.Table, reply.Metadata)
	if err != nil {
		return nil, err
	}
	vended := map[string]string{}
	for _, layer := range []map[string]string{told.Defaults, told.Overrides, reply.Config, reply.credentialsFor(m.Location)} {
		maps.Copy(vended, layer)
	}
	access, err := c.access(vended)
	return &icetable.Table{Metadata: m, Resolve: resolver(access)}, err
}

// credentialsFor returns those with the longest prefix of a table's location.
func (t loadedTable) credentialsFor(location string) (config map[string]string) {
	longest := -1
	for _, c := range t.Credentials {
		if strings.HasPrefix(location+"/", c.Prefix) && len(c.Prefix) > longest {
			config, longest = c.Config, len(c.Prefix)
		}
	}
	return config
}

func (c *Catalog) logIn(ctx context.Context) (*server, error) {
	p := c.properties
	if strings.EqualFold(p["rest.sigv4-enabled"], "true") || strings.EqualFold(p["rest.auth.type"], "sigv4") {
		return nil, fault.Configf("properties: silt does not sign a catalog's requests with SigV4; use a token or a credential")
	}
	if u, err := url.Parse(c.uri); err != nil || u.RawQuery != "" {
		return nil, fault.Configf("catalog_uri is not of the form https://host/path")
	}
	s := &server{root: strings.TrimRight(c.uri, "/"), header: http.Header{}}
	s.header.Set("X-Iceberg-Access-Delegation", "vended-credentials")
	for key, value := range p {
		if name, isHeader := strings.CutPrefix(key, "header."); isHeader {
			s.header.Set(name, value)
			s.secrets = append(s.secrets, value)
		}
	}
	token := p["token"]
	if credential := p["credential"]; credential != "" && token == "" {
		id, secret, hasID := strings.Cut(credential, ":")
		if !hasID {
			id, secret = "", credential
		}
		s.secrets = append(s.secrets, secret, url.QueryEscape(secret))
		form := url.Values{"grant_type": {"client_credentials"}, "client_secret": {secret}, "scope": {cmp.Or(p["scope"], "catalog")}}
		for key, value := range map[string]string{"client_id": id, "audience": p["audience"], "resource": p["resource"]} {
			if value != "" {
				form.Set(key, value)
			}
		}
		var reply struct {
			Token string `json:"access_token"`
		}
		if err := s.call(ctx, cmp.Or(p["oauth2-server-uri"], s.root+"/v1/oauth/tokens"), form, &reply); err != nil {
			return nil, fmt.Errorf("get a token for properties.credential: %w", err)
		}
		token = reply.Token
	}
	if token != "" {
		s.header.Set("Authorization", "Bearer "+token)
		s.secrets = append(s.secrets, token)
	}
	return s, nil
}

// call posts form, or gets if that is nil, and decodes the reply. No request changes anything, so each may be repeated.
func (s *server) call(ctx context.Context, address string, form url.Values, into any) error {
	for attempt := 1; ; attempt++ {
		status, body, err := s.send(ctx, address, form)
		busy := status == http.StatusTooManyRequests || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
		switch {
		case err != nil:
			// The error's own text quotes the URL.
			return fmt.Errorf("ask %s: %w", connect.Redact(address), cmp.Or(errors.Unwrap(err), err))
		case status == http.StatusOK && json.Unmarshal(body, into) != nil:
			return fault.Configf("%s does not answer as a REST catalog does; check catalog_uri", connect.Redact(address))
		case status == http.StatusOK:
			return nil
		case !busy || attempt == attempts:
			return s.failure(connect.Redact(address), status, body)
		}
		select {
		case <-time.After(firstPause << attempt):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *server) send(ctx context.Context, address string, form url.Values) (status int, body []byte, err error) {
	method, header := http.MethodGet, s.header.Clone()
	if form != nil {
		method = http.MethodPost
		header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(form.Encode()))
	if err != nil {
		return 0, nil, err
	}
	request.Header = header
	// A redirect would take the secrets along to another server.
	client := http.Client{Timeout: requestTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err = io.ReadAll(io.LimitReader(response.Body, icetable.MaxMetadata))
	return response.StatusCode, body, err
}

func (s *server) failure(address string, status int, body []byte) error {
	// The catalog's errors are objects, and those of OAuth are words.
	var catalog struct{ Error struct{ Message string } }
	var oauth struct{ Error string }
	_, _ = json.Unmarshal(body, &catalog), json.Unmarshal(body, &oauth)
	detail := cmp.Or(catalog.Error.Message, oauth.Error)
	for _, secret := range s.secrets {
		if secret != "" {
			detail = strings.ReplaceAll(detail, secret, "[redacted]")
		}
	}
	text := strings.TrimSpace(fmt.Sprintf("%s answered %d %s %.300s", address, status, http.StatusText(status), detail))
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fault.Configf("no permission: %s; set properties.token or properties.credential to one that may read the table", text)
	case status == http.StatusNotFound:
		return fault.Newf(fs.ErrNotExist, "%s", text)
	case status <= http.StatusBadRequest:
		return fault.Configf("%s; check catalog_uri and properties", text)
	}
	return errors.New(text)
}
