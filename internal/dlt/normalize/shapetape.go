package normalize

import (
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
)

// shapedTape is what shaping has done to a tape.
type shapedTape struct {
	// made has the nodes of the columns that shaping adds, by name.
	made map[string]*node
	// filtered marks the root rows that are left out, and may be nil. failed has those on which a formula has failed.
	filtered []bool
	failed   Problems
}

// placed is a key of a tape, with its place in the row.
type placed struct {
	*node
	at spot
}

// trail lists the keys from the root row down to n, as the source has them or as they are renamed.
func (n *node) trail(renamed bool) []string {
	switch {
	case n.parent == nil && n.owner == nil:
		return nil
	case n.parent == nil:
		return n.owner.trail(renamed)
	case renamed && n.renamed != "":
		row := n
		for row.parent != nil {
			row = row.parent
		}
		return append(row.trail(renamed), n.renamed)
	}
	return append(n.parent.trail(renamed), n.key)
}

// each visits n and all that lies below it.
func (n *node) each(visit func(*node)) {
	visit(n)
	for _, key := range slices.Sorted(maps.Keys(n.fields)) {
		n.fields[key].each(visit)
	}
	if n.items != nil {
		n.items.each(visit)
	}
}

func (t *tape) places(renamed bool) (all []placed) {
	add := func(n *node) {
		if n.parent == nil {
			return
		}
		keys := n.trail(renamed)
		all = append(all, placed{n, spotOf(keys...)})
		// items.note also means the items of a list inside that list, which lie under items.list.note.
		if inner := keys[:len(keys)-1]; n.set != t.sets[0] && slices.Contains(inner[min(1, len(inner)):], listKey) {
			keys = slices.Concat(keys[:1], slices.DeleteFunc(slices.Clone(inner[1:]), func(key string) bool { return key == listKey }), keys[len(inner):])
			all = append(all, placed{n, spotOf(keys...)})
		}
	}
	t.root.each(add)
	for _, name := range slices.Sorted(maps.Keys(t.given)) {
		add(t.given[name])
	}
	return all
}

// rename names a new key at once, since its hints and its child table go by that name.
func (s *Shaping) rename(n *node) {
	if s == nil || len(s.Renames) == 0 {
		return
	}
	at := spotOf(n.trail(false)...)
	for _, r := range s.Renames {
		if r.From.exactly(at) || n.renamed == "" && !r.From.isLetter() && r.From.loosely(at) {
			n.renamed = r.To
		}
	}
}

// drops reports a key that is surely excluded, and so need not be taken apart.
func (s *Shaping) drops(n *node) bool {
	if s == nil || len(s.Excluded) == 0 {
		return false
	}
	at := spotOf(n.trail(true)...)
	return slices.ContainsFunc(s.Excluded, func(name Name) bool { return name.exactly(at) })
}

// tapes shapes consecutive tapes.
func (s *shaper) tapes(tapes []*tape) error {
	// What any of them shows about spellings holds for all.
	for _, t := range tapes {
		s.settleRenames(t)
		all := t.places(true)
		for _, name := range s.Excluded {
			s.meant(t, name, all)
		}
	}
	types := make([]resultType, len(s.Added))
	for _, t := range tapes {
		if err := s.tape(t, types); err != nil {
			return err
		}
	}
	for _, t := range tapes {
		for i, f := range s.Added {
			if n := t.shaped.made[f.column()]; n != nil {
				n.typ = types[i].decide()
			}
		}
	}
	return nil
}

// meant returns the keys that a name means, with that of its very spelling first. Another spelling is the same column,
// unless a row has had both.
func (s *shaper) meant(t *tape, name Name, all []placed) []placed {
	var exact, loose []placed
	for _, p := range all {
		if name.exactly(p.at) {
			exact = append(exact, p)
		} else if !name.isLetter() && name.loosely(p.at) {
			loose = append(loose, p)
		}
	}
	return append(exact, slices.DeleteFunc(loose, func(p placed) bool {
		pair := [2]string{name.Text, p.at.dotted}
		s.apart[pair] = s.apart[pair] || slices.ContainsFunc(exact, func(e placed) bool { return t.shareRow(e.node, p.node) })
		return s.apart[pair]
	})...)
}

func (t *tape) shareRow(x, y *node) bool {
	rows := map[int32]*node{}
	shared := false
	for _, top := range []*node{x, y} {
		note := func(row int32) {
			shared, rows[row] = shared || rows[row] == x && top == y, top
		}
		top.each(func(n *node) {
			for _, c := range n.cells {
				note(t.rootRow(n.set, c.row))
			}
		})
		for _, null := range t.nulls {
			if null.node == top {
				note(null.row)
			}
		}
	}
	return shared
}

// settleRenames takes the new name back from a key that has turned out to be another column.
func (s *shaper) settleRenames(t *tape) {
	if len(s.Renames) == 0 {
		return
	}
	for _, n := range t.given {
		s.rename(n)
	}
	all := t.places(false)
	for _, r := range s.Renames {
		s.renamed[r.From.Text] = len(s.meant(t, r.From, all)) > 0 || s.renamed[r.From.Text]
		for _, p := range all {
			if p.renamed == r.To && s.apart[[2]string{r.From.Text, p.at.dotted}] {
				p.renamed = ""
				p.each(func(n *node) { n.column = nil })
			}
		}
	}
}

func (s *shaper) tape(t *tape, types []resultType) error {
	all := t.places(true)
	t.shaped.filtered, t.shaped.failed = nil, Problems{}
	if len(t.spans) > 0 {
		s.sawColumns.Store(true)
		s.sawText, s.sawJSON = true, s.sawJSON || slices.ContainsFunc(t.segments, func(at segment) bool { return at.header == nil })
	}
	for _, at := range t.segments {
		if at.header != nil {
			s.checkPiece(at.name, slices.AppendSeq(slices.Clip(at.header), maps.Keys(t.given)))
		}
	}
	results := make([]result, len(s.formulas()))
	for i, f := range s.formulas() {
		var err error
		if results[i], err = s.evalTape(t, f, all); err != nil {
			return err
		}
	}
	gone := map[*node]bool{}
	for _, name := range slices.Backward(s.Excluded) {
		if t.takeOut(name, s.meant(t, name, all), all, gone) {
			s.found[name.Text] = true
		}
	}
	all = slices.DeleteFunc(all, func(p placed) bool { return gone[p.node] })
	for i, f := range s.Added {
		if err := s.addColumn(t, f, results[i], all, gone); err != nil {
			return err
		}
		types[i].join(results[i].typ)
	}
	for _, p := range all {
		if !gone[p.node] && len(s.stored) < maxColumns {
			s.stored[p.at.dotted] = true
		}
	}
	if s.Filter != nil {
		s.filterTape(t, results[len(s.Added)])
	}
	return nil
}

// addColumn puts a formula's values on the tape, in the place of the column that it masks.
func (s *shaper) addColumn(t *tape, f *Formula, r result, all []placed, gone map[*node]bool) error {
	masked := slices.DeleteFunc(slices.Clone(all), func(p placed) bool { return !f.Name.loosely(p.at) })
	for i, p := range masked {
		if p.set != t.sets[0] {
			return inList(f, f.Name)
		}
		if i > 0 && t.shareRow(masked[0].node, p.node) {
			return fault.Configf("%s would replace both %q and %q; tell them apart with rename_columns, or drop one with exclude_columns",
				f.setting(), masked[0].at.dotted, p.at.dotted)
		}
	}
	if t.takeOut(f.Name, masked, all, gone) {
		if err := s.noteMask(f); err != nil {
			return err
		}
	}
	maps.Copy(t.shaped.failed, r.failed)
	if !s.keeps(f) {
		return nil
	}
	n := t.madeNode(f.column())
	n.cells = append(n.cells, r.cells...)
	at := slices.IndexFunc(t.used, func(other *node) bool { return len(masked) > 0 && other == masked[0].node })
	if at >= 0 && !n.used {
		n.used, t.used = true, slices.Insert(t.used, at, n)
	}
	t.use(n)
	return nil
}

func inList(f *Formula, name Name) error {
	return fault.Configf("%s: %q lies in a list, whose items become a child table, and expressions work on the root row; "+
		"leave it out with exclude_columns, or mask the whole list", f.setting(), name.Text)
}

func (t *tape) madeNode(name string) *node {
	if t.shaped.made == nil {
		t.shaped.made = map[string]*node{}
	}
	if t.shaped.made[name] == nil {
		t.shaped.made[name] = &node{key: name, parent: t.root, set: t.root.set}
	}
	return t.shaped.made[name]
}

// takeOut removes the values of the keys that a name means, and whatever else it covers. It reports whether there was any such key.
func (t *tape) takeOut(name Name, meant, all []placed, gone map[*node]bool) (found bool) {
	for _, p := range all {
		if rest, inside := name.below(p.at); inside {
			for i, c := range p.cells {
				raw, kind := nestedJSON((&cellReader{buf: t.buf}).value(c)), goText
				if raw == nil {
					continue
				} else if c.kind == jsonNested {
					kind = jsonNested
				}
				if left, cut := withoutKey(nil, raw, rest); cut {
					p.cells[i], found = t.textCell(c.row, kind, left), true
				}
			}
		} else if !name.isLetter() && name.above(p.at) && p.parent.parent == nil {
			meant = append(meant, p)
		}
	}
	for _, p := range meant {
		p.each(func(n *node) {
			if n.cells, gone[n] = n.cells[:0], true; n.parent != nil {
				return
			}
			for i, l := range n.set.links {
				n.set.links[i].overwritten = l.overwritten || l.list == n
			}
		})
	}
	return found || len(meant) > 0
}

func (t *tape) textCell(row int32, kind cellKind, text []byte) cell {
	t.buf = append(t.buf, text...)
	return spanCell(row, kind, len(t.buf)-len(text), len(t.buf))
}

// filterTape takes out the values of the rows that fail the filter, so that they make no column and choose no type.
func (s *shaper) filterTape(t *tape, passes result) {
	stays := t.deletes(s)
	for _, c := range passes.cells {
		stays[c.row] = stays[c.row] || c.kind == anyTrue
	}
	for row, problem := range passes.failed {
		if !stays[row] {
			stays[row], t.shaped.failed[row] = true, problem
		}
	}
	keyParts := make([]int, len(stays))
	for _, n := range t.used {
		if s.FilterDeletes && n.set == t.sets[0] && s.isKey(n.names().normal) {
			for _, c := range n.cells {
				keyParts[c.row]++
			}
		}
	}
	var marks []cell
	t.shaped.filtered = make([]bool, len(stays))
	for row := range int32(len(stays)) {
		if stays[row] {
			continue
		}
		s.filtered++
		delete(t.shaped.failed, row)
		if t.shaped.filtered[row] = !s.FilterDeletes || keyParts[row] < len(s.opts.Keys); !t.shaped.filtered[row] {
			marks = append(marks, boolCell(row, true))
		}
	}
	for _, n := range t.used {
		isKey := marks != nil && n.set == t.sets[0] && s.isKey(n.names().normal)
		n.cells = slices.DeleteFunc(n.cells, func(c cell) bool {
			row := t.rootRow(n.set, c.row)
			return t.shaped.filtered[row] || !stays[row] && !isKey
		})
	}
	for _, set := range t.sets[1:] {
		for i, l := range set.links {
			set.links[i].overwritten = l.overwritten || !stays[l.root]
		}
	}
	for _, c := range marks {
		t.put(t.madeNode(s.opts.HardDelete), c)
	}
}

// deletes says of each root row whether it marks a delete.
func (t *tape) deletes(s *shaper) []bool {
	marked := make([]bool, len(t.spans))
	r := cellReader{buf: t.buf}
	for _, n := range t.used {
		if n.set != t.sets[0] || !s.marksDeletes(n.names().normal) {
			continue
		}
		texts := cast.NewBuilder(arrow.BinaryTypes.String, len(n.cells), 0)
		for _, c := range n.cells {
			texts.AppendBytes(r.value(c).AppendText(nil))
		}
		marks := texts.Array()
		for i, c := range n.cells {
			marked[c.row] = marked[c.row] || columns.Marked(marks, i)
		}
	}
	return marked
}

// admitShaped drops the root rows that the filter has left out, and fails those on which a formula has.
func (b *tableBuilder) admitShaped() error {
	for row := b.from; row < b.to; row++ {
		if b.shaped.filtered != nil && b.shaped.filtered[row] {
			b.drop(row)
		} else if problem := b.shaped.failed[row]; problem != nil {
			if err := b.fail(cell{row: row}, problem); err != nil {
				return err
			}
		}
	}
	return nil
}

// shapedRowText is what the id of a whole row hashes, once shaping has changed its values.
func (b *tableBuilder) shapedRowText() func([]byte, int) []byte {
	var members []member
	for _, nodes := range []map[string]*node{b.given, b.shaped.made} {
		for name, n := range nodes {
			if n.column != nil && !IsFileMetadata(name) {
				members = append(members, b.member(name, n.column, cellsIn(n.cells, b.from, b.to)))
			}
		}
	}
	others := objectText(members)
	var own []byte
	return func(dst []byte, i int) []byte {
		own, _ = b.appendObject(own[:0], b.root, b.from+int32(i))
		return others(appendCanonical(dst, cast.FromJSON(own), true), i)
	}
}
