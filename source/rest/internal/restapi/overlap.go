package restapi

import (
	"errors"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/journal"
)

// keptRows is how far back a row is known when the rows shift, and storedRows how far after a kill.
const keptRows, storedRows = 1 << 17, 1000

var errPlaceLost = errors.New("the last rows that an earlier run committed are in no page now, so it is not known where to go on")

// history is what a listing knows of the rows that it has yielded.
type history struct {
	recent []uint64
	// shifted has the recent rows once the total has changed. From then on a row that comes again is dropped.
	shifted map[uint64]bool
	// sought is nil unless the listing is still among the rows that an earlier run committed.
	sought *sought
}

type sought struct {
	rows map[uint64]bool
	// found says that one of the rows has come, and fromStart that the stored position has been given up.
	found, fromStart bool
}

// identify sets the digests of a page's rows, and of their primary keys. A row stands for a key that it lacks.
func (l *listing) identify(p *page) {
	p.digests = make([]uint64, len(p.rows))
	for i, row := range p.rows {
		p.digests[i] = xxh3.Hash(row)
	}
	p.keys = p.digests
	fields := l.keyFields(p)
	if p.keyed = fields != nil; !p.keyed {
		return
	}
	p.keys = make([]uint64, len(p.rows))
	for i, row := range p.rows {
		for _, field := range fields {
			v := member(row, field)
			if isNull(v) {
				v = row
			}
			p.keys[i] = xxh3.HashSeed(v, p.keys[i])
		}
	}
}

// keyFields returns the primary key as the API spells it, or nil if the rows do not have it as they come.
func (l *listing) keyFields(p *page) (fields []string) {
	for i, column := range l.hints.Merge.PrimaryKey {
		if len(p.rows) == 0 || l.hints.Shaping.Computes(column) {
			return nil
		}
		name := normalize.NewName(l.hints.Shaping.Original(column))
		for key := range jsonscan.Members(p.rows[0]) {
			if name.Is(string(key)) {
				fields = append(fields, string(key))
				break
			}
		}
		if len(fields) == i {
			return nil
		}
	}
	return fields
}

// identities returns what tells that a row of p has come before. A merge is given each version of a key, and picks its own.
func (l *listing) identities(p *page) []uint64 {
	if l.hints.Disposition == journal.Merge {
		return p.digests
	}
	return p.keys
}

// overlap returns the number of rows with which next starts and before ends. It is 0 if rows repeat within either, and so prove nothing.
func overlap(before, next []uint64) int {
	if len(next) == 0 {
		return 0
	}
	i := slices.Index(before, next[0])
	if i < 0 || !distinct(before) || !distinct(next) {
		return 0
	}
	if n := min(len(before)-i, len(next)); slices.Equal(before[i:i+n], next[:n]) {
		return n
	}
	return 0
}

func distinct(digests []uint64) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(digests)))) == len(digests)
}

func setOf(digests []uint64) map[uint64]bool {
	set := make(map[uint64]bool, len(digests))
	for _, digest := range digests {
		set[digest] = true
	}
	return set
}

// resume has the listing start at a stored position.
func (l *listing) resume(at position) {
	l.at, l.recent, l.pages = at, slices.Clone(at.Recent), 2
	if at.Again {
		l.at.Total = nil
		if len(at.Recent) > 0 {
			l.sought = &sought{rows: setOf(at.Recent)}
		}
	}
	if at.Selector != nil && l.selector == nil {
		l.selector = pathOf(*at.Selector...)
	}
	if d := at.Paginator; d != nil && l.paginator == nil {
		l.paginator = detectedPaginator(d.Kind, d.Path)
	}
}

// seek marks the rows of p that an earlier run has committed, which may have moved either way since.
// It reports false if the stored position does not lead to them.
func (l *listing) seek(p *page) bool {
	s := l.sought
	for i, digest := range p.digests {
		if s.rows[digest] {
			p.known = i + 1
		}
	}
	// Rows with a field that changes in each reply are known only by their key.
	if last := len(p.keys) - 1; !s.fromStart && !s.found && last >= 0 && p.keys[last] == l.at.LastKey {
		p.known, l.sought = last+1, nil
		return true
	}
	switch {
	case p.known > 0 && p.digests[p.known-1] == l.recent[len(l.recent)-1], s.found && p.known == 0 && len(p.rows) > 0:
		l.sought = nil
	case p.known > 0:
		s.found = true
	case !s.found:
		p.known = len(p.rows)
		return s.fromStart
	}
	return true
}

// rewind goes on seeking from the first page.
func (l *listing) rewind() {
	l.remark("the stored position no longer leads to the last rows that were committed, so they were looked for from the first page")
	fresh := l.list(l.call)
	l.sought.fromStart = true
	l.at, l.paginator, l.selector, l.pages, l.seen, l.counting = fresh.at, fresh.paginator, fresh.selector, 0, fresh.seen, counting{}
}

// dropKnown takes the rows that came before out of p, and remembers the others.
func (l *listing) dropKnown(p *page) {
	if len(l.recent) > 2*keptRows {
		for _, digest := range l.recent[:keptRows] {
			delete(l.shifted, digest)
		}
		l.recent = slices.Clone(l.recent[keptRows:])
	}
	fresh, before := p.rows[:0], len(l.recent)
	for i, row := range p.rows {
		if i >= p.known && !l.shifted[p.digests[i]] {
			fresh, l.recent, l.at.LastKey = append(fresh, row), append(l.recent, p.digests[i]), p.keys[i]
		}
	}
	if p.rows = fresh; l.shifted != nil {
		for _, digest := range l.recent[before:] {
			l.shifted[digest] = true
		}
	}
	l.at.Recent = l.recent[max(0, len(l.recent)-storedRows):]
}
