package rest_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
)

func answering(t *testing.T, reply func(*http.Request) string) *api {
	return serve(t, "", func(w http.ResponseWriter, r *http.Request) {
		body, accepted := strings.CutPrefix(reply(r), "202 ")
		if accepted {
			w.WriteHeader(http.StatusAccepted)
		}
		_, _ = fmt.Fprint(w, body)
	})
}

func (a *api) wantIDs(ids []int) {
	a.t.Helper()
	a.Same("ids", slices.Sorted(slices.Values(laketest.Project(a.Rows("t"), "id"))), slices.Sorted(slices.Values(strings.Fields(join("%d", " ", ids)))))
}

func (a *api) warnings(r *pipeline.Resource) string {
	a.t.Helper()
	info, err := a.Run(a.t.Context(), r)
	a.Must(err)
	return strings.Join(info.Loads[0].Warnings, "\n")
}

func TestAnIncompleteReadRemovesNothing(t *testing.T) {
	all := span(0, 9)
	byOffset := func(r *http.Request) string { return `{"total":9,"data":` + rows(all, number(r, "offset"), 3) + "}" }
	byPage := func(r *http.Request) string { return `{"total":3,"data":` + rows(all, 3*number(r, "page"), 3) + "}" }
	byCursor := func(r *http.Request) string {
		at := number(r, "cursor")
		return fmt.Sprintf(`{"data":%s,"more":%t,"next":%d}`, rows(all, at, 3), at < 6, (at+3)%9)
	}
	whole := func(*http.Request) string { return `{"tickets":` + rows(all, 0, 9) + "}" }
	const offset, cursor = `{ paginator = { type = "offset", limit = 3 } }`, `{ data_selector = "data", paginator = { type = "cursor", cursor_path = "next"`
	for name, c := range map[string]struct {
		endpoint string
		good     func(*http.Request) string
		at, bad  string
	}{
		"an empty page":         {offset, byOffset, "offset=3", `{"total":9,"data":[]}`},
		"an empty first page":   {offset, byOffset, "offset=0", `{"total":9,"data":[]}`},
		"an empty last page":    {offset, byOffset, "offset=6", `{"total":9,"data":[]}`},
		"an empty page number":  {`{ paginator = "page_number" }`, byPage, "page=1", `{"total":3,"data":[]}`},
		"empty, and more":       {cursor + `, has_more_path = "more", stop_after_empty_page = true } }`, byCursor, "cursor=3", `{"data":[],"more":true}`},
		"errors beside rows":    {cursor + " } }", byCursor, "cursor=3", `{"data":[null,{"id":4}],"errors":[{"message":"timeout"}]}`},
		"more, and no cursor":   {cursor + " } }", byCursor, "cursor=3", `{"data":[{"id":4}],"more":true}`},
		"an ignored page":       {cursor + ` }, response_actions = [{ content = "gone", action = "ignore" }] }`, byCursor, "cursor=3", "gone"},
		"another list":          {"", whole, "/", `{"tags":[],"tickets":[{"id":1}]}`},
		"a request for later":   {"", whole, "/", `202 {}`},
		"an empty list for now": {"", whole, "/", `202 []`},
		"a status":              {"", whole, "/", `{"message":"busy"}`},
	} {
		t.Run(name, func(t *testing.T) {
			var broken atomic.Bool
			a := answering(t, func(r *http.Request) string {
				if broken.Load() && strings.Contains(r.RequestURI, c.at) {
					return c.bad
				}
				return c.good(r)
			})
			mirror := resource("t", c.endpoint, set("strategy", "mirror"), pipeline.PrimaryKey("id"))
			a.run(mirror)
			broken.Store(true)
			a.refuse("would be removed", mirror)
			a.refuse("would be removed", resource("t", c.endpoint, set("write_disposition", "replace")))
			a.refuse("would be removed", resource("history", c.endpoint, set("strategy", "scd2"), set("write_disposition", "merge")))
			a.wantIDs(all)
			if got := a.warnings(resource("appended", c.endpoint)); !strings.Contains(got, "rows may be missing") {
				t.Errorf("an append says: %s", got)
			}
		})
	}
	for _, warnings := range []string{`[]`, `["old"]`, `[{"id":7},{"id":8}]`} {
		a := answering(t, func(*http.Request) string { return `{"warnings":` + warnings + `,"tickets":[{"id":1}]}` })
		a.refuse("set data_selector", resource("t", ""))
	}
}

func TestAWholeReadReplaces(t *testing.T) {
	all := span(0, 23)
	hiding := func(hidden func(int) bool, size int) func(*http.Request) string {
		return func(r *http.Request) string {
			at := min(number(r, "offset"), 23)
			return `{"total":23,"data":` + rows(slices.DeleteFunc(span(at, min(at+size, 23)), hidden), 0, size) + "}"
		}
	}
	third, last := func(id int) bool { return id%3 == 1 }, func(id int) bool { return id == 22 }
	fromOne := func(total int) func(*http.Request) string {
		return func(r *http.Request) string {
			page := number(r, "page")
			return fmt.Sprintf(`{"total":%d,"data":%s}`, total, rows(all, 5*page-5, 5*min(page, 1)))
		}
	}
	endless := func(r *http.Request) string {
		at := number(r, "cursor")
		return fmt.Sprintf(`{"data":%s,"end":%t,"after":%d,"next":"?cursor=%[3]d"}`, rows(all, at, 5), at == 20, min(at+5, 20))
	}
	const offset = `{ type = "offset", limit = 5 }`
	for name, c := range map[string]struct {
		paginator string
		reply     func(*http.Request) string
		hidden    func(int) bool
	}{
		"hidden rows":             {offset, hiding(third, 5), third},
		"hidden rows and a cap":   {offset, hiding(third, 4), third},
		"a hidden last row":       {offset, hiding(last, 5), last},
		"an empty page 0":         {`"page_number"`, fromOne(5), nil},
		"a total of rows":         {`"page_number"`, fromOne(23), nil},
		"no total":                {`{ type = "page_number", total_path = "" }`, fromOne(0), nil},
		"a last page with a link": {`{ type = "json_link", is_last_path = "end" }`, endless, nil},
		"or with a cursor":        {`{ type = "cursor", cursor_path = "after", is_last_path = "end" }`, endless, nil},
		"links without end": {`{ type = "json_link", stop_after_empty_page = true }`, func(r *http.Request) string {
			return fmt.Sprintf(`{"data":%s,"next":"?at=%d"}`, rows(all, number(r, "at"), 5), number(r, "at")+5)
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			a, want := answering(t, c.reply), slices.Clone(all)
			if c.hidden != nil {
				want = slices.DeleteFunc(want, c.hidden)
			}
			for _, key := range [][]pipeline.Hint{nil, {pipeline.PrimaryKey("id")}} {
				a.run(resource("t", "{ paginator = "+c.paginator+" }", append(key, set("write_disposition", "replace"))...))
				a.wantIDs(want)
			}
		})
	}
}

func TestEqualRowsUnderACapAreKept(t *testing.T) {
	all := []int{1, 1, 2, 2, 2, 3, 3, 4}
	a := answering(t, func(r *http.Request) string { return `{"total":8,"data":` + rows(all, number(r, "offset"), 3) + "}" })
	a.run(resource("t", `{ paginator = { type = "offset", limit = 5 } }`))
	a.wantIDs(all)
}

func TestKeysThatRepeatEndALoop(t *testing.T) {
	var n atomic.Int64
	a := answering(t, func(*http.Request) string { return fmt.Sprintf(`[{"rowId":1,"sig":%d},{"rowId":2}]`, n.Add(1)) })
	a.refuse("a page again", resource("t", `{ paginator = { type = "offset", limit = 2, total_path = "" } }`, pipeline.PrimaryKey("row_id")))
}

func TestAResumedLoadFindsItsPlace(t *testing.T) {
	before := span(0, 20)
	for kind, paginator := range map[string]string{
		"offset": `{ type = "offset", limit = 3 }`, "page": `{ type = "page_number", total_path = "" }`, "link": `"auto"`, "cursor": `{ type = "cursor", cursor_path = "after" }`,
	} {
		for name, after := range map[string][]int{
			"same": before, "added": append(span(100, 102), before...), "many added": append(span(100, 114), before...),
			"deleted": before[2:], "many deleted": before[7:], "the last deleted": slices.Concat(before[:8], before[9:]), "all deleted": before[9:], "volatile": before,
		} {
			t.Run(kind+"/"+name, func(t *testing.T) {
				var resumed atomic.Bool
				a := answering(t, func(r *http.Request) string {
					at, ids := number(r, "offset")+3*number(r, "page")+number(r, "cursor"), before
					if resumed.Load() {
						ids = after
					} else if at >= 9 {
						return "broken " + r.RequestURI
					}
					data, next := rows(ids, at, 3), ""
					if name == "volatile" {
						data = strings.ReplaceAll(data, "}", fmt.Sprintf(`,"v":%t}`, resumed.Load()))
					}
					if at+3 < len(ids) {
						next = fmt.Sprintf(`,"after":%d,"next":"?cursor=%[1]d&access_token=v4lue"`, at+3)
					}
					return fmt.Sprintf(`{"data":%s,"total":%d%s}`, data, len(ids), next)
				})
				r := resource("t", "{ paginator = "+paginator+" }", set("max_latency", "1ns"), pipeline.PrimaryKey("id"))
				a.refuse("first 9 rows", r)
				a.wantNoSecretStored()
				if resumed.Store(true); name == "all deleted" {
					a.refuse("--refresh", r)
					a.wantIDs(before[:9])
					r = r.With(set("write_disposition", "merge"))
				}
				a.run(r)
				a.wantIDs(before)
			})
		}
	}
}

func TestOnePageIsRefusedIfItShowsMore(t *testing.T) {
	for sign, more := range map[string]bool{
		`"end_of_stream":false`: true, `"isLast":false`: true, `"done":false`: true, `"totalSize":9`: true, `"count":9`: true, `"meta":{"page_count":2}`: true,
		`"offset":"itr/rec"`: true, `"continuation_token":"a"`: true, "X-Total-Count: 9": true, "X-Next-Page: 2": true, "X-WP-TotalPages: 2": true, "Content-Range: 0-0/9": true,
		`"end_of_stream":true,"after_cursor":"a"`: false, `"count":1,"offset":"0"`: false, `"stats":{"count":9,"done":false}`: false, "X-Total-Count: 1": false, "X-Next-Page: ": false,
	} {
		t.Run(sign, func(t *testing.T) {
			a := serve(t, "", func(w http.ResponseWriter, _ *http.Request) {
				body := `{"data":[{"id":1}],` + sign + "}"
				if name, text, isHeader := strings.Cut(sign, ": "); isHeader {
					w.Header().Set(name, text)
					body = `[{"id":1}]`
				}
				_, _ = fmt.Fprint(w, body)
			})
			if more {
				a.refuse("set the endpoint's paginator", resource("t", ""))
			}
			a.run(resource("t", map[bool]string{true: `{ paginator = "single_page" }`}[more]))
			a.Want("t", "id", "1")
		})
	}
}

func TestMaskedValuesStayHidden(t *testing.T) {
	a := answering(t, func(r *http.Request) string {
		switch r.URL.Path {
		case "/p":
			return `[{"id":1,"eMail":"v4lue","by":{"id":2,"ssn":"v4lue"}}]`
		case "/c/1":
			return `{"id":5}`
		}
		return `{"data":[{"eMail":"v4lue"},`
	})
	child := func(field string, hints ...pipeline.Hint) *pipeline.Resource {
		return resource("c", "c/{resources.p.id}", append(hints, set("include_from_parent", field))...)
	}
	for _, hide := range []pipeline.Hint{set("exclude_columns", "e_mail"), set("add_columns", "e_mail=length(e_mail)"), set("add_columns", "e_mail='x'")} {
		a.refuse("exclude _p_eMail here too", resource("p", "", hide), child("eMail"))
		a.refuse("not JSON", resource("cut", "", hide))
		a.refuse("not JSON", resource("p", "", hide, set("selected", "false")), resource("c", "c/{resources.p.eMail}"))
	}
	p := resource("p", "", set("exclude_columns", "e_mail,by.ssn"))
	a.refuse("exclude _p_by.ssn here too", p, child("by"))
	a.run(p, child("by", set("exclude_columns", "_p_by.ssn")))
	a.Want("c", "id,_p_by__id", "5,2")
	a.run(p, child("eMail", set("add_columns", "_p_e_mail=length(_p_e_mail)")))
	a.wantNoSecretStored()
}

func TestACursorOfNumbersInQuotes(t *testing.T) {
	var count atomic.Int64
	a := answering(t, func(*http.Request) string {
		return "[" + join(`{"id":%d,"u":"%[1]d"}`, ",", span(8, int(count.Load()))) + "]"
	})
	const endpoint = `{ incremental = { cursor_path = "u" } }`
	count.Store(10)
	a.run(resource("text", endpoint), resource("t", endpoint, set("type_hints", "u=bigint")))
	count.Store(12)
	a.refuse(`type_hints = { u = "bigint" }`, resource("text", endpoint))
	a.refuse("--refresh", resource("text", endpoint, set("type_hints", "u=bigint")))
	a.run(resource("t", endpoint, set("type_hints", "u=bigint")))
	a.Want("t", "id", "10 11 8 9")
}
