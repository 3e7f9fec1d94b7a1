package unity

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/catalog"
	"github.com/silt/silt/credentials"
)

// step is the end of a request's line that must come next, words that its body must hold, and the answer.
type step struct {
	request, words string
	status         int
	answer         string
}

func present(more string) step {
	return step{"GET /tables/c.d.t", "", 200, `{"name": "t", "table_id": "7", "table_type": "EXTERNAL", "data_source_format": "DELTA",
		"storage_location": "s3://b/t/", "comment": "ours", "columns": [{"name": "id", "type_text": "int", "comment": "the key"}]` + more + `}`}
}

func TestRegister(t *testing.T) {
	const inPlace = "POST /delta/v1/catalogs/c/schemas/d/tables/t"
	older, dropped := step{inPlace, "", 404, "<html>"}, step{"DELETE /tables/c.d.t", "", 200, "200 OK"}
	granted := step{"GET /permissions/table/c.d.t", "", 200, `{"privilege_assignments": [{"principal": "bi", "privileges": ["SELECT"]}]}`}
	regranted := step{"PATCH /permissions/table/c.d.t", `"principal":"bi","add":["SELECT"]`, 200, "{}"}
	// A refusal is tried once more, with a new token.
	denied := step{granted.request, "", 403, "{}"}
	refused := step{"POST /tables", "", 400, `{"error_code": "INVALID_ARGUMENT", "message": "no such type, short-lived-token"}`}
	for name, c := range map[string]struct {
		steps []step
		want  string
	}{
		"in place": {[]step{present(""), {inPlace, `"metadata":{"comment":"the key"}`, 200, "{}"}}, "updated"},
		"anew":     {[]step{present(""), older, granted, dropped, {"POST /tables", `"comment":"the key"}],"comment":"ours"`, 200, "{}"}, regranted}, "updated"},
		"the old entry comes back": {
			[]step{present(""), older, granted, dropped, refused, {"POST /tables", `"type_text":"int"`, 200, "{}"}, regranted}, "no such type",
		},
		"lost grants are named": {[]step{present(""), older, granted, dropped, refused, refused}, "[SELECT to bi]"},
		"unreadable grants":     {[]step{present(""), older, denied, denied}, "permission denied"},
		"a row filter":          {[]step{present(`, "row_filter": {"function_name": "f"}`), older}, "SYNC METADATA"},
		"a column mask":         {[]step{present(`, "columns": [{"name": "id", "mask": {}}]`), older}, "SYNC METADATA"},
		"managed":               {[]step{present(`, "table_type": "MANAGED"`)}, "no external Delta table"},
		"a page to sign in":     {[]step{{"GET /tables/c.d.t", "", 200, "<html>"}}, "does not answer as Unity"},
		"another writer takes the name": {[]step{
			{"GET /tables/c.d.t", "", 404, "{}"}, {"GET /schemas/c.d", "", 404, "{}"}, {"POST /schemas", "", 409, "{}"},
			{"POST /tables", "", 400, `{"error_code": "TABLE_ALREADY_EXISTS"}`}, present(`, "storage_location": "s3://theirs/t"`),
		}, "points to s3://theirs/t"},
	} {
		t.Run(name, func(t *testing.T) {
			steps := make(chan step, len(c.steps))
			for _, s := range c.steps {
				steps <- s
			}
			close(steps)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if _, secret, _ := r.BasicAuth(); r.URL.Path == "/oidc/v1/token" && secret == "client-secret" && r.FormValue("scope") == "all-apis" {
					w.Header().Set("Content-Type", "application/json")
					_, _ = io.WriteString(w, `{"access_token": "short-lived-token", "expires_in": 3600}`)
					return
				}
				s := <-steps
				body, _ := io.ReadAll(r.Body)
				request := r.Method + " " + strings.TrimPrefix(r.URL.Path, apiPath)
				if request != s.request || !strings.Contains(string(body), s.words) || r.Header.Get("Authorization") != "Bearer short-lived-token" {
					t.Errorf("got %s %s, want %v", request, body, s)
				}
				w.WriteHeader(max(s.status, 200))
				_, _ = io.WriteString(w, s.answer)
			}))
			defer server.Close()
			unity, err := catalog.Open(t.Context(), catalog.Config{
				Type: "unity", URI: server.URL + apiPath + "/", Name: "c", ClientID: "id", ClientSecret: credentials.NewSecret("client-secret"),
			})
			if err != nil {
				t.Fatal(err)
			}
			schema := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}, nil)
			got := fmt.Sprint(unity.Register(t.Context(), catalog.Table{Database: "d", Name: "t", Location: "s3://b/t", Schema: schema}))
			if !strings.Contains(got, c.want) || len(steps) > 0 || strings.Contains(got, "short-lived-token") {
				t.Errorf("got %s, with %d steps left", got, len(steps))
			}
		})
	}
}

func TestASecretInTheURIIsRefusedAndNotRepeated(t *testing.T) {
	for _, uri := range []string{"https://u:hunter2@host", "https://host?token=hunter2", "https://u:hunter2@ho st"} {
		if _, err := catalog.Open(t.Context(), catalog.Config{Type: "unity", URI: uri, Name: "c"}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", uri, err)
		}
	}
}
