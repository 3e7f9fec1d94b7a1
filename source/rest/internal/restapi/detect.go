package restapi

import (
	"math"
	"net/http"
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

// signOfMore returns the key by which a reply tells that it has not all of the rows, or "".
func signOfMore(document value, rows int) string {
	keys, _ := search(document, 4, func(keys []string, v value) bool {
		switch strings.ReplaceAll(keyUp(keys, 0), "_", "") {
		case "hasmore", "hasnext", "hasnextpage":
			return string(v) == "true"
		case "total", "totalcount", "totalresults", "totalitems":
			n, ok := integer(v)
			return ok && n > int64(rows) && !strings.Contains(string(v), ".")
		}
		return false
	})
	return strings.Join(keys, ".")
}
