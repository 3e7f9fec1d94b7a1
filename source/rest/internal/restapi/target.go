package restapi

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/dlt/dltmeta"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/cursor"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/merge"
)

// target is a resource whose rows are loaded.
type target struct {
	*node
	begin func() (*extract.Open, error)
	load  *extract.Open
	state state
	// from has the lowest cursor value that is wanted of this resource and of each above it, and followed what was stored for those above.
	// Neither changes during a read.
	from     map[*node]value
	followed map[*node]*mark
	// removes says that the table loses the rows that are not read.
	appends, removes bool
	// reached is followed with the rows of this read, and highest how far its earlier commits would have moved the cursor.
	reached map[string]*mark
	highest *cursor.Stored

	// text has the rows that wait for the normalizer, and handed counts those before them.
	text         []byte
	rows, handed int64
	bytes        int64
	// committed counts the rows that were read up to the last commit.
	committed int64
}

func commitsInParts(h hints.Hints) bool {
	byKey := h.Disposition == journal.Merge && len(h.Merge.PrimaryKey) > 0 && len(h.Merge.MergeKey) == 0 && h.Merge.DedupSort == "" &&
		h.Merge.Strategy != merge.SCD2 && !h.Mirrors()
	return (h.Disposition == journal.Append || byKey) && !h.Replaces() && h.LoadKey == "" && h.Rules.Where == ""
}

// open begins the first load of a read, and works out where that starts.
func (t *target) open(ctx context.Context) (err error) {
	if t.load, err = t.begin(); err != nil || t.load.Rows == nil {
		return err
	}
	if _, err := t.load.Values.Get(stateKey, &t.state); err != nil || t.state.Format > stateFormat {
		return fault.Unsupportedf("the stored state of %s is damaged, or of a newer silt; upgrade, or start over with --refresh", t.name)
	}
	t.from, t.followed, t.reached = map[*node]value{}, map[*node]*mark{}, map[string]*mark{}
	t.appends, t.removes = t.load.Hints.Disposition == journal.Append, t.load.AbsenceRemoves || t.load.Replaces()
	for _, n := range t.line() {
		var last value
		switch {
		case n.cursor == nil:
			continue
		case n != t.node:
			m, err := t.markOf(ctx, n)
			if err != nil {
				return err
			}
			if m != nil {
				t.followed[n], t.reached[n.name], last = m, m.clone(), m.Last
			}
		case t.load.Cursor != nil && t.load.Cursor.Last() != nil:
			if last = t.state.Like; last == nil {
				last = n.cursor.initial
			}
			if text := *t.load.Cursor.Last(); t.state.Like == nil && !isNumber(text) {
				last = quote(text) // It is dlt's, and so in the API's spelling.
			} else {
				last = spell(text, last)
			}
		}
		if t.from[n], err = n.cursor.from(last); err != nil {
			return err
		}
	}
	return nil
}

// markOf returns how far t has followed a parent, or nil if it takes all of that one's rows each time.
func (t *target) markOf(ctx context.Context, n *node) (*mark, error) {
	c, h := n.cursor, t.load.Hints
	if c.Start+c.End != "" || c.Whole && !n.hints.Refresh || t.load.AbsenceRemoves && len(h.Merge.MergeKey) == 0 && !h.Refresh {
		return nil, nil
	}
	if m := t.state.Parents[n.name]; m != nil && m.Path != c.path.text {
		return nil, fault.Configf("%s has followed %s by %q, and its cursor is now %q; change it back, or start over with --refresh", t.name, n.name, m.Path, c.path.text)
	} else if m != nil {
		return m, nil
	}
	m := &mark{Path: c.path.text}
	if h.ReadsAll() || t.state.Format > 0 {
		return m, nil
	}
	place, err := t.load.Stored.DltPlace(ctx, n.name, dltmeta.ColumnOf(c.path.text))
	if place != nil {
		if m.Last, m.Seen, m.ByKey = quote(place.Last), map[string]value{}, len(c.key) > 0; place.IsNumber {
			m.Last = value(place.Last)
		}
		for _, hash := range place.Hashes {
			m.Seen[hash[:min(len(hash), digestLength)]] = m.Last
		}
	}
	return m, err
}

// wants reports whether t takes a row of n, or follows it. v is its cursor value.
func (t *target) wants(n *node, row, v value) bool {
	c, from := n.cursor, t.from[n]
	if isNull(v) {
		return n == t.node || c.Missing == "include"
	}
	// The load's own cursor decides on the rest.
	if n == t.node {
		return !c.openStart || from == nil || compare(v, from) != 0
	}
	if c.beyond(v) || from != nil && (compare(v, from) < 0 || c.openStart && compare(v, from) == 0) {
		return false
	}
	m := t.followed[n]
	// A lag is there to have things read again, which only an append cannot bear.
	return m == nil || m.Last == nil || compare(v, m.Last) > 0 || c.Lag != "" && !t.appends || !m.has(row, c)
}

// take notes a row of n that t wants.
func (t *target) take(ctx context.Context, n *node, row, v value) error {
	if n != t.node {
		if m := t.reached[n.name]; m != nil && !isNull(v) {
			return m.reach(row, v, n.cursor)
		}
		return nil
	}
	if err := t.checkOrder(v); err != nil {
		return err
	}
	if like := t.state.Like; !isNull(v) && (like == nil || compare(v, like) > 0 && (len(v) == len(like) || typeOf(v) == typeOf(like))) {
		t.state.Like = append(like[:0], v...)
	}
	if bytes.IndexByte(row, '\n') < 0 {
		t.text = append(t.text, row...)
	} else {
		t.text = jsonscan.Compact(t.text, row)
	}
	t.text, t.rows, t.bytes = append(t.text, '\n'), t.rows+1, t.bytes+int64(len(row))
	if int64(len(t.text)) < min(1<<20, t.load.Memory.Bytes()/4) {
		return nil
	}
	return t.hand(ctx)
}

// checkOrder refuses a cursor of numbers in quotes once their order as text, which is the column's, is not theirs as numbers.
func (t *target) checkOrder(v value) error {
	if !isText(v) || t.load.Cursor == nil || bytes.ContainsAny(v, ":eE") || !isNumber(textOf(v)) {
		return nil
	}
	for _, other := range []value{t.state.Like, t.from[t.node]} {
		if !isNumber(textOf(other)) || compare(v, other)*cmp.Compare(textOf(v), textOf(other)) >= 0 {
			continue
		}
		column, kind := t.cursor.Column, "bigint"
		// A hint of text asks for that order. Any other does not change a column that the table has.
		hint := t.load.Hints.Columns[column].Type
		if hint != nil && hint.ID() == arrow.STRING || t.load.Cursor.TypeOr(cmp.Or[arrow.DataType](hint, arrow.BinaryTypes.String)).ID() != arrow.STRING {
			return nil
		}
		if bytes.ContainsRune(v, '.') {
			kind = "decimal"
		}
		return fault.Dataf(`the cursor %s has numbers in quotes, and as text %q and %q are in the wrong order, so rows would be missed; `+
			`set type_hints = { %[1]s = %[4]q }, and if the table has rows, run once with --refresh`, column, textOf(other), textOf(v), kind)
	}
	return nil
}

func (t *target) hand(ctx context.Context) error {
	if len(t.text) == 0 {
		return nil
	}
	name := "resource " + t.name
	if t.handed > 0 {
		name += fmt.Sprintf(" after row %d", t.handed)
	}
	t.load.Progress(int64(len(t.text)))
	err := t.load.Rows.ReadJSON(ctx, name, bytes.NewReader(t.text))
	if t.text, t.handed = t.text[:0], t.rows; err != nil {
		return cmp.Or(t.load.Flush(), err)
	}
	return nil
}

func (t *target) digests() string {
	var all []string
	for _, n := range t.line() {
		all = append(all, n.digest)
	}
	return strings.Join(all, ",")
}

// resume returns the read that t has left unfinished, or the zero read.
func (t *target) resume() (read, error) {
	u := t.state.Unfinished
	switch {
	case u == nil:
		return read{}, nil
	case u.Digest != t.digests() && t.appends:
		return read{}, fault.Configf("an earlier run has committed some pages of %s, and its endpoint has changed since, so they would be appended again; "+
			"change it back for one run, or start over with --refresh", t.name)
	case u.Digest != t.digests():
		return read{}, nil
	}
	for name, m := range u.Parents {
		if t.reached[name] != nil {
			t.reached[name] = m.clone()
		}
	}
	t.highest = u.Highest
	return u.Read, t.reachHighest()
}

func (t *target) reachHighest() error {
	if t.highest == nil || t.load.Cursor == nil {
		return nil
	}
	hint, err := normalize.ParseType(t.highest.Type)
	if err != nil {
		return err
	}
	return t.load.Cursor.Reach(*t.highest.Last, t.load.Cursor.TypeOr(hint.Type))
}

// stage ends the load's rows, and sets the state that is stored with them. r has no position after the last page.
func (t *target) stage(ctx context.Context, r read) error {
	if err := t.hand(ctx); err != nil {
		return err
	}
	if err := t.load.Flush(); err != nil {
		return err
	}
	for n := range t.followed {
		if err := t.reached[n.name].prune(n.cursor); err != nil {
			return err
		}
	}
	s := &t.state
	if s.Unfinished = nil; r.At != nil {
		if t.load.Cursor != nil {
			next, moved, err := t.load.Cursor.Hold()
			if err != nil {
				return err
			} else if moved {
				t.highest = &cursor.Stored{Last: next.Last, Type: next.Type}
			}
		}
		s.Unfinished = &unfinished{r, t.digests(), t.reached, t.highest}
	} else if len(t.reached) > 0 {
		s.Parents = t.reached
	}
	if s.Format == 0 && s.Like == nil && s.Unfinished == nil && s.Parents == nil {
		return nil
	}
	s.Format = stateFormat
	return t.load.Values.Set(stateKey, s)
}
