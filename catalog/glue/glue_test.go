package glue

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/silt/silt/catalog"
	"github.com/silt/silt/credentials"
	"github.com/silt/silt/internal/store/storeoption"
)

// step is an operation that must come next, words that its body must hold, and the answer.
type step struct {
	operation, words string
	status           int
	answer           string
}

func refusal(operation, code string) step {
	return step{operation, "", 400, `{"__type": "com.amazonaws.glue#` + code + `", "Message": "you sent session-token-1"}`}
}

func present(location, version string) step {
	return step{"GetTable", `"CatalogId":"123"`, 200, `{"Table": {"Name": "t", "VersionId": "` + version + `", "CreatedBy": "x",
		"Parameters": {"table_type": "delta", "spark.sql.sources.schema.part.0": "old"}, "StorageDescriptor": {"Location": "` + location + `"}}}`}
}

func TestRegister(t *testing.T) {
	missing := refusal("GetTable", "EntityNotFoundException")
	busy := refusal("GetTable", "ThrottlingException")
	for name, c := range map[string]struct {
		steps []step
		want  catalog.Outcome
		err   error
	}{
		"new, after a wait": {steps: []step{
			busy, missing, refusal("GetDatabase", "EntityNotFoundException"), {"CreateDatabase", `"Name":"d"`, 200, "{}"},
			{"CreateTable", `"path":"s3://b/t"`, 200, "{}"},
		}, want: catalog.Created},
		"another writer takes the name": {steps: []step{
			missing, {"GetDatabase", "", 200, "{}"}, refusal("CreateTable", "AlreadyExistsException"), present("s3://theirs/t", "0"),
		}, err: catalog.ErrTaken},
		"another writer edits it": {steps: []step{
			present("s3://b/t", "1"), refusal("UpdateTable", "ConcurrentModificationException"),
			present("s3://b/t", "2"), {"UpdateTable", `"VersionId":"2"`, 200, "{}"},
		}, want: catalog.Updated},
		"down":       {steps: []step{busy, busy, {"GetTable", "", 503, "<html>"}}, err: catalog.ErrUnavailable},
		"denied":     {steps: []step{refusal("GetTable", "AccessDeniedException")}, err: fs.ErrPermission},
		"not Glue":   {steps: []step{{"GetTable", "", 200, "<html>"}}, err: errNotGlue},
		"wrong path": {steps: []step{{"GetTable", "", 404, ""}}, err: errNotGlue},
	} {
		t.Run(name, func(t *testing.T) {
			steps := make(chan step, len(c.steps))
			for _, s := range c.steps {
				steps <- s
			}
			close(steps)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				s := <-steps
				body, _ := io.ReadAll(r.Body)
				if r.Header.Get("X-Amz-Target") != "AWSGlue."+s.operation || !strings.Contains(string(body), s.words) ||
					strings.Contains(string(body), "sources.schema") || !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/glue/") {
					t.Errorf("got %v %s, want %v", r.Header, body, s)
				}
				w.WriteHeader(max(s.status, 200))
				_, _ = io.WriteString(w, s.answer)
			}))
			defer server.Close()
			config := catalog.Config{Type: "glue", Name: "123", URI: server.URL}
			config.AWS.Credentials.AWS = credentials.AWS{
				Region: "eu-west-1", AccessKeyID: credentials.NewSecret("key-id-1"), SecretAccessKey: credentials.NewSecret("secret-key"),
				SessionToken: credentials.NewSecret("session-token-1"),
			}
			glue, err := catalog.Open(t.Context(), config)
			if err != nil {
				t.Fatal(err)
			}
			schema := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}, nil)
			got, err := glue.Register(t.Context(), catalog.Table{Database: "d", Name: "t", Location: "s3a://b/t", Schema: schema})
			if got != c.want || !errors.Is(err, c.err) || len(steps) > 0 || strings.Contains(fmt.Sprint(err), "session-token-1") {
				t.Errorf("got %q, %v, with %d steps left", got, err, len(steps))
			}
		})
	}
}

func TestEndpoints(t *testing.T) {
	t.Setenv("AWS_ENDPOINT_URL_GLUE", "")
	for _, c := range []struct{ region, stores, want string }{
		{"eu-west-1", "", "https://glue.eu-west-1.amazonaws.com"},
		{"cn-north-1", "", "https://glue.cn-north-1.amazonaws.com.cn"},
		{"eu-west-1", "https://s3.eu-west-1.amazonaws.com", "https://glue.eu-west-1.amazonaws.com"},
		{"us-east-1", "https://glue-fips.us-east-1.amazonaws.com", "https://glue-fips.us-east-1.amazonaws.com"},
		{"eu-west-1", "http://127.0.0.1:5000/", "http://127.0.0.1:5000"},
	} {
		var o storeoption.Options
		o.AWS.EndpointURL = c.stores
		if got, err := endpointOf("", &o, aws.Config{Region: c.region}); got != c.want || err != nil {
			t.Errorf("%v: got %s, %v", c, got, err)
		}
	}
}
