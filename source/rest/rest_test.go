package rest_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/rest"
	"github.com/silt/silt/storage"
)

const secret = "s3cr3t/+v4lue"

var set = pipeline.Setting

// api is a server, and a lake whose connection "api" leads to it.
type api struct {
	laketest.Lake
	t        *testing.T
	url, dir string
	bucket   storage.Store
	lock     sync.Mutex
	requests []string
}

func serve(t *testing.T, connection string, handle http.HandlerFunc) *api {
	a := &api{t: t, dir: t.TempDir(), bucket: memstore.New()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.lock.Lock()
		a.requests = append(a.requests, r.RequestURI)
		a.lock.Unlock()
		handle(w, r)
	}))
	t.Cleanup(server.Close)
	a.url = server.URL
	text := fmt.Sprintf("[connections.api]\nurl = %q\nrequest_backoff_factor = 0.001\n%s", a.url, strings.ReplaceAll(connection, "URL", a.url))
	if err := os.WriteFile(filepath.Join(a.dir, "secrets.toml"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	a.Lake = laketest.On(t, a.bucket, pipeline.ConfigDir(a.dir))
	return a
}

func resource(name, endpoint string, hints ...pipeline.Hint) *pipeline.Resource {
	return rest.Resource(name, "", endpoint, append(hints, set("connection", "api"))...)
}

func (a *api) try(sources ...pipeline.Source) error {
	a.asked()
	ctx, cancel := context.WithTimeout(a.t.Context(), time.Minute)
	defer cancel()
	_, err := a.Run(ctx, pipeline.All(sources...))
	return err
}

func (a *api) run(sources ...pipeline.Source) {
	a.t.Helper()
	a.Must(a.try(sources...))
}

func (a *api) asked() string {
	a.lock.Lock()
	defer a.lock.Unlock()
	all := strings.Join(a.requests, " ")
	a.requests = nil
	return all
}

func (a *api) wantAsked(want string) {
	a.t.Helper()
	if got := a.asked(); got != want {
		a.t.Errorf("requests: %s\nwant: %s", got, want)
	}
}

func (a *api) refuse(words string, sources ...pipeline.Source) {
	a.t.Helper()
	if err := a.try(sources...); err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "v4lue") {
		a.t.Errorf("got %v, want an error with %q and no secret", err, words)
	}
}

func (a *api) wantNoSecretStored() {
	a.t.Helper()
	for object, err := range a.bucket.List(a.t.Context(), "", "") {
		a.Must(err)
		r, err := a.bucket.Get(a.t.Context(), object.Name, 0, -1)
		a.Must(err)
		if data, _ := io.ReadAll(r); strings.Contains(string(data), "v4lue") {
			a.t.Errorf("%s holds the secret: %s", object.Name, data)
		}
	}
}

func number(r *http.Request, name string) int {
	n, _ := strconv.Atoi(r.FormValue(name))
	return n
}

func span(from, to int) (ids []int) {
	for id := from; id < to; id++ {
		ids = append(ids, id)
	}
	return ids
}

func join(format, between string, ids []int) string {
	var all []string
	for _, id := range ids {
		all = append(all, fmt.Sprintf(format, id))
	}
	return strings.Join(all, between)
}

func rows(ids []int, from, n int) string {
	from = min(max(from, 0), len(ids))
	return "[" + join(`{"id":%d}`, ",", ids[from:min(from+n, len(ids))]) + "]"
}

func TestPagesNeitherLoopNorSkip(t *testing.T) {
	const offset, pages = `{ type = "offset", limit = 5 }`, `{ type = "page_number", base_page = 1, total_path = "" }`
	all := span(0, 23)
	byOffset := func(r *http.Request, ids []int, n int) string {
		return fmt.Sprintf(`{"data":%s,"total":%d}`, rows(ids, number(r, "offset"), n), len(ids))
	}
	// after changes the rows at the fourth request.
	after := func(later []int) func(*http.Request, int) string {
		return func(r *http.Request, n int) string {
			return byOffset(r, map[bool][]int{false: all, true: later}[n > 3], 5)
		}
	}
	for name, c := range map[string]struct {
		paginator string
		reply     func(r *http.Request, n int) string
		refusal   string
		// gone may be missing, and added there.
		gone, added int
	}{
		"a cap":                {paginator: offset, reply: func(r *http.Request, _ int) string { return byOffset(r, all, 3) }},
		"a changing cap":       {paginator: offset, reply: func(r *http.Request, _ int) string { return byOffset(r, all, 1+number(r, "offset")%4) }},
		"no heed of the limit": {paginator: offset, reply: func(r *http.Request, _ int) string { return byOffset(r, all, 7) }},
		"rows removed":         {paginator: offset, reply: after(all[3:]), gone: 3},
		"rows put first":       {paginator: offset, reply: after(append(span(100, 105), all...)), added: 5},
		"a total that grows": {paginator: offset, reply: func(r *http.Request, _ int) string {
			return fmt.Sprintf(`{"data":%s,"total":%d}`, rows(all, number(r, "offset"), 5), min(number(r, "offset")+6, 23))
		}},
		"a total of what is left": {paginator: offset, refusal: "keeps falling", reply: func(r *http.Request, _ int) string {
			return fmt.Sprintf(`{"data":%s,"total":%d}`, rows(all, number(r, "offset"), 5), 23-number(r, "offset"))
		}},
		"no heed of the offset": {paginator: offset, refusal: "a page again", reply: func(*http.Request, int) string { return `{"data":[{"id":1}],"total":9}` }},
		"no total":              {paginator: offset, refusal: `total_path "total"`, reply: func(*http.Request, int) string { return `{"data":[{"id":1}]}` }},
		"no heed of the page":   {paginator: pages, refusal: "a page again", reply: func(*http.Request, int) string { return rows(all, 0, 5) }},
		"the last page again":   {paginator: pages, reply: func(r *http.Request, _ int) string { return rows(all, min(number(r, "page")-1, 4)*5, 5) }},
		"pages from 1, detected": {paginator: `"auto"`, reply: func(r *http.Request, _ int) string {
			return fmt.Sprintf(`{"data":%s,"pages":5}`, rows(all, (number(r, "page")-1)*5, 5))
		}},
		"pages from 0, detected": {paginator: `"auto"`, reply: func(r *http.Request, _ int) string {
			return fmt.Sprintf(`{"data":%s,"pages":5}`, rows(all, number(r, "page")*5, 5))
		}},
		"offsets, undetected": {paginator: `"auto"`, refusal: "has not all rows", reply: func(r *http.Request, _ int) string { return byOffset(r, all, 5) }},
		"a ring of links": {paginator: `"json_link"`, refusal: "a page again", reply: func(_ *http.Request, n int) string {
			return fmt.Sprintf(`{"data":[{"id":%d}],"next":"?p=%d"}`, n, n%3)
		}},
		"no heed of the cursor": {paginator: `"cursor"`, refusal: "a page again", reply: func(_ *http.Request, n int) string {
			return fmt.Sprintf(`{"data":[{"id":1}],"cursors":{"next":%d}}`, n)
		}},
		"a cursor that stays at the end": {paginator: `"cursor"`, reply: func(r *http.Request, _ int) string {
			return fmt.Sprintf(`{"data":%s,"cursors":{"next":%d}}`, rows(all, number(r, "cursor"), 5), min(number(r, "cursor")+5, 23))
		}},
		"a cursor elsewhere": {paginator: `"cursor"`, refusal: "next_token", reply: func(*http.Request, int) string { return `{"data":[{"id":1}],"next_token":"a"}` }},
	} {
		for _, concurrency := range []string{"1", "4"} {
			t.Run(name+"/"+concurrency, func(t *testing.T) {
				var requests atomic.Int64
				a := serve(t, "max_concurrency = "+concurrency, func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, c.reply(r, int(requests.Add(1)))) })
				r := resource("t", "{ paginator = "+c.paginator+" }")
				if c.refusal != "" {
					a.refuse(c.refusal, r)
					a.Want("t", "id", "")
					return
				}
				a.run(r)
				got := " " + strings.Join(laketest.Project(a.Rows("t"), "id"), "  ") + " "
				for _, id := range append(span(100, 100+c.added), all...) {
					if n := strings.Count(got, fmt.Sprintf(" %d ", id)); n > 1 || n == 0 && id >= c.gone && id < 100 {
						t.Errorf("row %d is there %d times:%s", id, n, got)
					}
				}
			})
		}
	}
}

func TestBadRepliesChangeNothingAndTellNoSecret(t *testing.T) {
	var second atomic.Pointer[http.HandlerFunc]
	a := serve(t, `auth = { type = "api_key", name = "k", location = "query", api_key = "`+secret+`" }`+"\nrequest_max_attempts = 2\nmax_page_size = 2000",
		func(w http.ResponseWriter, r *http.Request) {
			if r.FormValue("p") != "" {
				(*second.Load())(w, r)
				return
			}
			_, _ = fmt.Fprintf(w, `{"data":[{"id":1}],"next":"?p=2&%s"}`, r.URL.RawQuery)
		})
	other := serve(t, "", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, `{"data":[{"id":2}]}`) })
	answer := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", other.url+"/t?"+r.URL.RawQuery)
			w.WriteHeader(status)
			_, _ = fmt.Fprint(w, strings.NewReplacer("ECHO", r.RequestURI+r.FormValue("k"), "OTHER", other.url).Replace(body))
		}
	}
	for words, handle := range map[string]http.HandlerFunc{
		"/t?p=2&k=***: 200 OK: <html> Sign in": answer(200, "<html>\nSign in ECHO"),
		"403 Forbidden: not /t":                answer(403, "not ECHO"),
		"502 Bad Gateway":                      answer(502, "ECHO"),
		"not JSON":                             answer(200, `{"data":[{"id":2}`),
		"max_page_size":                        answer(200, rows(span(0, 999), 0, 999)),
		"tells of an error":                    answer(200, `{"data":null,"errors":[{"message":"ECHO"}]}`),
		"matches nothing":                      answer(200, `{"items":[{"id":2}]}`),
		"redirected":                           answer(302, ""),
		"allowed_hosts":                        answer(200, `{"data":[],"next":"OTHER/t"}`),
		"EOF":                                  func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		second.Store(&handle)
		a.refuse(words, resource("t", ""))
		a.Want("t", "id", "")
	}
	other.wantAsked("")
	second.Store(new(answer(302, "")))
	a.run(resource("t", "", set("allowed_hosts", other.url)))
	a.Want("t", "id", "1 2")
	a.wantNoSecretStored()
}

func TestRetries(t *testing.T) {
	var requests atomic.Int64
	a := serve(t, "request_timeout = 0.5", func(w http.ResponseWriter, r *http.Request) {
		switch requests.Add(1) {
		case 1:
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case 2:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 3:
			w.Header().Set("Content-Length", "99")
			_, _ = fmt.Fprint(w, `[{"id":9}]`)
		case 4:
			<-r.Context().Done()
		default:
			_, _ = fmt.Fprint(w, `[{"id":1}]`)
		}
	})
	start := time.Now()
	a.run(resource("t", ""))
	if a.Want("t", "id", "1"); time.Since(start) < 1500*time.Millisecond {
		t.Error("Retry-After was not waited for")
	}
}

func TestTokensAreRenewed(t *testing.T) {
	var issued, uses atomic.Int64
	a := serve(t, `auth = { type = "oauth2_refresh_token", access_token_url = "URL/token", client_id = "me", refresh_token = "v4lue-0" }`,
		func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Path == "/token" && r.FormValue("grant_type") == "refresh_token" && r.FormValue("refresh_token") == fmt.Sprint("v4lue-", issued.Load()):
				uses.Store(0)
				w.Header().Set("Content-Type", "application/json")
				_, _ = fmt.Fprintf(w, `{"access_token":"a-v4lue-%d","refresh_token":"v4lue-%[1]d"}`, issued.Add(1))
			case r.Header.Get("Authorization") != fmt.Sprint("Bearer a-v4lue-", issued.Load()) || uses.Add(1) > 2:
				http.Error(w, r.Header.Get("Authorization")+r.FormValue("refresh_token"), http.StatusUnauthorized)
			default:
				_, _ = fmt.Fprint(w, rows(span(0, 6), number(r, "page"), 1))
			}
		})
	r := resource("t", `{ paginator = { type = "page_number", total_path = "" } }`)
	a.run(r)
	a.Want("t", "id", "0 1 2 3 4 5")
	a.Lake = laketest.On(t, a.bucket, pipeline.ConfigDir(a.dir))
	a.run(r) // A new pipeline has the refresh token that the last one was given.
	issued.Add(10)
	a.refuse("no access token: POST "+a.url+"/token: 401", r)
}

func TestParentsValuesStayText(t *testing.T) {
	var name atomic.Value
	name.Store(`"a/../b?c=1&d#{e}\""`)
	a := serve(t, "", func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); r.Method == http.MethodPost {
			_, _ = fmt.Fprintf(w, `[{"header":%q,"body":%s}]`, r.Header.Get("X-Name"), body)
			return
		}
		_, _ = fmt.Fprintf(w, `[{"name":%s}]`, name.Load())
	})
	const n = "{resources.p.name}"
	family := pipeline.All(resource("p", ""), resource("c", `{ method = "POST", path = "c/`+n+`/x", params = { q = "`+n+`" }, headers = { X-Name = "`+n+`" }, json = { v = "<`+n+`>" } }`))
	a.run(family)
	a.wantAsked("/p /c/a%2F..%2Fb%3Fc=1&d%23%7Be%7D%22/x?q=a%2F..%2Fb%3Fc%3D1%26d%23%7Be%7D%22")
	a.Want("c", "header,body__v", `a/../b?c=1&d#{e}",<a/../b?c=1&d#{e}">`)
	for text, words := range map[string]string{`".."`: "another path", `null`: "is null", `"a\r\nX: y"`: "line break"} {
		name.Store(text)
		a.refuse(words, family)
		a.wantAsked("/p")
	}
}

// tracker has tickets whose ids are their cursor, newest first in pages of two, with one reply each.
type tracker struct {
	count  atomic.Int64
	broken atomic.Value
}

func (s *tracker) serve(w http.ResponseWriter, r *http.Request) {
	if broken, _ := s.broken.Load().(string); broken != "" && strings.Contains(r.RequestURI, broken) {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	if id, isReply := strings.CutPrefix(r.URL.Path, "/replies/"); isReply {
		_, _ = fmt.Fprintf(w, `{"id":%s}`, id)
		return
	}
	var ids []int
	for id := int(s.count.Load()); id >= max(number(r, "since"), 1); id-- {
		ids = append(ids, id)
	}
	if at := number(r, "at") + 2; at < len(ids) {
		w.Header().Set("Link", fmt.Sprintf(`<?at=%d&%s>; rel=next`, at, strings.TrimPrefix(r.URL.RawQuery, fmt.Sprintf("at=%d&", at-2))))
	}
	_, _ = fmt.Fprint(w, rows(ids, number(r, "at"), 2))
}

func tickets(hints ...pipeline.Hint) *pipeline.Resource {
	return resource("tickets", `{ incremental = { cursor_path = "id", start_param = "since", initial_value = 0 } }`, hints...)
}

func replies(name string, hints ...pipeline.Hint) *pipeline.Resource {
	return resource(name, "replies/{resources.tickets.id}", hints...)
}

func TestDependentsMissNoParent(t *testing.T) {
	s := &tracker{}
	a := serve(t, "max_concurrency = 1", s.serve)
	s.count.Store(2)
	a.run(replies("r"), tickets(), replies("s"))
	a.wantAsked("/tickets?since=0 /replies/2 /replies/2 /replies/1 /replies/1")

	s.count.Store(3)
	s.broken.Store("replies/3")
	a.refuse("400 Bad Request", tickets(), replies("r"))
	a.Want("tickets", "id", "1 2")

	s.broken.Store("")
	a.run(tickets())
	s.count.Store(4)
	a.run(tickets(), replies("r"), replies("new"), replies("mirrored", set("strategy", "mirror"), pipeline.PrimaryKey("id")))
	a.run(tickets(), replies("mirrored", set("strategy", "mirror"), pipeline.PrimaryKey("id")))
	for _, table := range []string{"tickets", "r", "new", "mirrored"} {
		a.Want(table, "id", "1 2 3 4")
	}
	a.run(tickets(), replies("r"))
	a.wantAsked("/tickets?since=4")
}

func TestALongLoadResumes(t *testing.T) {
	s := &tracker{}
	a := serve(t, `auth = { type = "api_key", name = "k", location = "query", api_key = "`+secret+`" }`, s.serve)
	r := tickets(set("max_latency", "1ns"))
	s.count.Store(7)
	s.broken.Store("at=4")
	a.refuse("the first 4 rows of tickets were committed", r)
	a.Want("tickets", "id", "4 5 6 7")
	a.wantNoSecretStored()
	a.refuse("400 Bad Request", r)
	a.refuse("has changed since", resource("tickets", "other"))

	s.broken.Store("")
	a.run(r)
	const key = "&k=s3cr3t%2F%2Bv4lue"
	a.wantAsked("/tickets?at=2&since=0" + key + " /tickets?at=4&since=0" + key + " /tickets?at=6&since=0" + key)
	a.run(r)
	a.wantAsked("/tickets?since=7" + key)
	a.Want("tickets", "id", "1 2 3 4 5 6 7")
}

func TestAKillAtAnyWriteDoublesAndLosesNothing(t *testing.T) {
	s := &tracker{}
	s.count.Store(3)
	for _, hints := range [][]pipeline.Hint{nil, {set("max_latency", "1ns")}} {
		family := pipeline.All(tickets(hints...), replies("r"))
		for at, killed := int64(1), true; killed; at++ {
			a := serve(t, "", s.serve)
			var writes atomic.Int64
			dying := memstore.Intercept(a.bucket, func(operation, _ string, do func() error) error {
				if strings.EqualFold(operation, "create") {
					writes.Add(1)
				}
				if writes.Load() >= at {
					return errors.New("killed")
				}
				return do()
			})
			_, _ = laketest.On(t, dying, pipeline.ConfigDir(a.dir)).Run(t.Context(), family) // The next run shows what it has left.
			if killed = writes.Load() >= at; at == 1 && !killed {
				t.Fatal("no write was met")
			}
			a.Lake = laketest.On(t, laketest.Stale(a.bucket), pipeline.ConfigDir(a.dir))
			a.run(family)
			a.Want("tickets", "id", "1 2 3")
			a.Want("r", "id", "1 2 3")
		}
	}
}

func TestRequestsAreLimitedAndRowsKeepTheirOrder(t *testing.T) {
	var running, most atomic.Int64
	a := serve(t, "max_concurrency = 3\nrequests_per_second = 200", func(w http.ResponseWriter, r *http.Request) {
		now := running.Add(1)
		defer running.Add(-1)
		for old := most.Load(); now > old && !most.CompareAndSwap(old, now); old = most.Load() {
		}
		id, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/replies/"))
		time.Sleep(time.Duration(10+20*((id+number(r, "offset"))%3)) * time.Millisecond)
		_, _ = fmt.Fprint(w, map[bool]string{true: `{"total":20,"data":` + rows(span(0, 20), number(r, "offset"), 2) + "}", false: fmt.Sprintf(`{"id":%d}`, id)}[r.URL.Path == "/tickets"])
	})
	a.run(resource("tickets", `{ paginator = { type = "offset", limit = 2 } }`), replies("r"))
	for _, table := range []string{"tickets", "r"} {
		for i, row := range a.Rows(table) {
			if fmt.Sprint(row["id"]) != strconv.Itoa(i) {
				t.Fatalf("row %d of %s is %v", i, table, row)
			}
		}
	}
	if most.Load() != 3 || len(a.Rows("r")) != 20 {
		t.Errorf("%d requests ran at once, for %d rows", most.Load(), len(a.Rows("r")))
	}
	start := time.Now()
	a.run(resource("slow", `{ path = "tickets", paginator = { type = "offset", limit = 2 } }`, set("requests_per_second", "20")))
	if time.Since(start) < 9*time.Second/20 {
		t.Error("requests_per_second was passed")
	}
}

func TestMirrorShapingAndBadRows(t *testing.T) {
	var body atomic.Value
	a := serve(t, "", func(w http.ResponseWriter, r *http.Request) {
		if id, isReply := strings.CutPrefix(r.URL.Path, "/replies/"); isReply {
			_, _ = fmt.Fprintf(w, `{"id":%s}`, id)
			return
		}
		_, _ = fmt.Fprint(w, body.Load())
	})
	r := resource("tickets", "", set("strategy", "mirror"), pipeline.PrimaryKey("id"), set("row_filter", "n <> 2"), set("add_columns", "twice=id*2"),
		set("type_hints", "size=bigint"), set("on_bad_row", "reject"))
	body.Store(`[{"id":1,"n":1},{"id":2,"n":2},{"id":3,"n":3,"size":"big"},{"id":4,"n":4}]`)
	a.run(r, replies("r"))
	a.Want("tickets", "id,twice", "1,2 4,8")
	if a.Want("r", "id", "1 4"); len(a.Rows("tickets_rejects")) != 1 {
		t.Errorf("rejects: %v", a.Rows("tickets_rejects"))
	}
	body.Store(`{"data":[]}`)
	a.refuse("allow_empty", r)
	a.Want("tickets", "id", "1 4")
	a.run(r.With(set("allow_empty", "true")))
	a.Want("tickets", "id", "")
}

func TestCursorsAreSentAsTheAPISpellsThem(t *testing.T) {
	for _, c := range []struct{ value, settings, want string }{
		{`"2024-05-01T10:00:00.120+02:00"`, "", "2024-05-01T10%3A00%3A00.120%2B02%3A00"},
		{`"2024-05-01 10:00:00"`, ", lag = 3600", "2024-05-01+09%3A00%3A00"},
		{`"2024-05-01"`, ", lag = 2", "2024-04-29"},
		{`9007199254740993`, "", "9007199254740993"},
		{`17`, `, convert = "value * 1000"`, "17000"},
		{`"2024-05-01T10:00:00Z"`, `, convert = "concat('after:', cast(value as date))"`, "after%3A2024-05-01"},
	} {
		a := serve(t, "", func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `[{"meta":{"changedAt":%s}}]`, c.value)
		})
		r := resource("t", `{ incremental = { cursor_path = "meta.changedAt", start_param = "s"`+c.settings+" } }")
		a.run(r)
		a.wantAsked("/t")
		a.run(r)
		if a.wantAsked("/t?s=" + c.want); len(a.Rows("t")) != 1 {
			t.Errorf("%s: %v", c.value, a.Rows("t"))
		}
	}
}

func TestRowOrderEndsThePages(t *testing.T) {
	s := &tracker{}
	s.count.Store(9)
	a := serve(t, "", s.serve)
	a.run(resource("t", `{ incremental = { cursor_path = "id", initial_value = 7, row_order = "desc" } }`))
	if a.Want("t", "id", "7 8 9"); strings.Contains(a.asked(), "at=4") {
		t.Error("a page past the cursor was requested")
	}
}

func TestDefaultsAndTheEnvironment(t *testing.T) {
	t.Setenv("CONNECTIONS__API__AUTH__TOKEN", secret)
	a := serve(t, `auth = { type = "bearer" }
resource_defaults = { primary_key = "id", write_disposition = "merge", endpoint = { params = { a = 1, b = 2 } } }`,
		func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprintf(w, `[{"id":1,"known":%t}]`, r.Header.Get("Authorization") == "Bearer "+secret)
		})
	for range 2 {
		a.run(resource("t", `{ params = { b = [true, 2024-01-02] } }`))
	}
	a.wantAsked("/t?a=1&b=true&b=2024-01-02")
	a.Want("t", "id,known", "1,true")
}

func TestWrongSettings(t *testing.T) {
	a := serve(t, "", func(http.ResponseWriter, *http.Request) {})
	for _, c := range []struct{ endpoint, key, value, words string }{
		{endpoint: `{ parms = {} }`, words: "did you mean params"},
		{endpoint: `{ paginator = { type = "offset" } }`, words: "number of rows"},
		{endpoint: `{ paginator = { type = "cursor", limit = 1 } }`, words: "paginator.limit: there is no such"},
		{endpoint: `{ paginator = { type = "cursor", has_more_path = "end_of_stream" } }`, words: "is_last_path"},
		{endpoint: `{ auth = { type = "api_key" } }`, words: "needs it"},
		{endpoint: `{ json = { query = "{ a { b } }" } }`, words: "double the braces"},
		{endpoint: `{ params = { s = "{incremental.start_value}" } }`, words: "names none"},
		{endpoint: `{ path = "{incremental.start_value}", incremental = { cursor_path = "a" } }`, words: "set initial_value"},
		{endpoint: `{ incremental = { cursor_path = "a", last_value_func = "min" } }`, words: "only rises"},
		{endpoint: `{ response_actions = [{ status_code = 404, action = "retry" }] }`, words: "ignore"},
		{endpoint: `{ json = { a = 1 }, data = "b" }`, words: "one body"},
		{endpoint: `{ data_selector = "a[" }`, words: "not a JSONPath"},
		{endpoint: "a/{resources.t.id}", words: "depend on each other"},
		{endpoint: "{resources.nobody.id}", words: "no resource nobody"},
		{endpoint: "a/{resources.x.id}/{resources.y.id}", words: "one parent"},
		{key: "include_from_parent", value: "id", words: "has no parent"},
		{key: "processing_steps", value: "[]", words: "no such setting"},
		{key: "max_concurrency", value: "0", words: "from 1"},
		{key: "max_latency", value: "1s", words: "only an append"},
	} {
		r := resource("t", c.endpoint, set(cmp.Or(c.key, "selected"), cmp.Or(c.value, "true")), set("write_disposition", "replace"))
		if err := a.try(r); !errors.Is(err, pipeline.ErrConfig) || !strings.Contains(err.Error(), c.words) {
			t.Errorf("%v: got %v", c, err)
		}
		a.wantAsked("")
	}
}
