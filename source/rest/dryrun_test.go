package rest_test

import (
	"net/http"
	"testing"

	"github.com/silt/silt/pipeline"
)

func TestASampleStopsAnAPIWithoutEnd(t *testing.T) {
	a := answering(t, func(r *http.Request) string {
		at := number(r, "offset")
		return rows(span(at, at+10), 0, 10)
	})
	parent := resource("t", `{ path = "t", paginator = { type = "offset", limit = 10, total_path = "" } }`)
	child := resource("c", `{ path = "t/{resources.t.id}", paginator = "single_page" }`)
	info, err := a.DryRun(t.Context(), pipeline.All(parent, child), 15)
	a.Must(err)
	for _, l := range info.Loads {
		if l.Tables[0].Inserted != 15 || len(a.Objects("")) > 0 {
			t.Errorf("got %s, and the bucket has %q", info, a.Objects(""))
		}
	}
}
