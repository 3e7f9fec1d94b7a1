package restapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/config"
)

const mostEmpties = 1000

// position is where a listing goes on. It is stored, so its fields are kept for good.
type position struct {
	// Link and Cursor are as the server gave them, and Number is an offset or a page.
	Link   string `json:"link,omitempty"`
	Cursor value  `json:"cursor,omitempty"`
	Number int64  `json:"number,omitempty"`
	// Base is the number of the server's first page, and Total its last word on how many rows or pages there are.
	Base  int64  `json:"base,omitempty"`
	Total *int64 `json:"total,omitempty"`
	// Recent has digests of the last rows, which come again if the rows shift.
	Recent []uint64 `json:"recent,omitempty"`
	// Again says that the page has been read. It is read once more, to find its rows, of which LastKey is the last one's.
	Again   bool   `json:"again,omitempty"`
	LastKey uint64 `json:"last_key,omitempty"`
	// Paginator and Selector are what was detected.
	Paginator *detected `json:"paginator,omitempty"`
	Selector  *[]string `json:"selector,omitempty"`
}

type detected struct {
	Kind string   `json:"type"`
	Path []string `json:"path,omitempty"`
}

type page struct {
	*reply
	outline
	rows []value
	// sent also counts the rows that are null.
	sent int
	// digests are of the rows, and keys of their primary keys if keyed, or else the same.
	digests, keys []uint64
	keyed         bool
	// known counts the first rows, which have come before.
	known int
	// next is nil after the last page, and where no commit can be made.
	next *position
}

// listing walks the pages of one call.
type listing struct {
	*node
	call      *call
	paginator *paginator
	selector  *path
	// memory is what pages that are requested side by side may hold.
	memory int64
	// removes says that a table loses the rows that are not read, and strict that it must not be emptied for a reply without their key.
	removes, strict bool

	at             position
	pages, empties int
	// seen has digests of the pages' rows, and of the links and cursors that were followed.
	seen map[uint64]bool
	counting
	history
}

func (n *node) list(c *call) *listing {
	l := &listing{node: n, call: c, paginator: n.endpoint.paginator, selector: n.endpoint.selector, seen: map[uint64]bool{}}
	if l.paginator != nil {
		l.at.Number, l.at.Base = l.paginator.start, l.paginator.base
	}
	return l
}

func (l *listing) requestAt(at position) (request, error) {
	c, p := *l.call, l.paginator
	switch {
	case p == nil:
	case p.counts():
		c = c.with(p.at, strconv.AppendInt(nil, at.Number, 10)).with(p.limitAt, strconv.AppendInt(nil, p.limit, 10))
	case at.Cursor != nil:
		c = c.with(p.at, at.Cursor)
	case at.Link != "":
		u, err := url.Parse(at.Link)
		if err != nil {
			return request{}, fmt.Errorf("the stored link to the next page is damaged; start over with --refresh")
		}
		// A stored link lacks its secrets.
		for name, values := range u.Query() {
			if values[0] == hidden {
				u.RawQuery = withParam(u.RawQuery, name, c.url.Query()[name]...)
			}
		}
		c.url = u
	}
	return c.encoded(), nil
}

// fetch changes nothing in l once the selector is known, so that later pages can be fetched side by side.
func (l *listing) fetch(ctx context.Context, at position) (*page, error) {
	r, err := l.requestAt(at)
	if err != nil {
		return nil, err
	}
	got, err := l.client.do(ctx, r)
	if err != nil {
		return nil, err
	}
	p := &page{reply: got}
	if got.ignored || strings.HasPrefix(got.status, "204") {
		return p, nil
	}
	if p.outline, err = outlineOf(bytes.TrimSpace(bytes.TrimPrefix(got.body, []byte("\xef\xbb\xbf")))); err != nil {
		return nil, l.client.badReply(got, "the reply is not JSON (%v)", err)
	}
	if l.selector == nil {
		if err := l.detectSelector(p); err != nil {
			return nil, err
		}
	}
	if err := l.findRows(p); err != nil {
		return nil, err
	}
	err = l.checkWhole(p)
	l.identify(p)
	return p, err
}

func (l *listing) detectSelector(p *page) error {
	l.selector = detectRows(p.document)
	l.at.Selector = new(append([]string{}, l.selector.keys()...))
	rival := rivalRows(p.document, l.selector)
	if rival == nil {
		l.remark(fmt.Sprintf("detected data_selector = %q", l.selector.text))
		return nil
	}
	doubt := fmt.Sprintf("the rows may be at %q or at %q; set data_selector", l.selector.text, rival.text)
	if slices.Contains(noticeKeys, keyUp(l.selector.keys(), 0)) {
		return l.client.badReply(p.reply, "%s", doubt)
	}
	return l.incomplete(p, doubt)
}

// incomplete is for a sign that rows are missing. It is an error if a table would lose them, and otherwise a warning.
func (l *listing) incomplete(p *page, sign string) error {
	if l.removes {
		return l.client.badReply(p.reply, "rows that were not read would be removed, since %s", sign)
	}
	l.remark("rows may be missing, since " + sign)
	return nil
}

// checkWhole looks for a reply that has the form of a page, and not its rows.
func (l *listing) checkWhole(p *page) error {
	isRow := l.selector.text == "$" && isObject(p.document)
	switch {
	case strings.HasPrefix(p.status, "202") && (isRow || len(p.rows) == 0):
		p.rows, p.sent = nil, 0
		return l.incomplete(p, "the server has accepted the request, and has no rows ready; run again later")
	case isRow && l.endpoint.selector == nil && isNotice(p.members):
		p.rows, p.sent = nil, 0
		return l.incomplete(p, `the reply has no rows, and at most a status; if it is the row, set data_selector = "$"`)
	case !isRow && len(p.rows) > 0 && (p.tells("errors") || p.tells("error")) && !slices.Contains([]string{"errors", "error"}, l.selector.top()):
		return l.incomplete(p, "a reply tells of an error beside its rows")
	}
	return nil
}

func (p *page) tells(key string) bool {
	return !isBlank(p.members[key]) && string(p.members[key]) != "0"
}

func (l *listing) findRows(p *page) error {
	found, lacks := p.find(l.selector)
	if len(found) == 1 && isList(found[0]) {
		list := found[0]
		found = nil
		for _, row := range jsonscan.Members(list) {
			found = append(found, row)
		}
	}
	p.sent = len(found)
	for _, row := range found {
		if isObject(row) {
			p.rows = append(p.rows, row)
		} else if !isNull(row) {
			p.rows = append(p.rows, slices.Concat([]byte(`{"value":`), row, []byte("}")))
		}
	}
	if l.reportsError(p, lacks) {
		return l.client.badReply(p.reply, "the reply tells of an error; if it means no rows, ignore it in response_actions")
	}
	if !lacks {
		return nil
	}
	other, _ := search(p.document, 3, func(_ []string, v value) bool { return isList(v) && isObject(v[jsonscan.Space(v, 1):]) })
	if other != nil || l.strict || isList(p.document) && !isBlank(p.document) {
		return l.client.badReply(p.reply, "data_selector %q matches nothing; correct it, or ignore such replies in response_actions", l.selector.text)
	}
	l.remark(fmt.Sprintf("a reply has nothing at data_selector %q, and was taken for no rows", l.selector.text))
	return nil
}

// reportsError finds a failure under the status 200, as GraphQL has them.
func (l *listing) reportsError(p *page, lacks bool) bool {
	has := p.tells
	body, _ := l.call.json.(config.Tree)
	_, isQuery := body["query"].(string)
	guessed := l.endpoint.selector == nil
	switch {
	case len(p.rows) == 0:
		return has("errors") || has("error") || lacks && has("message")
	case guessed && l.selector.text == "$":
		return has("error") && p.members["id"] == nil
	}
	return (isQuery || guessed && l.selector.text == "errors") && has("errors")
}

// all yields the pages in order.
func (l *listing) all(ctx context.Context) iter.Seq2[*page, error] {
	return ahead.Try(func(yield func(*page) bool) error {
		for {
			for p, err := range l.upcoming(ctx) {
				if s := l.sought; s != nil && (err == nil && !l.seek(p) || errors.Is(err, errStatus) && !s.found && !s.fromStart) {
					l.rewind()
					break
				} else if err != nil {
					return err
				}
				at, expected := l.at, l.at.Number+l.step
				more, err := l.advance(p)
				if err != nil {
					return err
				}
				if l.dropKnown(p); !more && l.sought != nil && !l.sought.found {
					return fault.Dataf("%w", errPlaceLost)
				}
				if more && l.sought == nil && len(p.rows) > 0 {
					at.Again, at.Selector, at.Recent, at.LastKey = true, l.at.Selector, l.at.Recent, l.at.LastKey
					p.next = &at
				}
				if !yield(p) || !more {
					return nil
				}
				if l.at.Number != expected || l.shifted != nil {
					break
				}
			}
		}
	})
}

// upcoming yields the next page, and those after it that the total promises.
func (l *listing) upcoming(ctx context.Context) iter.Seq2[*page, error] {
	at, step, width := l.at, l.step, min(int64(2*l.width), l.memory/max(l.pageBytes, 1))
	if at.Total == nil || step == 0 || l.shifted != nil || l.width == 1 || width < 2 {
		return func(yield func(*page, error) bool) { yield(l.fetch(ctx, at)) }
	}
	end := min(*at.Total+at.Base, l.paginator.end)
	positions := func(yield func(position) bool) {
		for yield(at) && at.Number+step < end {
			at.Number += step
		}
	}
	return ahead.Map(ctx, positions, int(width), l.fetch)
}

// advance moves past p, from which it drops the rows that came before, and reports whether there is another page.
func (l *listing) advance(p *page) (bool, error) {
	if l.pages++; p.document == nil {
		if p.ignored {
			l.remark(fmt.Sprintf("response_actions ignored a reply with the status %s%s", p.status, map[bool]string{true: ", which ended the pages"}[l.pages > 1]))
		}
		if pager := l.paginator; l.pages > 1 && pager != nil && (pager.tellsEnd() || p.ignored && !pager.counts() || l.belowTotal()) {
			return false, l.incomplete(p, "a reply without rows ended the pages, although the one before promised more")
		}
		return false, nil
	}
	if l.paginator == nil {
		if err := l.detect(p); err != nil {
			return false, err
		}
	}
	switch {
	case l.paginator.kind == singlePage:
		return false, nil
	case l.paginator.counts():
		return l.count(p)
	}
	return l.follow(p)
}

func (l *listing) detect(p *page) error {
	kind, keys := detectPaginator(p.header, p.document)
	l.paginator, l.at.Paginator = detectedPaginator(kind, keys), &detected{kind, keys}
	if kind == byNumber {
		l.at.Number, _ = integer(quote(l.call.url.Query().Get("page")))
		l.at.Base = min(l.at.Number, 1)
	}
	if kind == singlePage {
		sign := headerOfMore(p.header, p.sent)
		if sign == "" && l.selector.text != "$" {
			sign = signOfMore(p.document, p.sent)
		}
		if sign != "" {
			return l.client.badReply(p.reply, `by its %s the reply has not all rows, and no paginator was detected; set the endpoint's paginator, to "single_page" if this is all`, sign)
		}
	}
	l.remark("detected paginator = " + l.paginator.String())
	return nil
}

// repeats notes a page's rows, and reports whether an earlier page had the same, or the same keys.
func (l *listing) repeats(p *page) bool {
	var digest uint64
	for _, key := range p.keys {
		digest = (digest ^ key) * 0x100000001b3
	}
	before := l.seen[digest]
	l.seen[digest] = true
	return before && len(p.rows) > 0
}

func (l *listing) repeated(p *page) error {
	return l.client.badReply(p.reply, "the server sends a page again, so later rows cannot be reached; check the paginator's type and the names of its parameters, or set its is_last_path")
}

// hasMore is true without a has_more_path or an is_last_path.
func (l *listing) hasMore(p *page) (bool, error) {
	key, flag, more := "has_more_path", l.paginator.hasMore, true
	if l.paginator.isLast != nil {
		key, flag, more = "is_last_path", l.paginator.isLast, false
	} else if flag == nil {
		return true, nil
	}
	switch strings.ToLower(textOf(p.first(flag))) {
	case "true", "t", "yes", "y", "1":
		return more, nil
	case "false", "f", "no", "n", "0":
		return !more, nil
	}
	return false, l.client.badReply(p.reply, "%s %q is neither true nor false", key, flag.text)
}

// endAtEmpty is for an empty page that ends the listing.
func (l *listing) endAtEmpty(p *page) error {
	if more, err := l.hasMore(p); err == nil && more && l.paginator.tellsEnd() {
		return l.incomplete(p, "a page is empty, and says that there are more; to read past such pages, set stop_after_empty_page = false")
	} else if (err != nil || more) && l.belowTotal() {
		return l.incomplete(p, `a page is empty before the total that the server gave; to read past such pages, set stop_after_empty_page = false, `+
			`or if the total is no exact count, total_path = ""`)
	}
	return nil
}

// follow goes by the link or the cursor that a page gives.
func (l *listing) follow(p *page) (bool, error) {
	pager := l.paginator
	if len(p.rows) == 0 && pager.stopsAtEmpty {
		return false, l.endAtEmpty(p)
	}
	var next value
	switch pager.kind {
	case headerLink:
		next = quote(linkOf(p.header, pager.key))
	case headerCursor:
		next = quote(p.header.Get(pager.key))
	default:
		next = p.first(pager.next)
	}
	more, err := l.hasMore(p)
	ended := isBlank(next) || string(next) == "0"
	if l.repeats(p) {
		if p.rows = nil; more && !ended {
			return false, l.repeated(p)
		}
	}
	switch {
	case err != nil || !more:
		return false, err
	case ended && pager.tellsEnd():
		return false, l.client.badReply(p.reply, "the reply says that there are more rows, and has no link or cursor where the paginator looks")
	case ended && l.pages == 1 && l.at.Paginator == nil:
		return false, l.checkOnlyPage(p)
	case ended:
		return false, l.checkLastPage(p)
	}
	if pager.links() {
		link, err := p.url.Parse(textOf(next))
		if err != nil || !isText(next) {
			return false, l.client.badReply(p.reply, "the link to the next page is not a URL")
		}
		link.RawQuery = strings.ReplaceAll(link.RawQuery, " ", "%20")
		l.at.Link, next = link.String(), quote(link.String())
	} else {
		l.at.Cursor = bytes.Clone(next)
	}
	if l.empties++; len(p.rows) > 0 {
		l.empties = 0
	}
	digest := ^xxh3.Hash(next)
	switch {
	case l.empties > mostEmpties:
		return false, l.client.badReply(p.reply, "%d pages in a row had no rows; if the first was the end, give the paginator stop_after_empty_page = true", mostEmpties)
	case !l.seen[digest] || pager.stopsAtEmpty && !pager.links(): // A scroll keeps its cursor while its rows change.
	case len(p.rows) == 0 && !pager.tellsEnd(): // So does a feed that has no more.
		return false, nil
	default:
		return false, l.repeated(p)
	}
	l.seen[digest] = true
	return true, nil
}

// checkOnlyPage refuses a paginator that finds no second page where the server shows one.
func (l *listing) checkOnlyPage(p *page) error {
	kind, keys := detectPaginator(p.header, p.document)
	if l.paginator.next != nil && p.first(l.paginator.next) != nil || l.selector.text == "$" && isObject(p.document) {
		return l.checkLastPage(p)
	}
	if kind == headerLink && l.paginator.kind != headerLink || (kind == jsonLink || kind == bodyCursor) && !isBlank(p.first(pathOf(keys...))) && l.paginator.next != nil {
		return l.client.badReply(p.reply, "the paginator finds no next page, and %s would; correct it", detectedPaginator(kind, keys))
	}
	return l.checkLastPage(p)
}

// checkLastPage is for a page without a link or a cursor.
func (l *listing) checkLastPage(p *page) error {
	if flag, more := flagOfMore(p.document); more && l.selector.text != "$" {
		return l.incomplete(p, fmt.Sprintf("by its %s a reply is not the last, and the paginator finds no next page in it", flag))
	}
	return nil
}
