package restapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/silt/silt/internal/config"
)

// endpoint is a resource's request, with its placeholders still in it.
type endpoint struct {
	method, path    string
	params, headers config.Tree
	json, data      any
	selector        *path
	// paginator is nil if it is to be detected.
	paginator *paginator
	// parent is the resource whose rows fill the placeholders in fields.
	parent string
	fields map[string]*path
	// bound has the parameters that stand in the path.
	bound      config.Tree
	usesCursor bool
}

var endsInPlaceholder = regexp.MustCompile(`\{[\w.-]+\}[^/]*/*$`)

func (s settings) readEndpoint(name string) *endpoint {
	s.endpoint.Only(endpointKeys...)
	s.defaults.Only(endpointKeys...)
	e := &endpoint{path: name, params: s.merged("params"), headers: s.with("headers").Sub("headers").Tree(), fields: map[string]*path{}, bound: config.Tree{}}
	if s.endpoint.Has("path") {
		e.path = s.endpoint.String("path")
	}
	e.method = strings.ToUpper(cmp.Or(s.with("method").Choice("method", "get", "post"), "get"))
	e.json, e.data = s.with("json").Value("json"), s.with("data").Value("data")
	if _, isTable := e.json.(config.Tree); isTable {
		e.json = s.merged("json")
	}
	e.selector, e.paginator = readPath(s.with("data_selector"), "data_selector", ""), readPaginator(s.with("paginator").Expand("paginator", "type"))
	if endsInPlaceholder.MatchString(e.path) {
		// Such a path names one thing, unless the endpoint says otherwise.
		e.selector = cmp.Or(e.selector, pathOf())
		if s.endpoint.Value("paginator") == nil && s.defaults.Value("paginator") == nil {
			e.paginator = &paginator{kind: singlePage}
		}
	}
	if e.data != nil && (e.json != nil || e.paginator != nil && e.paginator.at.body != nil) {
		s.with("data").Fail("data", "a request has one body, and this one has JSON too")
	}
	e.bindPath(s)
	for key, setting := range map[string]any{"params": e.params, "headers": e.headers, "json": e.json, "data": e.data, "path": e.bound} {
		if _, err := lookup(e.note).expand(setting); err != nil {
			s.with(key).Fail(key, "%v", err)
		}
	}
	return e
}

// bindPath takes the parameters that are no part of the query out of it.
func (e *endpoint) bindPath(s settings) {
	_, err := substitute(e.path, func(_, name string) (string, error) {
		param, isParam := e.params[name]
		if table, _ := param.(config.Tree); table["type"] == "resolve" && len(table) == 3 {
			param = fmt.Sprintf("{resources.%v.%v}", table["resource"], table["field"])
		} else if table != nil {
			return "", fmt.Errorf(`the parameter %s must be a value, or { type = "resolve", resource = "...", field = "..." }`, name)
		}
		if isParam {
			e.bound[name] = param
			return "", nil
		}
		_, err := e.note(name)
		return "", err
	})
	if err != nil {
		s.endpoint.Fail("path", "%v", err)
	}
	for name, param := range e.params {
		table, isTable := param.(config.Tree)
		if _, inPath := e.bound[name]; inPath || table["type"] == "incremental" {
			delete(e.params, name)
		} else if isTable {
			s.with("params").Fail("params", `%s is a table, so it must have type = "incremental", or type = "resolve" and a place in the path`, name)
		}
	}
}

// note checks a placeholder, and remembers what it needs.
func (e *endpoint) note(name string) (value, error) {
	parts := strings.SplitN(name, ".", 3)
	switch {
	case len(parts) == 2 && parts[0] == "incremental" && slices.Contains([]string{"start_value", "last_value", "initial_value", "end_value"}, parts[1]):
		e.usesCursor = true
	case len(parts) != 3 || parts[0] != "resources":
		return nil, errors.New("a placeholder is {resources.NAME.FIELD}, {incremental.start_value} or the like, or in a path the name of a parameter; " +
			"double the braces that are meant as text")
	case e.parent != "" && e.parent != parts[1]:
		return nil, fmt.Errorf("a resource has one parent, and this one names %s and %s", e.parent, parts[1])
	default:
		field, err := parsePath(parts[2])
		if err != nil {
			return nil, fmt.Errorf("{%s}: %w", name, err)
		}
		e.parent, e.fields[name] = parts[1], field
	}
	return quote(""), nil
}

// call is an endpoint with its placeholders filled.
type call struct {
	request
	json any
}

func (e *endpoint) call(c *client, get lookup) (*call, error) {
	address, err := e.address(c.base, get)
	if err != nil {
		return nil, err
	}
	expanded, err := get.expand([]any{e.params, e.headers, e.json, e.data})
	if err != nil {
		return nil, err
	}
	parts := expanded.([]any)
	params, headers := parts[0].(config.Tree), parts[1].(config.Tree)
	out := &call{request{method: e.method, url: address, header: c.headers.Clone()}, parts[2]}
	for _, name := range sortedKeys(params) {
		address.RawQuery = withParam(address.RawQuery, name, texts(params[name])...)
	}
	for name, v := range headers {
		out.header[http.CanonicalHeaderKey(name)] = texts(v)
	}
	if fields, isForm := parts[3].(config.Tree); isForm {
		form := url.Values{}
		for name, v := range fields {
			form[name] = texts(v)
		}
		out.body = []byte(form.Encode())
		out.header.Set("Content-Type", cmp.Or(out.header.Get("Content-Type"), "application/x-www-form-urlencoded"))
	} else if template, isText := e.data.(string); isText {
		out.body, err = textBody(template, out.header.Get("Content-Type"), get)
	} else if e.data != nil {
		err = errors.New("data must be a table or a text")
	}
	return out, err
}

// textBody escapes the values in a body as its type asks.
func textBody(template, contentType string, get lookup) ([]byte, error) {
	body, err := substitute(template, func(_, name string) (string, error) {
		text, err := get.text(name)
		switch quoted := quote(text); {
		case strings.Contains(contentType, "json"):
			text = string(quoted[1 : len(quoted)-1])
		case strings.Contains(contentType, "urlencoded"):
			text = url.QueryEscape(text)
		}
		return text, err
	})
	return []byte(body), err
}

func (e *endpoint) address(base *url.URL, get lookup) (*url.URL, error) {
	filled, err := substitute(e.path, func(before, name string) (text string, err error) {
		param, isParam := e.bound[name]
		if template, _ := param.(string); isParam && !strings.Contains(template, "{") {
			return strings.Join(texts(param), ","), nil
		} else if isParam {
			text, err = get.fill(template)
		} else {
			text, err = get.text(name)
		}
		switch {
		case err != nil || strings.Contains(before, "?"):
			return url.QueryEscape(text), err
		case text == "" || text == "." || text == "..":
			return "", fmt.Errorf("{%s} is %q in a row, which would make another path; leave such rows out with the parent's row_filter", name, text)
		}
		return url.PathEscape(text), nil
	})
	if err != nil {
		return nil, err
	}
	bare := *base
	if bare.RawQuery, bare.Fragment = "", ""; filled == "" {
		filled = bare.String()
	} else if !strings.HasPrefix(e.path, "http://") && !strings.HasPrefix(e.path, "https://") {
		filled = strings.TrimRight(bare.String(), "/") + "/" + strings.TrimLeft(filled, "/")
	}
	u, err := url.Parse(filled)
	if err != nil {
		return nil, errors.New("the endpoint's path does not make a URL; write a % in it as %25")
	}
	u.RawQuery = strings.Trim(base.RawQuery+"&"+strings.ReplaceAll(u.RawQuery, " ", "%20"), "&")
	return u, nil
}

// slot is where a paginator puts a value: in a parameter, or in the JSON body.
type slot struct {
	param string
	body  []string
}

func (c call) with(s slot, v value) call {
	if s.body != nil {
		c.json = withValue(c.json, s.body, v)
	} else if s.param != "" {
		u := *c.url
		u.RawQuery = withParam(u.RawQuery, s.param, textOf(v))
		c.url = &u
	}
	return c
}

func withValue(document any, keys []string, v value) any {
	if len(keys) == 0 {
		return v
	}
	tree := config.Tree{}
	old, _ := document.(config.Tree)
	maps.Copy(tree, old)
	tree[keys[0]] = withValue(tree[keys[0]], keys[1:], v)
	return tree
}

func (c call) encoded() request {
	if c.json != nil {
		c.body, c.header = encode(c.json), c.header.Clone()
		c.header.Set("Content-Type", cmp.Or(c.header.Get("Content-Type"), "application/json"))
	}
	return c.request
}
