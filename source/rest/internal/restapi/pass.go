package restapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"net/url"
	"slices"
	"time"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/fault"
)

// pass reads the root's pages once, and all that depends on them, for some targets.
type pass struct {
	read
	root *node
	// targets has those that depend on others first, which is the order of their commits.
	targets []*target
	// cursors has the values of each resource's placeholders.
	cursors map[*node]map[string]value
	// These are for the root's listing.
	resumeAt *position
	memory   int64
}

// event is a page of a resource, or the end of all that one page of the root leads to.
type event struct {
	node *node
	rows []row
	// ended says where the root goes on.
	ended *position
}

type row struct {
	text, cursor value
	// wanted are the targets that take the row, or follow it.
	wanted []*target
}

func (p *pass) run(ctx context.Context) error {
	if err := p.start(ctx); err != nil {
		return err
	}
	latency, batch := time.Duration(math.MaxInt64), int64(math.MaxInt64)
	var partial []*target
	for _, t := range p.targets {
		for _, n := range t.line() {
			latency, batch = min(latency, n.settings.Duration("max_latency", latency)), min(batch, n.settings.Bytes("max_batch_size", batch))
		}
		if commitsInParts(t.load.Hints) && !t.load.Exports && t.load.Commit != nil {
			partial = append(partial, t)
		}
	}
	since := time.Now()
	for e, err := range p.events(ctx) {
		if errors.Is(err, errPlaceLost) {
			return p.restart(ctx, err)
		} else if err != nil {
			return err
		}
		for _, r := range e.rows {
			for _, t := range r.wanted {
				if err := t.take(ctx, e.node, r.text, r.cursor); err != nil {
					return err
				}
			}
		}
		if e.ended == nil || time.Since(since) < latency && !slices.ContainsFunc(partial, func(t *target) bool { return t.bytes >= batch }) {
			continue
		}
		if p.At = p.storable(*e.ended); p.At != nil {
			if err := p.commit(ctx, partial); err != nil {
				return err
			}
			since = time.Now()
		}
	}
	p.At = nil
	return p.commit(ctx, p.targets)
}

// restart is for a read whose committed rows cannot be found again.
func (p *pass) restart(ctx context.Context, cause error) error {
	if slices.ContainsFunc(p.targets, func(t *target) bool { return t.appends }) {
		return fmt.Errorf("%w; start over with --refresh, or merge by a primary_key", cause)
	}
	p.root.remark("the rows at which an earlier run stopped were not found, so all pages were read again")
	p.At = nil
	return p.run(ctx)
}

// start has each resource begin at the lowest value that a target wants of it.
func (p *pass) start(ctx context.Context) (err error) {
	starts := map[*node]value{}
	for _, t := range p.targets {
		for n, from := range t.from {
			if lowest, has := starts[n]; !has || lowest != nil && (from == nil || compare(from, lowest) < 0) {
				starts[n] = from
			}
		}
	}
	if p.cursors = map[*node]map[string]value{}; p.Starts == nil {
		p.Starts = map[string]value{}
	}
	for n, start := range starts {
		if _, stored := p.Starts[n.name]; !stored {
			p.Starts[n.name] = start
		}
		if p.cursors[n], err = n.cursor.placeholders(ctx, p.Starts[n.name]); err != nil {
			return err
		}
	}
	return nil
}

// commit stages all before it commits any, so that a bad row in one changes none.
func (p *pass) commit(ctx context.Context, targets []*target) (err error) {
	for _, t := range targets {
		if err := t.stage(ctx, p.read); err != nil {
			return p.blame(t.node, err)
		}
	}
	for _, t := range targets {
		if t.load.Commit == nil { // It is only compared.
			continue
		}
		if err := t.load.Commit(p.At == nil); err != nil {
			return p.blame(t.node, err)
		}
		if t.bytes, t.committed = 0, t.rows; p.At != nil {
			if t.load, err = t.begin(); err != nil {
				return err
			}
			if err := t.carryOn(); err != nil {
				return err
			}
		}
	}
	return nil
}

// carryOn checks that the load which follows a commit starts from that commit.
func (t *target) carryOn() error {
	var stored state
	if _, err := t.load.Values.Get(stateKey, &stored); err != nil {
		return err
	}
	if stored.Unfinished == nil || !stored.Unfinished.Read.equals(t.state.Unfinished.Read) {
		return fault.Conflictf("another run is loading the pages of %s too; run again once it has ended", t.name)
	}
	return t.reachHighest()
}

// blame names the resource of an error that fails several.
func (p *pass) blame(n *node, err error) error {
	if len(p.root.children) == 0 {
		return err
	}
	return fmt.Errorf("in %s: %w", n.name, err)
}

// storable returns a position without its secrets, or nil if they cannot be taken out.
func (p *pass) storable(at position) *position {
	c := p.root.client
	first, err := p.root.call(nil, p.cursors[p.root])
	if err != nil {
		return nil
	}
	if u, err := url.Parse(at.Link); err == nil && at.Link != "" {
		for name, values := range u.Query() {
			// The first request, or the auth, has it when the link is used. If not, the rows are looked for from the first page.
			restored := secretName.MatchString(name) || slices.Equal(values, first.url.Query()[name])
			if restored && slices.ContainsFunc(values, c.known.is) || c.auth.inQuery && name == c.auth.name ||
				secretName.MatchString(name) && !pagingName.MatchString(name) {
				u.RawQuery = withParam(u.RawQuery, name, hidden)
			}
		}
		u.User, u.Fragment = nil, ""
		at.Link = u.String()
	}
	if c.known.within(at.Link) || c.known.within(string(at.Cursor)) {
		p.root.remark("the position of a page holds a secret, and is not stored, so max_latency had no effect there")
		return nil
	}
	return &at
}

// events yields each page before those that depend on it, and the pages of one resource in their order.
func (p *pass) events(ctx context.Context) iter.Seq2[event, error] {
	p.resumeAt, p.memory = p.At, p.targets[0].load.Memory.Bytes()
	// The next page is requested while this one is worked on.
	events := ahead.Chain(ctx, slices.Values([]int{0}), 1, 1, func(ctx context.Context, _ int) iter.Seq2[event, error] {
		return p.pages(ctx, p.root, row{wanted: p.targets})
	})
	for level := p.root.children; len(level) > 0; {
		var below []*node
		for _, n := range level {
			below = append(below, n.children...)
		}
		events, level = p.follow(ctx, events, level), below
	}
	return events
}

// follow puts after each page those of the resources in level that depend on it.
func (p *pass) follow(ctx context.Context, events iter.Seq2[event, error], level []*node) iter.Seq2[event, error] {
	type task = func(context.Context) iter.Seq2[event, error]
	tasks := func(yield func(task) bool) {
		for e, err := range events {
			same := func(context.Context) iter.Seq2[event, error] {
				return func(yield func(event, error) bool) { yield(e, err) }
			}
			if !yield(same) || err != nil {
				return
			}
			for _, r := range e.rows {
				for _, n := range level {
					if n.parent != e.node {
						continue
					}
					parent := row{text: r.text, wanted: slices.DeleteFunc(slices.Clone(r.wanted), func(t *target) bool { return !slices.Contains(t.line(), n) })}
					if len(parent.wanted) > 0 && !yield(func(ctx context.Context) iter.Seq2[event, error] { return p.pages(ctx, n, parent) }) {
						return
					}
				}
			}
		}
	}
	// More are begun than can be sent, so that one slow request does not leave the others' slots idle.
	width := slices.MinFunc(level, func(a, b *node) int { return cmp.Compare(a.width, b.width) }).width
	if width > 1 {
		width *= 3
	}
	return ahead.Chain(ctx, tasks, width, 2, func(ctx context.Context, t task) iter.Seq2[event, error] { return t(ctx) })
}

// pages yields those of n for one row of its parent.
func (p *pass) pages(ctx context.Context, n *node, parent row) iter.Seq2[event, error] {
	return ahead.Try(func(yield func(event) bool) error {
		c, err := n.call(parent.text, p.cursors[n])
		if err != nil {
			return err
		}
		inherited, err := n.inherited(parent.text)
		if err != nil {
			return err
		}
		l := n.list(c)
		for _, t := range parent.wanted {
			l.removes, l.strict = l.removes || t.removes, l.strict || t.removes && !t.hints.AllowEmpty && n == p.root
		}
		if n == p.root {
			l.memory = p.memory
			if p.resumeAt != nil {
				l.resume(*p.resumeAt)
			}
		}
		for page, err := range l.all(ctx) {
			if err != nil {
				return p.blame(n, err)
			}
			rows, last, err := p.sort(ctx, n, page.rows, inherited, parent.wanted)
			if err != nil {
				return p.blame(n, err)
			}
			if !yield(event{node: n, rows: rows}) || last || n == p.root && page.next != nil && !yield(event{ended: page.next}) {
				break
			}
		}
		return nil
	})
}

// sort finds the targets of each row. last says that by row_order no later page has one.
func (p *pass) sort(ctx context.Context, n *node, texts []value, inherited []byte, targets []*target) (rows []row, last bool, err error) {
	if len(inherited) > 0 {
		for i, text := range texts {
			texts[i] = extend(text, inherited)
		}
	}
	var passes []bool
	follows := slices.ContainsFunc(targets, func(t *target) bool { return t.node != n })
	if follows {
		if passes, err = n.passing(ctx, texts); err != nil {
			return nil, false, err
		}
	}
	rows = make([]row, len(texts))
	for i, text := range texts {
		r := row{text: text, wanted: targets}
		filtered := passes != nil && !passes[i]
		if c := n.cursor; c != nil {
			r.cursor = c.path.first(text)
			start := p.Starts[n.name]
			if !isNull(r.cursor) {
				last = last || c.order == "desc" && !isNull(start) && compare(r.cursor, start) < 0 || c.order == "asc" && c.beyond(r.cursor)
			} else if follows && !filtered && cmp.Or(c.Missing, "raise") == "raise" && !n.hints.Rejects.On() {
				return nil, false, fault.Dataf(`a row has no value at the cursor_path %q; correct it, or set on_cursor_value_missing to "include" or "exclude"`, c.path.text)
			}
		}
		unwanted := func(t *target) bool { return filtered && t.node != n || n.cursor != nil && !t.wants(n, text, r.cursor) }
		if slices.ContainsFunc(targets, unwanted) {
			r.wanted = slices.DeleteFunc(slices.Clone(targets), unwanted)
		}
		rows[i] = r
	}
	return rows, last, nil
}
