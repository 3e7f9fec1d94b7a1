package restapi

import (
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/silt/silt/internal/base/jsonscan"
)

// search returns the keys that lead to the first value that is wanted, in objects up to depth levels deep.
func search(v value, depth int, wanted func(keys []string, v value) bool, above ...string) ([]string, value) {
	if !isObject(v) || depth == 0 {
		return nil, nil
	}
	for key, inner := range jsonscan.Members(v) {
		keys := append(slices.Clip(above), string(key))
		if wanted(keys, inner) {
			return keys, inner
		}
		if keys, found := search(inner, depth-1, wanted, keys...); keys != nil {
			return keys, found
		}
	}
	return nil, nil
}

const anyDepth = -1

var rowKeys = []string{"data", "items", "results", "entries", "records", "rows", "entities", "payload", "content", "objects", "values"}

func detectRows(document value) *path {
	keys, _ := search(document, 3, func(keys []string, v value) bool { return isList(v) && slices.Contains(rowKeys, keys[len(keys)-1]) })
	if keys == nil {
		keys, _ = search(document, 3, func(_ []string, v value) bool { return isList(v) })
	}
	return pathOf(keys...)
}

// keyUp returns the key that lies up levels above the last, in lower case, or "".
func keyUp(keys []string, up int) string {
	if up >= len(keys) {
		return ""
	}
	return strings.ToLower(keys[len(keys)-1-up])
}

func integer(v value) (int64, bool) {
	n, err := strconv.ParseFloat(textOf(v), 64)
	return int64(n), err == nil && n >= 0 && n < 1<<53
}

// detectPaginator returns its kind, and the keys that lead to the link, the cursor or the total.
func detectPaginator(header http.Header, document value) (string, []string) {
	if linkOf(header, "next") != "" {
		return headerLink, nil
	}
	next, v := search(document, anyDepth, func(keys []string, v value) bool {
		key := keyUp(keys, 0)
		return !isNull(v) && !isList(v) && !isObject(v) && (strings.HasPrefix(key, "next") || key == "@odata.nextlink" ||
			strings.HasPrefix(keyUp(keys, 1), "next") && (strings.HasPrefix(key, "href") || strings.HasPrefix(key, "url")))
	})
	if text := textOf(v); strings.HasPrefix(text, "http") || strings.HasPrefix(text, "/") || strings.HasPrefix(text, "?") {
		return jsonLink, next
	}
	total, _ := search(document, anyDepth, func(keys []string, v value) bool {
		_, isNumber := integer(v)
		return isNumber && slices.Contains([]string{"total_pages", "pages", "totalpages"}, keyUp(keys, 0))
	})
	switch {
	case total != nil:
		return byNumber, total
	case next != nil:
		return bodyCursor, next
	}
	return singlePage, nil
}

func detectedPaginator(kind string, keys []string) *paginator {
	if kind == byNumber {
		return &paginator{kind: kind, total: pathOf(keys...), at: slot{param: "page"}, end: math.MaxInt64, stopsAtEmpty: true}
	}
	return &paginator{kind: kind, next: pathOf(keys...), key: "next", at: slot{param: "cursor"}}
}

// noticeKeys name what a server says about a request, as against its rows.
var noticeKeys = []string{"warning", "warnings", "notices", "message", "msg", "detail", "status", "state", "code", "ok", "success", "retry_after"}

// isNotice reports an object that has nothing but such keys.
func isNotice(members map[string]value) bool {
	for key := range members {
		if !slices.Contains(noticeKeys, strings.ToLower(key)) {
			return false
		}
	}
	return true
}

func countObjects(list value) (n int) {
	for _, item := range jsonscan.Members(list) {
		if isObject(item) {
			n++
		}
	}
	return n
}

// rivalRows returns a list that is as likely to have the rows as the one that was detected, or nil.
func rivalRows(document value, detected *path) *path {
	chosen := detected.keys()
	if chosen == nil {
		return nil
	}
	rows := countObjects(detected.first(document))
	if rows > 0 && slices.Contains(rowKeys, chosen[len(chosen)-1]) {
		return nil
	} else if slices.Contains(noticeKeys, keyUp(chosen, 0)) {
		rows = 0
	}
	keys, _ := search(document, 3, func(keys []string, v value) bool {
		key := plainKey(keyUp(keys, 0))
		return isList(v) && !slices.Equal(keys, chosen) && key != "links" && key != "errors" && !slices.Contains(noticeKeys, key) && countObjects(v) > rows
	})
	if keys == nil {
		return nil
	}
	return pathOf(keys...)
}

var punctuation = strings.NewReplacer("_", "", "-", "", "@odata.", "")

func plainKey(key string) string { return punctuation.Replace(strings.ToLower(key)) }

// The names, without punctuation, under which servers count their rows and pages, and point to more.
var (
	rowTotal  = regexp.MustCompile(`^(total(count|results|resultcount|items|size|elements|records|recordcount|entries|rows|hits)?|numfound|nbhits)$`)
	pageTotal = regexp.MustCompile(`^(totalpages|pagecount|numpages|nbpages|lastpage)$`)
	pointer   = regexp.MustCompile(`^(continuation(token)?|after(cursor|url)|endcursor|scrollid|next(page|pagetoken|cursor|token|link|offset)?)$`)
	envelope  = regexp.MustCompile(`^$|^meta|pag(e|ing|ination)|^info$`)
)

var lastFlags = []string{"endofstream", "islast", "islastpage", "lastpage"}

// flagOfMore returns the key by which a reply says whether it is the last, or "".
func flagOfMore(document value) (key string, more bool) {
	keys, _ := search(document, 4, func(keys []string, v value) bool {
		if string(v) != "true" && string(v) != "false" {
			return false
		}
		switch key := plainKey(keyUp(keys, 0)); key {
		case "hasmore", "hasnext", "hasnextpage", "hasmoreresults", "hasmorepages", "moreresults", "morerecords", "istruncated":
			more = v[0] == 't'
		case "more", "truncated", "done", "last":
			more = (v[0] == 't') == (key == "more" || key == "truncated")
			return envelope.MatchString(keyUp(keys, 1))
		default:
			more = v[0] == 'f'
			return slices.Contains(lastFlags, key)
		}
		return true
	})
	return strings.Join(keys, "."), more && keys != nil
}

// exceeds reports a count of rows or pages that is more than one page of some rows.
func exceeds(key, count string, rows int) bool {
	n, err := strconv.Atoi(count)
	return err == nil && (n > rows && rowTotal.MatchString(key) || n > 1 && pageTotal.MatchString(key))
}

// signOfMore returns the key by which a reply tells that it has not all of the rows, or "".
func signOfMore(document value, rows int) string {
	flag, more := flagOfMore(document)
	if more {
		return flag
	}
	keys, _ := search(document, 4, func(keys []string, v value) bool {
		key := plainKey(keyUp(keys, 0))
		if key == "count" && envelope.MatchString(keyUp(keys, 1)) {
			key = "total"
		}
		// A last page that says so may still have a cursor.
		points := flag == "" && rows > 0 && isText(v) && !isBlank(v) && (pointer.MatchString(key) || key == "offset" && !isNumber(textOf(v)))
		return points || !isList(v) && !isObject(v) && exceeds(key, textOf(v), rows)
	})
	return strings.Join(keys, ".")
}

// headerOfMore is signOfMore for the headers.
func headerOfMore(header http.Header, rows int) string {
	for _, name := range sortedKeys(header) {
		key, text := strings.ToLower(name), header.Get(name)
		for _, prefix := range []string{"x-", "wp-", "ms-", "pagination-"} {
			key = strings.TrimPrefix(key, prefix)
		}
		if key = plainKey(key); key == "contentrange" && !strings.HasPrefix(text, "bytes") {
			key, text = "total", text[strings.LastIndexByte(text, '/')+1:]
		}
		if exceeds(key, text, rows) || pointer.MatchString(key) && !slices.Contains([]string{"", "0", "null", "false"}, text) || key == "hasmore" && text == "true" {
			return "header " + name
		}
	}
	return ""
}
