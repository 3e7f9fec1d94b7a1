// Package restapi reads the HTTP APIs that the settings of dlt's rest_api source describe.
package restapi

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/source"
)

// Kind is the source's name in config.toml.
const Kind = "rest_api"

// Keys are the settings of a resource. It may also have those of a connection, which win.
var Keys = []source.Key{
	{Name: "url", Help: "the URL that the endpoint's path is added to"},
	{Name: "endpoint", Help: "what to request: a path, or a table as in dlt"},
	{Name: "include_from_parent", Help: "the fields of the parent's row to add to each row"},
	{Name: "selected", Help: "false to request a resource only for those that depend on it"},
	{Name: "parallelized", Help: "false to send one request at a time"},
	{Name: "max_concurrency", Help: "the most requests at once"},
	{Name: "requests_per_second", Help: "the most requests in a second"},
	{Name: "max_page_size", Help: "the size past which a reply is refused"},
	{Name: "allowed_hosts", Help: "other hosts that links and redirects may lead to"},
}

var (
	connectionKeys = []string{
		"url", "base_url", "auth", "headers", "paginator", "resource_defaults", "allowed_hosts", "max_concurrency", "requests_per_second",
		"max_page_size", "request_timeout", "request_max_attempts", "request_backoff_factor", "retry_timeout",
	}
	endpointKeys = []string{"path", "method", "params", "json", "data", "headers", "auth", "paginator", "data_selector", "response_actions", "incremental"}
)

// settings are the sections that describe one resource. All report their faults to resource.
type settings struct {
	resource, connection, endpoint, defaults config.Section
}

func settingsOf(env *extract.Env) settings {
	s := settings{resource: env.Settings.Over()}
	none := s.resource.FirstOf()
	s.connection = none
	if name := s.resource.String("connection"); name != "" {
		s.connection = none.Inherit(env.Project.Root).Sub("connections", name)
	}
	if path, ok := s.resource.Value("endpoint").(string); ok && strings.HasPrefix(path, "{resources.") {
		s.endpoint = none.Under(config.Tree{"path": path})
	} else {
		s.endpoint = s.resource.Expand("endpoint", "path")
	}
	s.defaults = s.connection.Sub("resource_defaults").Expand("endpoint", "path")
	return s
}

// with returns the section whose value for a key of the endpoint counts. As in dlt, it replaces the others.
func (s settings) with(key string) config.Section {
	for _, section := range []config.Section{s.endpoint, s.defaults} {
		if section.Value(key) != nil {
			return section
		}
	}
	if key == "auth" || key == "paginator" {
		return s.connection
	}
	return s.endpoint
}

// merged returns a table of the endpoint over that of the defaults.
func (s settings) merged(key string) config.Tree {
	tree := s.defaults.Sub(key).Tree()
	maps.Copy(tree, s.endpoint.Sub(key).Tree())
	return tree
}

// implied returns the connection's resource_defaults, and the hints that dlt's incremental stands for.
func (s settings) implied() config.Tree {
	tree := s.connection.Sub("resource_defaults").Tree()
	delete(tree, "endpoint")
	maps.Copy(tree, cursorHints(s.incremental(), s.resource.Under(tree)))
	return tree
}

func readURL(s config.Section, key string, known *secrets) *url.URL {
	u, err := url.Parse(s.String(key))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		s.Fail(key, "it must be a URL that starts with https:// or http://")
		return &url.URL{}
	}
	known.addQuery(u.Query())
	if s.IsSecret(key) {
		for _, values := range u.Query() {
			known.add(values...)
		}
	}
	return u
}

func readPath(s config.Section, key, fallback string) *path {
	text := fallback
	if s.Has(key) {
		text = s.String(key)
	}
	// TOML has no null.
	if text == "" || text == "false" {
		return nil
	}
	p, err := parsePath(text)
	if err != nil {
		s.Fail(key, "%v", err)
	}
	return p
}

// readSeconds takes a bare number as dlt does.
func readSeconds(s config.Section, key string, fallback time.Duration) time.Duration {
	if !s.Has(key) {
		return fallback
	}
	span, err := units.ParseDuration(s.String(key))
	if seconds, notNumber := strconv.ParseFloat(s.String(key), 64); notNumber == nil && seconds < 1e9 {
		span, err = time.Duration(seconds*float64(time.Second)), nil
	}
	if err != nil || span <= 0 {
		s.Fail(key, "it must be a number of seconds above 0, or a span such as 2m")
	}
	return span
}

func (s settings) client(env *extract.Env, shared *sync.Map) *client {
	s.connection.Only(connectionKeys...)
	own := s.resource.Inherit(s.connection)
	c := &client{known: keep(shared, "", &secrets{}), allowed: own.Names("allowed_hosts"), headers: http.Header{}, warn: env.Warn}
	key := "url"
	if !own.Has(key) && own.Has("base_url") {
		key = "base_url"
	} else if s.connection.Has(key) && s.connection.Has("base_url") {
		s.connection.Fail("base_url", "url is set too, and means the same; keep one")
	}
	c.base = readURL(own, key, c.known)
	c.auth = readAuth(s.with("auth").Expand("auth", "type"), c.known, shared)
	if user := c.base.User; user != nil {
		password, _ := user.Password()
		c.auth, c.base.User = cmp.Or(c.auth, basicAuth(user.Username(), password, c.known)), nil
	}
	c.headers.Set("User-Agent", "silt")
	c.headers.Set("Accept", "*/*")
	for name, v := range s.connection.Sub("headers").Tree() {
		c.headers[http.CanonicalHeaderKey(name)] = texts(v)
	}
	for _, section := range []config.Section{s.connection, s.endpoint, s.defaults} {
		for _, key := range []string{"headers", "params", "json", "data"} {
			if _, isTable := section.Value(key).(config.Tree); isTable {
				c.known.addFrom(section.Sub(key))
			}
		}
	}
	c.actions = readActions(s.with("response_actions"))
	c.largest = own.Bytes("max_page_size", min(64<<20, env.Project.Memory/8))

	retries := s.connection.Inherit(env.Project.Root.Over().Sub("runtime"))
	c.timeout = readSeconds(retries, "request_timeout", time.Minute)
	c.policy.Timeout, c.policy.FirstWait = readSeconds(retries, "retry_timeout", 0), readSeconds(retries, "request_backoff_factor", 0)
	if retries.Has("request_max_attempts") {
		c.policy.Retries = new(int(max(retries.Count("request_max_attempts", 1), 1) - 1))
	}
	concurrency := own.Count("max_concurrency", 4)
	if concurrency < 1 || concurrency > 1024 {
		own.Fail("max_concurrency", "it must be from 1 to 1024")
	}
	perSecond, err := strconv.ParseFloat(own.String("requests_per_second"), 64)
	if !own.Has("requests_per_second") {
		perSecond = math.MaxFloat64
	} else if err != nil || !(perSecond > 0) {
		own.Fail("requests_per_second", "it must be a number above 0")
	}
	name := string(encode([]any{own.String("connection"), originOf(c.base), concurrency, own.String("requests_per_second")}))
	c.gate = keep(shared, name, newGate(int(min(concurrency, 1024)), perSecond))
	return c
}

func readActions(s config.Section) (actions []action) {
	const key = "response_actions"
	list, isList := s.Value(key).([]any)
	if !isList && s.Value(key) != nil {
		list = []any{nil}
	}
	for _, item := range list {
		table, _ := item.(config.Tree)
		one := config.NewSection(table)
		one.Only("status_code", "content", "action")
		a := action{int(one.Count("status_code", 0)), one.String("content")}
		if one.Err() != nil || one.String("action") != "ignore" || a == (action{}) {
			s.Fail(key, `it must be a list such as [{ status_code = 404, action = "ignore" }], whose entries have a status_code, a content or both`)
		}
		actions = append(actions, a)
	}
	return actions
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
