package merge

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/columns"
)

// matcher states each strategy as at most two joins: one on what identifies a row, and one on the merge key.
type matcher struct {
	spec          Spec
	memory        int64
	decision      *Decision
	byRow, byPart *side
	// seen has, by file, the table's rows that a Mirror has looked at, and kept those that are unchanged.
	seen, kept map[int]*bitset
	// twice has the load's rows whose key the table has more than once, and neverSame those that an earlier match found so.
	twice, neverSame bitset
	// deletes has the rows that HardDelete marks.
	deletes bitset
	// lock guards the decision while the table's files are visited side by side.
	lock sync.Mutex
}

// side is a join with the columns that make its key.
type side struct {
	*join
	columns []string
	ranges  []*keyRanges
}

func newMatcher(spec Spec, memory int64) *matcher {
	m := &matcher{spec: spec, memory: memory, decision: &Decision{files: map[int]*Hits{}}, seen: map[int]*bitset{}, kept: map[int]*bitset{}}
	rowKey, groupKey := spec.PrimaryKey, spec.groupKey()
	if spec.Strategy == SCD2 {
		rowKey = spec.Version
	}
	if len(rowKey) > 0 && len(groupKey) > 0 || spec.Strategy == InsertOnly && len(groupKey) > 0 {
		m.memory /= 2
	}
	if len(rowKey) > 0 {
		m.byRow = m.newSide(rowKey, m.rowMatched, spec.Strategy != SCD2 && spec.Strategy != Mirror)
		m.byRow.versioned = spec.compares()
		m.byRow.lost, m.byRow.firstWins = m.decision.lose, spec.Strategy == InsertOnly
	}
	if len(groupKey) > 0 {
		m.byPart = m.newSide(groupKey, m.groupMatched, true)
	}
	return m
}

func (m *matcher) run(ctx context.Context, source Source, target Target) error {
	defer m.close()
	if err := m.readSource(ctx, source); err != nil {
		return err
	}
	if err := target(m.search()); err != nil {
		return err
	}
	return m.finish(ctx, source)
}

func (m *matcher) newSide(names []string, matched func(source int64, target position, same bool), prunes bool) *side {
	s := &side{join: &join{memory: m.memory * 7 / 8, matched: matched, lock: &m.lock}, columns: names}
	if prunes {
		for range names {
			s.ranges = append(s.ranges, newKeyRanges(m.memory/8/int64(len(names))))
		}
	}
	return s
}

func (m *matcher) sides() []*side {
	return slices.DeleteFunc([]*side{m.byRow, m.byPart}, func(s *side) bool { return s == nil })
}

func (m *matcher) close() {
	for _, s := range m.sides() {
		s.close()
	}
}

func (m *matcher) rowMatched(source int64, target position, same bool) {
	d := m.decision
	switch {
	case m.spec.Strategy == InsertOnly:
		d.skipped.set(source)
	case m.spec.Strategy == SCD2:
		// Until finish, Deleted holds the versions that are still current.
		d.skipped.set(source)
		d.hits(target.file).Deleted.Add(target.row)
	case d.skipped.has(source) || d.updates.has(source):
		// The winner is a hard delete, or the table had the key twice.
		d.hits(target.file).Deleted.Add(target.row)
		if m.byRow.versioned && !m.deletes.has(source) {
			m.twice.set(source)
		}
	case same && !m.neverSame.has(source):
		d.skipped.set(source)
		ofFile(m.kept, target.file).set(int64(target.row))
	default:
		d.updates.set(source)
		d.hits(target.file).Updated.Add(target.row)
	}
}

func (m *matcher) groupMatched(source int64, target position, _ bool) {
	switch m.spec.Strategy {
	case InsertOnly:
		// Until finish, updates holds one row of each group that exists.
		m.decision.updates.set(source)
	case SCD2:
		m.decision.hits(target.file).Updated.Add(target.row)
	default:
		m.decision.hits(target.file).Deleted.Add(target.row)
	}
}

func (m *matcher) readSource(ctx context.Context, source Source) error {
	spec := m.spec
	for b, err := range source(distinct(spec.Keys(), spec.Version, []string{spec.HardDelete, spec.DedupSort})) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if err := m.addSource(b); err != nil {
			return err
		}
		m.decision.rows += b.NumRows()
	}
	for _, s := range m.sides() {
		for _, r := range s.ranges {
			r.settle()
		}
	}
	return nil
}

func (m *matcher) addSource(b arrow.RecordBatch) error {
	if err := columns.CheckKeys(b, m.spec.Keys(), m.decision.rows); err != nil {
		return err
	}
	first, rows := m.decision.rows, int(b.NumRows())
	if marks := columns.Named(b, m.spec.HardDelete); marks != nil {
		for i := range rows {
			if columns.Marked(marks, i) {
				m.decision.skipped.set(first + int64(i))
				m.deletes.set(first + int64(i))
			}
		}
	}
	var key, rank []byte
	for _, s := range m.sides() {
		cols := keyColumns(b, s.columns)
		var order arrow.Array
		if s == m.byRow {
			order = columns.Named(b, m.spec.DedupSort)
		}
		versions := m.versions(s, b)
		for i := range rows {
			if s == m.byRow && m.spec.Strategy == SCD2 && m.decision.skipped.has(first+int64(i)) {
				continue
			}
			key = key[:0]
			for c, col := range cols {
				start := len(key)
				key = columns.AppendKey(key, col, i)
				if s.ranges != nil {
					s.ranges[c].add(key[start:])
				}
			}
			rank = appendVersion(m.appendRank(rank[:0], order, i), versions, i)
			if err := s.add(key, rank, first+int64(i)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *matcher) versions(s *side, b arrow.RecordBatch) []uint64 {
	if !s.versioned {
		return nil
	}
	return columns.Hashes(b, m.spec.Version)
}

// appendRank gives bytes that are higher for a better row. A null is the worst in both directions.
func (m *matcher) appendRank(dst []byte, order arrow.Array, row int) []byte {
	if order == nil || order.IsNull(row) {
		return dst
	}
	dst = columns.AppendKey(dst, order, row)
	if m.spec.DedupAscending {
		for i := range dst {
			dst[i] = ^dst[i]
		}
	}
	return dst
}

func keyColumns(b arrow.RecordBatch, names []string) []arrow.Array {
	cols := make([]arrow.Array, len(names))
	for i, name := range names {
		if cols[i] = columns.Named(b, name); cols[i] == nil {
			cols[i] = columns.Nulls(arrow.FixedWidthTypes.Boolean, int(b.NumRows()))
		}
	}
	return cols
}

func (m *matcher) search() Search {
	var names []string
	// The filter outlives the merge, so it holds the ranges and not the joins.
	var filters []side
	for _, s := range m.sides() {
		if names = distinct(names, s.columns); s.versioned {
			names = distinct(names, m.spec.Version)
		}
		if s.ranges != nil {
			filters = append(filters, side{columns: s.columns, ranges: s.ranges})
		}
	}
	return Search{Columns: names, Visit: m.visit, MayMatch: func(bounds func(string) (lo, hi arrow.Array)) bool {
		return len(filters) == 0 || slices.ContainsFunc(filters, func(s side) bool {
			for i, name := range s.columns {
				if !s.ranges[i].overlaps(bounds(name)) {
					return false
				}
			}
			return true
		})
	}}
}

func (m *matcher) visit(file int, first int64, b arrow.RecordBatch, rows []int32) error {
	if m.spec.Strategy == SCD2 && m.byPart == nil {
		m.lock.Lock()
		active := m.decision.hits(file).Updated
		for _, row := range rows {
			active.Add(uint64(first) + uint64(row))
		}
		m.lock.Unlock()
	}
	if m.spec.Strategy == Mirror {
		m.lock.Lock()
		seen := ofFile(m.seen, file)
		for _, row := range rows {
			seen.set(first + int64(row))
		}
		m.lock.Unlock()
	}
	for _, s := range m.sides() {
		if err := s.probeRows(keyColumns(b, s.columns), m.versions(s, b), rows, position{file, uint64(first)}); err != nil {
			return err
		}
	}
	return nil
}

func (m *matcher) finish(ctx context.Context, source Source) error {
	for _, s := range m.sides() {
		if err := s.finish(ctx); err != nil {
			return err
		}
	}
	for file, seen := range m.seen {
		for row := range seen.without(*ofFile(m.kept, file)) {
			m.decision.hits(file).Deleted.Add(row)
		}
	}
	for _, h := range m.decision.files {
		if m.spec.Strategy == SCD2 {
			h.Updated.AndNot(h.Deleted)
			h.Deleted.Clear()
		} else {
			h.Deleted.AndNot(h.Updated)
		}
	}
	if m.spec.Strategy == InsertOnly && m.byPart != nil {
		return m.skipExistingGroups(ctx, source)
	}
	return nil
}

// skipExistingGroups joins the load with itself, since one group may have more rows than memory holds.
func (m *matcher) skipExistingGroups(ctx context.Context, source Source) error {
	d := m.decision
	existing := d.updates
	d.updates = nil
	if existing.count() == 0 {
		return nil
	}
	j := &join{memory: m.memory, lock: &m.lock, matched: func(_ int64, row position, _ bool) { d.skipped.set(int64(row.row)) }}
	defer j.close()
	var key []byte
	for _, building := range []bool{true, false} {
		var row int64
		for b, err := range source(m.byPart.columns) {
			if err != nil {
				return err
			}
			cols := keyColumns(b, m.byPart.columns)
			for i := range int(b.NumRows()) {
				key = columns.AppendRowKey(key[:0], cols, i)
				if !building {
					err = j.probe(key, nil, position{row: uint64(row)})
				} else if existing.has(row) {
					err = j.add(key, nil, row)
				}
				row++
				if err != nil {
					return err
				}
			}
		}
	}
	return j.finish(ctx)
}
