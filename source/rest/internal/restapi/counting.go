package restapi

import (
	"slices"

	"github.com/zeebo/xxh3"
)

const (
	// keptRows is how far back a row is known when the rows shift, and storedRows how far after a kill.
	keptRows, storedRows = 1 << 17, 1000
	mostSetbacks         = 8
)

// counting is the state of a listing by offset or by page number.
type counting struct {
	// step leads from one page to the next. It is 0 until it can be trusted.
	step, pageBytes int64
	recent          []uint64
	// shifted has the recent rows once the total has changed. From then on a row that comes again is dropped.
	shifted  map[uint64]bool
	furthest int64
	setbacks int
}

// count goes by the number of rows that a page has, since a server may send fewer than it was asked for.
func (l *listing) count(p *page) (bool, error) {
	pager, at, rows := l.paginator, &l.at, int64(p.sent)
	empty := rows == 0 && pager.stopsAtEmpty
	before := at.Total
	if pager.total != nil {
		if total, ok := integer(p.first(pager.total)); ok && (total > 0 || !empty || before == nil) {
			at.Total = &total
		} else if !empty {
			return false, l.client.badReply(p.reply, `the reply has no number at total_path %q; correct it, or set it to "" to read until a page is empty`, pager.total.text)
		}
	}
	changed := before != nil && *at.Total != *before
	if changed {
		l.noteShift()
		if *at.Total < *before && at.Number > pager.start {
			return true, l.stepBack(p, *before-*at.Total)
		}
	}
	if empty {
		if at.Total != nil && at.Number < *at.Total+at.Base && l.pages > 1 {
			l.remark("the pages ended before the total that the server gave")
		}
		return false, nil
	}
	more, err := l.hasMore(p)
	if err != nil {
		return false, err
	}
	if l.repeats(p) && !changed && (l.shifted == nil || at.Number > l.furthest) {
		return l.countRepeat(p, more)
	}
	step := int64(1)
	if pager.kind == byOffset {
		// A filter in the selector hides how many rows the server has sent.
		if step = rows; rows == 0 || l.selector.general != nil {
			step = pager.limit
		}
	}
	l.dropKnown(p)
	if at.Number > l.furthest {
		l.furthest, l.setbacks = at.Number, 0
	}
	// Page 1 is requested alone after page 0, since it may be the same one.
	if l.pageBytes = int64(len(p.body)); pager.kind == byOffset || at.Number > 0 {
		l.step = step
	}
	at.Number += step
	return more && l.inRange(), nil
}

func (l *listing) inRange() bool {
	return l.at.Number < l.paginator.end && (l.at.Total == nil || l.at.Number < *l.at.Total+l.at.Base)
}

// countRepeat is for a page whose rows an earlier one had.
func (l *listing) countRepeat(p *page, more bool) (bool, error) {
	pager, at, rows := l.paginator, &l.at, int64(len(p.rows))
	last := len(l.recent) > 0 && l.recent[len(l.recent)-1] == xxh3.Hash(p.rows[rows-1])
	p.rows = nil
	switch {
	case pager.kind == byNumber && at.Number == 1 && at.Base == 0:
		l.remark("the server's pages start at 1; set base_page = 1 to save a request")
		at.Base, at.Number = 1, 2
		return more && l.inRange(), nil
	case !more:
		return false, nil
	case at.Total == nil && pager.hasMore == nil && last && len(l.seen) > 1:
		l.remark("the server answers a request past its last page with that page, which was loaded once")
		return false, nil
	}
	return false, l.repeated(p)
}

func (l *listing) noteShift() {
	if l.shifted == nil {
		l.remark("the total changed while the pages were read; rows that came twice were loaded once")
		l.shifted = map[uint64]bool{}
		for _, digest := range l.recent {
			l.shifted[digest] = true
		}
	}
}

// stepBack allows for rows that were removed, since those behind them have moved to pages that were read.
func (l *listing) stepBack(p *page, lost int64) error {
	if l.setbacks++; l.setbacks > mostSetbacks {
		return l.client.badReply(p.reply, `the total at %q keeps falling, so rows would be missed; if it is no exact count, set total_path = ""`, l.paginator.total.text)
	}
	if l.paginator.kind == byNumber {
		lost++
	}
	p.rows, l.furthest = nil, max(l.furthest, l.at.Number)
	l.at.Number = max(l.at.Number-lost, l.paginator.start, l.at.Base)
	return nil
}

func (l *listing) dropKnown(p *page) {
	if l.shifted != nil {
		p.rows = slices.DeleteFunc(p.rows, func(row value) bool { return l.shifted[xxh3.Hash(row)] })
	}
	if len(l.recent) > 2*keptRows {
		for _, digest := range l.recent[:keptRows] {
			delete(l.shifted, digest)
		}
		l.recent = slices.Clone(l.recent[keptRows:])
	}
	for _, row := range p.rows {
		digest := xxh3.Hash(row)
		if l.recent = append(l.recent, digest); l.shifted != nil {
			l.shifted[digest] = true
		}
	}
	l.at.Recent = l.recent[max(0, len(l.recent)-storedRows):]
}
