package restapi

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/silt/silt/internal/config"
)

const (
	singlePage   = "single_page"
	jsonLink     = "json_link"
	headerLink   = "header_link"
	bodyCursor   = "cursor"
	headerCursor = "header_cursor"
	byOffset     = "offset"
	byNumber     = "page_number"
)

// paginator says how one page leads to the next.
type paginator struct {
	kind string
	// next has the link or the cursor, unless the header, or the relation of a Link, named key does.
	next, total, hasMore *path
	isLast               *path
	key                  string
	at, limitAt          slot
	stopsAtEmpty         bool
	// start is the first offset or page, base the number of the server's first page, and end the first that is not requested.
	start, base, end, limit int64
}

func (p *paginator) counts() bool { return p.kind == byOffset || p.kind == byNumber }
func (p *paginator) links() bool  { return p.kind == jsonLink || p.kind == headerLink }

// tellsEnd reports that each page says whether it is the last.
func (p *paginator) tellsEnd() bool { return p.hasMore != nil || p.isLast != nil }

// readPaginator returns nil for one that is to be detected.
func readPaginator(s config.Section) *paginator {
	p := &paginator{kind: s.Choice("type", "auto", singlePage, jsonLink, "json_response", headerLink, bodyCursor, headerCursor, byOffset, byNumber)}
	known := []string{"type"}
	key := func(name string) string {
		known = append(known, name)
		return name
	}
	readSlot := func(name string) slot {
		param, body := s.String(key(name+"_param")), readPath(s, key(name+"_body_path"), "")
		if body == nil {
			return slot{param: cmp.Or(param, name)}
		}
		if param != "" || body.keys() == nil {
			s.Fail(name+"_body_path", "it must be keys with dots between them, and takes the place of %s_param", name)
		}
		return slot{body: body.keys()}
	}
	switch p.kind {
	case jsonLink, "json_response":
		p.kind, p.next = jsonLink, cmp.Or(readPath(s, key("next_url_path"), ""), pathOf("next"))
	case headerLink:
		p.key = cmp.Or(s.String(key("links_next_key")), "next")
	case headerCursor:
		p.key, p.at = cmp.Or(s.String(key("cursor_key")), "next"), slot{param: cmp.Or(s.String(key("cursor_param")), "cursor")}
	case bodyCursor:
		p.next, p.at = cmp.Or(readPath(s, key("cursor_path"), ""), pathOf("cursors", "next")), readSlot("cursor")
	case byOffset:
		p.at, p.limitAt = readSlot("offset"), readSlot("limit")
		p.start, p.limit, p.end = s.Count(key("offset"), 0), s.Count(key("limit"), 0), s.Count(key("maximum_offset"), math.MaxInt64)
		if p.limit == 0 {
			s.Fail("limit", "an offset paginator needs the number of rows in a page")
		}
	case byNumber:
		p.at, p.base, p.end = readSlot("page"), s.Count(key("base_page"), 0), s.Count(key("maximum_page"), math.MaxInt64)
		p.start = s.Count(key("page"), p.base)
	}
	if p.kind != "" && p.kind != "auto" && p.kind != singlePage {
		p.hasMore, p.stopsAtEmpty = readPath(s, key("has_more_path"), ""), s.Bool(key("stop_after_empty_page"), p.counts())
		if p.isLast = readPath(s, key("is_last_path"), ""); p.isLast != nil && p.hasMore != nil {
			s.Fail("is_last_path", "has_more_path is set too, and tells the same; keep one")
		} else if p.hasMore != nil && slices.Contains(lastFlags, plainKey(keyUp(p.hasMore.keys(), 0))) {
			s.Fail("has_more_path", "by its name that flag is true on the last page; make it the is_last_path")
		}
	}
	if p.counts() {
		if p.total = readPath(s, key("total_path"), "total"); p.total == nil && !p.tellsEnd() && p.end == math.MaxInt64 && !p.stopsAtEmpty {
			s.Fail("stop_after_empty_page", "without it, total_path, has_more_path or a maximum, the pages never end")
		}
	}
	if s.Only(known...); p.kind == "" || p.kind == "auto" {
		return nil
	}
	return p
}

// String spells a detected paginator as its setting.
func (p *paginator) String() string {
	switch p.kind {
	case jsonLink:
		return fmt.Sprintf("{ type = %q, next_url_path = %q }", p.kind, p.next.text)
	case bodyCursor:
		return fmt.Sprintf("{ type = %q, cursor_path = %q }", p.kind, p.next.text)
	case byNumber:
		return fmt.Sprintf("{ type = %q, total_path = %q }", p.kind, p.total.text)
	}
	return fmt.Sprintf("%q", p.kind)
}

var (
	linkPattern     = regexp.MustCompile(`<([^>]*)>((?:[^<"]|"[^"]*")*)`)
	relationPattern = regexp.MustCompile(`(?i);\s*rel\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s;,]*))`)
)

// linkOf returns the target of a relation in the Link headers, or "".
func linkOf(header http.Header, relation string) string {
	for _, link := range linkPattern.FindAllStringSubmatch(strings.Join(header.Values("Link"), ","), -1) {
		if m := relationPattern.FindStringSubmatch(link[2]); m != nil &&
			slices.ContainsFunc(strings.Fields(m[1]+m[2]+m[3]), func(name string) bool { return strings.EqualFold(name, relation) }) {
			return strings.TrimSpace(link[1])
		}
	}
	return ""
}
