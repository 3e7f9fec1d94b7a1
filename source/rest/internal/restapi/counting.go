package restapi

const mostSetbacks = 8

// counting is the state of a listing by offset or by page number.
type counting struct {
	// step leads from one page to the next. It is 0 until it can be trusted.
	step, pageBytes int64
	// received counts the rows that came, and largest those of the largest page.
	received, largest int64
	// tail has the identities of the last rows, and lastKey the key of the very last.
	tail    []uint64
	lastKey uint64
	// short says that the last page had fewer rows than the limit, and hides that the server has been seen to leave rows out of its pages.
	short, hides bool
	// pastEmpty says that the page before was empty.
	pastEmpty bool
	// lastFresh is the offset of the last page that had new rows.
	lastFresh int64
	furthest  int64
	setbacks  int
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
	if empty && pager.kind == byNumber && at.Number == 0 && (at.Total == nil && pager.total == nil || at.Total != nil && *at.Total > 0) {
		at.Base, at.Number = 1, 1 // The server's pages may start at 1.
		return l.inRange(), nil
	} else if empty {
		return l.countEmpty(p)
	} else if l.pastEmpty {
		return false, l.incomplete(p, "the page before this one was empty; to read past such pages, set stop_after_empty_page = false")
	}
	if rows == 0 && l.belowTotal() {
		l.remark("a page before the total was empty, and stop_after_empty_page = false took it for no rows")
	}
	more, err := l.hasMore(p)
	if err != nil {
		return false, err
	}
	// Where rows are left out, nearby offsets give the same ones.
	nearby := l.hides && at.Number < l.lastFresh+pager.limit
	if l.repeats(p) && !changed && !nearby && (l.shifted == nil || at.Number > l.furthest) {
		return l.countRepeat(p, more)
	}
	step := int64(1)
	if pager.kind == byOffset {
		// A filter in the selector hides how many rows the server has sent.
		if step = rows; rows == 0 || l.selector.general != nil {
			step = pager.limit
		}
	}
	l.notePage(p)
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

// countEmpty ends the listing. A total that equals the rows so far may yet be of pages, so one more is tried.
func (l *listing) countEmpty(p *page) (bool, error) {
	if l.pastEmpty {
		return false, nil
	}
	if l.paginator.kind != byNumber || l.at.Total == nil || l.paginator.tellsEnd() || l.belowTotal() {
		return false, l.endAtEmpty(p)
	}
	l.pastEmpty = true
	l.at.Number++
	return l.inRange(), nil
}

// notePage finds the rows that come again after a short page. That may have been cut off, and so the offset has moved by its rows only,
// but the server may as well have left rows out of it.
func (l *listing) notePage(p *page) {
	rows := int64(p.sent)
	l.received, l.largest = l.received+rows, max(l.largest, rows)
	if len(p.keys) > 0 {
		l.lastKey = p.keys[len(p.keys)-1]
	}
	if l.paginator.kind != byOffset {
		return
	}
	ids, again := l.identities(p), 0
	if l.short && l.shifted == nil {
		again = overlap(l.tail, ids)
	}
	if again > 0 {
		l.hides, p.known = true, max(p.known, again)
		if !p.keyed {
			l.remark("a page started with the rows that ended the one before, and they were loaded once; set primary_key if equal rows can be different ones")
		}
	}
	if again < len(ids) {
		l.lastFresh = l.at.Number
	}
	l.tail = append(l.tail, ids[again:]...)
	l.tail, l.short = l.tail[max(0, int64(len(l.tail))-l.paginator.limit):], rows < l.paginator.limit
}

// belowTotal reports that the total promises rows at the listing's position.
func (l *listing) belowTotal() bool {
	pager, at := l.paginator, l.at
	switch {
	case at.Total == nil || !l.inRange() || l.pastEmpty:
		return false
	case pager.kind == byNumber:
		// The total may be of rows.
		skipped := max(pager.start-at.Base, 0) * l.largest
		return l.received == 0 || *at.Total > skipped+l.received || *at.Total <= (at.Number-at.Base-1)*l.largest
	case l.hides:
		return l.lastFresh+pager.limit < *at.Total
	}
	return l.lastFresh+l.largest < *at.Total
}

func (l *listing) inRange() bool {
	return l.at.Number < l.paginator.end && (l.at.Total == nil || l.at.Number < *l.at.Total+l.at.Base)
}

// countRepeat is for a page whose rows an earlier one had.
func (l *listing) countRepeat(p *page, more bool) (bool, error) {
	pager, at, last := l.paginator, &l.at, l.lastKey == p.keys[len(p.keys)-1]
	p.rows = nil
	switch {
	case pager.kind == byNumber && at.Number == 1 && at.Base == 0:
		l.remark("the server's pages start at 1; set base_page = 1 to save a request")
		at.Base, at.Number = 1, 2
		return more && l.inRange(), nil
	case !more:
		return false, nil
	case at.Total == nil && !pager.tellsEnd() && last && len(l.seen) > 1:
		l.remark("the server answers a request past its last page with that page, which was loaded once")
		return false, nil
	}
	return false, l.repeated(p)
}

func (l *listing) noteShift() {
	if l.shifted == nil {
		l.remark("the total changed while the pages were read; rows that came twice were loaded once")
		l.shifted = setOf(l.recent)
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
