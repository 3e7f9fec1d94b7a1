package restapi

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/source"
)

// Reader is an extract.Driver.
type Reader struct{}

// Kind implements extract.Direct.
func (Reader) Kind() extract.KindName { return Kind }

// Keys implements source.Keyer.
func (Reader) Keys() []source.Key { return Keys }

// Implied implements extract.Driver. What is wrong with the settings is reported when they are read.
func (Reader) Implied(env *extract.Env) config.Tree { return settingsOf(env).implied() }

// Leader implements extract.Driver.
func (Reader) Leader(env *extract.Env, peers []*extract.Env) string {
	n, err := (&tree{shared: new(sync.Map), peers: peers}).add(env)
	if err != nil {
		return env.Resource
	}
	return n.root().name
}

// Declare checks a section of config.toml, and those that it depends on.
func Declare(_ context.Context, env *extract.Env) ([]extract.Declared, error) {
	_, err := treeOf([]extract.Member{{Env: env}}, new(sync.Map))
	return []extract.Declared{{Name: env.Resource, Reader: Reader{}}}, err
}

// Read is for a comparison, which commits nothing.
func (r Reader) Read(ctx context.Context, _ source.Positions, out source.Sink) error {
	request, rows := extract.Unwrap(out)
	open := &extract.Open{Request: request, Rows: rows, Flush: func() error { return rows.Err() }}
	return r.Drive(ctx, []extract.Member{{Env: request.Env, Begin: func() (*extract.Open, error) { return open, nil }}}, new(sync.Map))
}

func treeOf(members []extract.Member, shared *sync.Map) (nodes []*node, err error) {
	t := &tree{shared: shared}
	for _, m := range members {
		t.peers = append(t.peers, m.Env)
	}
	nodes = make([]*node, len(members))
	for i, m := range members {
		if nodes[i], err = t.add(m.Env); err != nil {
			return nil, err
		}
	}
	for _, name := range sortedKeys(t.nodes) {
		if err := t.nodes[name].keepHidden(); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

// Drive implements extract.Driver.
func (Reader) Drive(ctx context.Context, members []extract.Member, shared *sync.Map) error {
	nodes, err := treeOf(members, shared)
	if err != nil {
		return err
	}
	var targets []*target
	for i, n := range nodes {
		if !n.selected {
			n.remark(n.name + " has no table, since selected is false")
			continue
		}
		t := &target{node: n, begin: members[i].Begin}
		if err := t.open(ctx); err != nil {
			return err
		}
		if t.load.Rows != nil {
			targets = append(targets, t)
		} else if err := t.load.Commit(true); err != nil {
			return err
		}
	}
	slices.SortStableFunc(targets, func(a, b *target) int { return cmp.Compare(len(b.line()), len(a.line())) })
	// There is one pass, unless a kill has left some further on than others.
	var passes []*pass
	for _, t := range targets {
		r, err := t.resume()
		if err != nil {
			return err
		}
		i := slices.IndexFunc(passes, func(p *pass) bool { return p.equals(r) })
		if i < 0 {
			i, passes = len(passes), append(passes, &pass{read: r, root: t.root()})
		}
		passes[i].targets = append(passes[i].targets, t)
	}
	for _, p := range passes {
		if p.At != nil {
			p.root.remark("went on from the page at which an earlier run stopped")
		}
		if err := p.run(ctx); err != nil {
			return withCommitted(err, targets)
		}
	}
	return nil
}

// withCommitted tells what a read that has failed has changed all the same.
func withCommitted(err error, targets []*target) error {
	var parts []string
	for _, t := range targets {
		if t.committed > 0 {
			parts = append(parts, units.Count(t.committed, "row")+" of "+t.name)
		}
	}
	if len(parts) == 0 {
		return err
	}
	return fmt.Errorf("%w. The pages with the first %s were committed, and the next run goes on from there", err, strings.Join(parts, " and "))
}

// Probe returns a reader that requests the first page, and loads nothing.
func Probe(report func(status, detail string)) source.Reader { return probe{report: report} }

type probe struct {
	Reader
	report func(status, detail string)
}

func (p probe) Drive(ctx context.Context, members []extract.Member, shared *sync.Map) error {
	nodes, err := treeOf(members, shared)
	if err != nil {
		return err
	}
	n := nodes[0]
	if n.parent != nil {
		p.report("ok", "not requested, since it needs the rows of "+n.parent.name)
		return nil
	}
	detail := ""
	n.warn = func(message string) { detail += "; " + message }
	first, err := n.try(ctx)
	if err == nil {
		p.report("ok", fmt.Sprintf("%s %s: %s, rows in the first page: %d%s", first.method, n.client.known.show(first.url), first.status, first.sent, detail))
	}
	return err
}

// try makes one request, and checks that the paginator can go on from it.
func (n *node) try(ctx context.Context) (_ *page, err error) {
	n.client.policy.Retries = new(0)
	var cursor map[string]value
	if n.cursor != nil {
		if cursor, err = n.cursor.placeholders(ctx, n.cursor.initial); err != nil {
			return nil, err
		}
	}
	c, err := n.call(nil, cursor)
	if err != nil {
		return nil, err
	}
	l := n.list(c)
	first, err := l.fetch(ctx, l.at)
	if err == nil {
		_, err = l.advance(first)
	}
	return first, err
}
