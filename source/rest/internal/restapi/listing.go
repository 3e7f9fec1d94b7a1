package restapi

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/base/ahead"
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
	// next is nil after the last page.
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
	// strict refuses a reply without the key of the rows, since rows would be removed for it.
	strict bool

	at             position
	pages, empties int
	// seen has digests of the pages' rows, and of the links and cursors that were followed.
	seen map[uint64]bool
	counting
}

func (n *node) list(c *call) *listing {
	l := &listing{node: n, call: c, paginator: n.endpoint.paginator, selector: n.endpoint.selector, seen: map[uint64]bool{}}
	if l.paginator != nil {
		l.at.Number, l.at.Base = l.paginator.start, l.paginator.base
	}
	return l
}

// resume has the listing start at a stored position.
func (l *listing) resume(at position) {
	l.at, l.recent, l.pages = at, slices.Clone(at.Recent), 2
	if at.Selector != nil && l.selector == nil {
		l.selector = pathOf(*at.Selector...)
	}
	if d := at.Paginator; d != nil && l.paginator == nil {
		l.paginator = detectedPaginator(d.Kind, d.Path)
	}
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
		l.selector = detectRows(p.document)
		l.at.Selector = new(append([]string{}, l.selector.keys()...))
		l.remark(fmt.Sprintf("detected data_selector = %q", l.selector.text))
	}
	return p, l.findRows(p)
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
	has := func(key string) bool { v := p.members[key]; return !isBlank(v) && string(v) != "0" }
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
				if err != nil {
					return err
				}
				expected := l.at.Number + l.step
				more, err := l.advance(p)
				if err != nil {
					return err
				}
				if more {
					p.next = new(l.at)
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
	if kind == singlePage && l.selector.text != "$" {
		if key := signOfMore(p.document, len(p.rows)); key != "" {
			return l.client.badReply(p.reply, `by its %s the reply has not all rows, and no paginator was detected; set one, or "single_page" if this is all`, key)
		}
	}
	l.remark("detected paginator = " + l.paginator.String())
	return nil
}

// repeats notes a page's rows, and reports whether an earlier page had the same.
func (l *listing) repeats(p *page) bool {
	var digest uint64
	for _, row := range p.rows {
		digest = xxh3.HashSeed(row, digest)
	}
	before := l.seen[digest]
	l.seen[digest] = true
	return before && len(p.rows) > 0
}

func (l *listing) repeated(p *page) error {
	return l.client.badReply(p.reply, "the server sends a page again, so later rows cannot be reached; check the paginator's type and the names of its parameters")
}

// hasMore is true without a has_more_path.
func (l *listing) hasMore(p *page) (bool, error) {
	if l.paginator.hasMore == nil {
		return true, nil
	}
	switch strings.ToLower(textOf(p.first(l.paginator.hasMore))) {
	case "true", "t", "yes", "y", "1":
		return true, nil
	case "false", "f", "no", "n", "0":
		return false, nil
	}
	return false, l.client.badReply(p.reply, "has_more_path %q is neither true nor false", l.paginator.hasMore.text)
}

// follow goes by the link or the cursor that a page gives.
func (l *listing) follow(p *page) (bool, error) {
	pager := l.paginator
	if len(p.rows) == 0 && pager.stopsAtEmpty {
		return false, nil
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
	case ended && pager.hasMore != nil:
		return false, l.client.badReply(p.reply, "the reply says that there are more rows, and has no cursor at %q", pager.next.text)
	case ended && l.pages == 1 && l.at.Paginator == nil:
		return false, l.checkOnlyPage(p)
	case ended:
		return false, nil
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
		return false, l.client.badReply(p.reply, "%d pages in a row had no rows; if the first was the end, set stop_after_empty_page", mostEmpties)
	case !l.seen[digest] || pager.stopsAtEmpty: // A scroll keeps its cursor while its rows change.
	case len(p.rows) == 0 && pager.hasMore == nil: // So does a feed that has no more.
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
		return nil
	}
	if kind == headerLink && l.paginator.kind != headerLink || (kind == jsonLink || kind == bodyCursor) && !isBlank(p.first(pathOf(keys...))) && l.paginator.next != nil {
		return l.client.badReply(p.reply, "the paginator finds no next page, and %s would; correct it", detectedPaginator(kind, keys))
	}
	return nil
}
