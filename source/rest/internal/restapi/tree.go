package restapi

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/hints"
)

// node is a resource in a tree of those that depend on each other.
type node struct {
	name     string
	settings config.Section
	hints    hints.Hints
	client   *client
	endpoint *endpoint
	// cursor is nil if the resource has none.
	cursor   *incremental
	included []string
	selected bool
	// width is the number of its requests that may run at once.
	width int
	// digest changes with the settings that give a stored position its meaning.
	digest string

	parent   *node
	children []*node

	warn     func(string)
	remarked *remarks
}

// remarks are the notes that have been made, which a resource that is followed does not repeat.
type remarks struct{ sync.Map }

func newNode(env *extract.Env, shared *sync.Map) (*node, error) {
	if _, _, err := env.Connection(); err != nil {
		return nil, err
	}
	s := settingsOf(env)
	if own := s.resource.Inherit(s.connection); !own.Has("url") && !own.Has("base_url") {
		return nil, own.Missing("url", "give the API's address, here or in the resource's connection")
	}
	s.resource = s.resource.Under(s.implied())
	if err := cmp.Or(s.resource.Err(), extract.CheckKeys(s.resource, Kind, Keys)); err != nil {
		return nil, err
	}
	n := &node{name: env.Resource, settings: s.resource, warn: env.Warn, remarked: extract.Keep[remarks](env), included: s.resource.Names("include_from_parent"), selected: s.resource.Bool("selected", true)}
	var err error
	if n.hints, err = hints.Parse(s.resource, n.name, nil); err != nil {
		return nil, err
	}
	n.client, n.endpoint = s.client(env, shared), s.readEndpoint(n.name)
	n.cursor = s.readIncremental(n.hints, n.endpoint)
	if n.width = cap(n.client.gate.slots); !s.resource.Bool("parallelized", true) {
		n.width = 1
	}
	if len(n.included) > 0 && n.endpoint.parent == "" {
		s.resource.Fail("include_from_parent", "the resource has no parent; name one in its endpoint, as {resources.NAME.FIELD}")
	}
	if s.resource.Has("max_batch_size") && !s.resource.Has("max_latency") {
		s.resource.Fail("max_batch_size", "it needs max_latency, without which the resource commits once")
	}
	if s.resource.Has("max_latency") && !n.hints.Refresh && n.hints.LoadKey == "" && !commitsInParts(n.hints) {
		s.resource.Fail("max_latency", "only an append or a merge by primary key can commit as it goes; remove it")
	}
	s.resource.Duration("max_latency", 0)
	s.resource.Bytes("max_batch_size", 0)
	e := n.endpoint
	described := []any{e.path, public(e.bound), public(e.params), public(e.json), public(e.data),
		s.with("paginator").Value("paginator"), n.hints.Cursor.Start, n.hints.Cursor.End, n.client.base.Path}
	n.digest = strconv.FormatUint(xxh3.Hash(encode(described)), 16)
	return n, s.resource.Err()
}

// public returns a setting without its secrets, which may change while nothing else does.
func public(setting any) any {
	tree, isTable := setting.(config.Tree)
	if !isTable {
		return setting
	}
	kept := config.Tree{}
	for key, v := range tree {
		if !secretName.MatchString(key) {
			kept[key] = public(v)
		}
	}
	return kept
}

// remark adds a note to the summary, once.
func (n *node) remark(message string) {
	if _, said := n.remarked.LoadOrStore(message, true); !said {
		n.warn(n.client.known.scrub(message))
	}
}

// tree makes the nodes of some resources, and of their parents.
type tree struct {
	shared *sync.Map
	peers  []*extract.Env
	nodes  map[string]*node
}

// add returns the node of a resource. below names those that wait for it.
func (t *tree) add(env *extract.Env, below ...string) (*node, error) {
	if slices.Contains(below, env.Resource) {
		return nil, fault.Configf("the resources %s depend on each other", strings.Join(append(below, env.Resource), ", "))
	}
	if n := t.nodes[env.Resource]; n != nil {
		return n, nil
	}
	n, err := newNode(env, t.shared)
	if err != nil {
		return nil, err
	}
	if name := n.endpoint.parent; name != "" {
		parent, err := t.envOf(name, env)
		if err == nil {
			n.parent, err = t.add(parent, append(below, n.name)...)
		}
		if err != nil {
			return nil, err
		}
		n.parent.children = append(n.parent.children, n)
	}
	if t.nodes == nil {
		t.nodes = map[string]*node{}
	}
	t.nodes[n.name] = n
	return n, nil
}

// envOf finds a parent among the resources that are run, or else in the settings.
func (t *tree) envOf(name string, child *extract.Env) (*extract.Env, error) {
	if i := slices.IndexFunc(t.peers, func(peer *extract.Env) bool { return peer.Resource == name }); i >= 0 {
		return t.peers[i], nil
	}
	all := child.Project.Root.Over().Sub("resources")
	if !strings.EqualFold(all.Sub(name).String("source"), Kind) {
		return nil, fault.Configf("%s: there is no resource %s with source = %q%s", child.Settings.Place("endpoint"), name, Kind, config.Suggest(name, all.Keys()))
	}
	return new(extract.NewEnv(name, all.Sub(name), child.Project, func(message string) { child.Warn(name + ": " + message) })), nil
}

func (n *node) root() *node {
	for n.parent != nil {
		n = n.parent
	}
	return n
}

// line returns n and its parents.
func (n *node) line() (nodes []*node) {
	for ; n != nil; n = n.parent {
		nodes = append(nodes, n)
	}
	return nodes
}

// call fills n's request from a row of its parent, if it has one, and from its cursor.
func (n *node) call(parent value, cursor map[string]value) (*call, error) {
	c, err := n.endpoint.call(n.client, func(name string) (value, error) {
		field := n.endpoint.fields[name]
		if field == nil {
			return cursor[strings.TrimPrefix(name, "incremental.")], nil
		}
		if v := field.first(parent); v != nil {
			return v, nil
		}
		return nil, n.lacks(parent, field.text)
	})
	if err != nil && parent == nil {
		return nil, fault.Configf("the endpoint of %s: %w", n.name, err)
	} else if err != nil {
		return nil, fault.Dataf("the endpoint of %s: %w", n.name, err)
	}
	return c, nil
}

func (n *node) lacks(parent value, field string) error {
	var keys []string
	for key := range jsonscan.Members(parent) {
		keys = append(keys, string(key))
	}
	return fault.Dataf("a row of %s has no field %q, but %s; correct the name, or leave such rows out with its row_filter",
		n.parent.name, field, strings.Join(keys[:min(len(keys), 30)], ", "))
}

// inherited returns the fields that n's rows get from a row of the parent, as members of an object.
func (n *node) inherited(parent value) (members []byte, err error) {
	for _, field := range n.included {
		v := member(parent, field)
		if v == nil {
			return nil, fmt.Errorf("include_from_parent: %w", n.lacks(parent, field))
		}
		members = append(append(jsonscan.Quote(append(members, ','), "_"+n.parent.name+"_"+field), ':'), v...)
	}
	return members, nil
}

// extend adds members, each with a comma before it, to an object.
func extend(row value, members []byte) value {
	if isBlank(row) {
		return slices.Concat([]byte("{"), members[1:], []byte("}"))
	}
	return slices.Concat(row[:len(row)-1], members, []byte("}"))
}

// passing tells which rows pass n's row_filter, and so are followed by those that depend on it. It returns nil if all do.
func (n *node) passing(ctx context.Context, rows []value) ([]bool, error) {
	s := n.hints.Shaping
	if s == nil || s.Filter == nil || len(rows) == 0 {
		return nil, nil
	}
	const number = "silt_row_number"
	var text []byte
	for i, row := range rows {
		text = append(append(text, extend(row, fmt.Appendf(nil, `,%q:%d`, number, i))...), '\n')
	}
	own := n.hints.Normalize()
	o := normalize.Options{Table: own.Table, Direct: own.Direct, Columns: own.Columns, MaxNesting: own.MaxNesting, Reject: own.Reject,
		Shaping: &normalize.Shaping{Renames: s.Renames, Filter: s.Filter, Source: normalize.Partial}}
	passes := make([]bool, len(rows))
	return passes, evaluate(ctx, o, "resource "+n.name, text, func(b arrow.RecordBatch) error {
		numbers := columns.Named(b, number)
		if numbers == nil || numbers.DataType().ID() != arrow.INT64 {
			return fault.Dataf("the rows of %s have a field %s, which silt needs for itself", n.name, number)
		}
		for i := range numbers.Len() {
			if at := columns.Int(numbers, i); at >= 0 && at < int64(len(passes)) {
				passes[at] = true
			}
		}
		return nil
	})
}
