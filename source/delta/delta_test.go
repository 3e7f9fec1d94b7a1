package delta_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/delta"
)

type order struct {
	ID   int64  `json:"id"`
	Note string `json:"note"`
	Gone bool   `json:"gone"`
}

// lake holds the source shop.orders and its copies.
type lake struct {
	testing.TB
	*pipeline.Pipeline
	root string
}

func newLake(t *testing.T) lake {
	root := t.TempDir()
	p, err := pipeline.New("test", pipeline.BucketURL(root), pipeline.DatasetName("shop"),
		pipeline.DestinationSetting("deltalake_configuration", `{"delta.enableChangeDataFeed": "true"}`))
	if err != nil {
		t.Fatal(err)
	}
	l := lake{t, p, root}
	l.change(order{ID: 1, Note: "a"}, order{ID: 2, Note: "a"})
	return l
}

func (l lake) run(r *pipeline.Resource) {
	l.Helper()
	if _, err := l.Run(l.Context(), r); err != nil {
		l.Fatal(err)
	}
}

func (l lake) change(orders ...order) {
	l.Helper()
	l.run(pipeline.FromSlice("orders", orders, pipeline.Merge(pipeline.Upsert), pipeline.PrimaryKey("id"), pipeline.Setting("hard_delete", "gone")))
}

func (l lake) values(table string) string {
	l.Helper()
	rows, err := l.Query(l.Context(), "SELECT id || note FROM shop."+table+" ORDER BY 1")
	if err != nil {
		l.Fatal(err)
	}
	var got []string
	for b, err := range rows.Batches {
		if err != nil {
			l.Fatal(err)
		}
		for row := range int(b.NumRows()) {
			got = append(got, b.Column(0).ValueStr(row))
		}
	}
	return strings.Join(got, " ")
}

func (l lake) expect(want string) {
	l.Helper()
	if got := l.values("copy"); got != want {
		l.Fatalf("the copy has %v, want %s", got, want)
	}
}

func settings(text string) []pipeline.Hint {
	var hints []pipeline.Hint
	for pair := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(pair, "=")
		hints = append(hints, pipeline.Setting(key, value))
	}
	return hints
}

func TestChangeFeed(t *testing.T) {
	for _, more := range []string{"", "starting_version=0", "strategy=upsert", "write_disposition=replace"} {
		l := newLake(t)
		replica := delta.Resource("copy", l.root, "shop.orders", settings("change_feed=true primary_key=id "+more)...)
		l.run(replica)
		l.expect("1a 2a")
		l.change(order{ID: 1, Note: "b"}, order{ID: 2, Gone: true}, order{ID: 3, Note: "b"})
		l.change(order{ID: 3, Gone: true}, order{ID: 4, Note: "c"})
		l.run(replica)
		l.expect("1b 4c")
		l.change(order{ID: 1, Gone: true}, order{ID: 4, Gone: true})
		l.run(replica)
		l.expect("")
	}
}

func TestAQueryWithACursor(t *testing.T) {
	l := newLake(t)
	r := delta.Resource("copy", l.root, "query:SELECT id * 10 AS id, upper(note) note FROM shop.orders WHERE note <> 'x'",
		settings("incremental_key=id sql_limit=2")...)
	l.change(order{ID: 5, Note: "b"}, order{ID: 4, Note: "x"}, order{ID: 3, Note: "b"}, order{ID: 6, Note: "b"})
	for _, want := range []string{"10A 20A", "10A 20A 30B 50B", "10A 20A 30B 50B 60B", "10A 20A 30B 50B 60B"} {
		l.run(r)
		l.expect(want)
	}
}

// refusingS3 starts a server that denies every request, and leaves no other AWS settings to be found.
func refusingS3(t *testing.T) (setting string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		_, _ = fmt.Fprint(w, "<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>")
	}))
	t.Cleanup(server.Close)
	none := filepath.Join(t.TempDir(), "none")
	for key, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_PROFILE": "",
		"AWS_REGION": "", "AWS_DEFAULT_REGION": "", "AWS_CONFIG_FILE": none, "AWS_SHARED_CREDENTIALS_FILE": none,
	} {
		t.Setenv(key, value)
	}
	return "aws_endpoint=" + server.URL
}

func TestEachMistakeSaysWhatToSet(t *testing.T) {
	endpoint := refusingS3(t)
	l := newLake(t)
	const feed = "change_feed=true primary_key=id "
	for _, c := range []struct{ url, table, settings, words string }{
		{l.root, "", "", "source_table"},
		{"", "shop.orders", "", "root of the lake"},
		{l.root, "orders", "", "two parts"},
		{l.root, "query:SELECT * FROM `..`.orders", "", "one folder"},
		{l.root, "shop.nope", "", "shop/nope"},
		{"s3://raw", "shop.orders", endpoint, "aws_region"},
		{"az://", "shop.orders", "", "no Azure container"},
		{l.root, "shop.orders", "version=0 timestamp=2024-01-01", "only one of"},
		{l.root, "shop.orders", "timestamp=noon", "not a time"},
		{l.root, "shop.orders", "sql_exclude_columns=nite", "did you mean note"},
		{l.root, "shop.orders", "incremental_key=id sql_exclude_columns=id", "no column"},
		{l.root, "shop.orders", "starting_version=1", "needs change_feed"},
		{l.root, "shop.orders", "change_feed=true", "primary_key"},
		{l.root, "shop.orders", feed + "strategy=scd2", "upsert"},
		{l.root, "shop.orders", feed + "hard_delete=gone", "remove hard_delete"},
		{l.root, "shop.orders", feed + "sql_limit=1", "does not go with"},
		{l.root, "shop.orders", feed + "starting_version=9", "newest version"},
	} {
		_, err := l.Run(t.Context(), delta.Resource("copy", c.url, c.table, settings(c.settings)...))
		if !errors.Is(err, pipeline.ErrConfig) || !strings.Contains(err.Error(), c.words) {
			t.Errorf("%+v: got the error %v", c, err)
		}
	}
	_, err := l.Run(t.Context(), delta.Resource("copy", "s3://raw", "shop.orders", settings(endpoint+" aws_region=eu-west-1")...))
	if !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "no permission to read the source table s3://raw/shop/orders") {
		t.Errorf("got the error %v", err)
	}
}

func TestTasksGiveTheTableOfOneRun(t *testing.T) {
	for _, more := range []string{"", "incremental_key=id", "change_feed=true primary_key=id"} {
		l := newLake(t)
		add := func(orders ...order) { l.run(pipeline.FromSlice("orders", orders)) }
		add(order{ID: 3, Note: "a"})
		add(order{ID: 4, Note: "a"}, order{ID: 5, Note: "a"})
		whole, cut := delta.Resource("whole", l.root, "shop.orders", settings(more)...), delta.Resource("copy", l.root, "shop.orders", settings(more)...)
		for round := range 3 {
			l.run(whole)
			tasks, err := l.Plan(t.Context(), cut, 3)
			if err != nil || round == 0 && len(tasks) != 3 {
				t.Fatalf("%s: %d tasks, %v", more, len(tasks), err)
			}
			if round == 0 {
				// What comes after the plan belongs to the next one.
				l.change(order{ID: 1, Gone: true}, order{ID: 4, Note: "b"}, order{ID: 6, Note: "b"})
			}
			results := make([]pipeline.Result, len(tasks))
			for i, task := range tasks {
				if results[i], err = l.Stage(t.Context(), cut, task); err != nil {
					t.Fatal(err)
				}
			}
			if _, err := l.Commit(t.Context(), slices.Values(results)); err != nil {
				t.Fatal(err)
			}
			l.expect(l.values("whole"))
		}
	}
}

func TestAGroupingIsNotCutIntoTasks(t *testing.T) {
	l := newLake(t)
	_, err := l.Plan(t.Context(), delta.Resource("copy", l.root, "query:SELECT note FROM shop.orders GROUP BY note"), 2)
	if !errors.Is(err, pipeline.ErrConfig) || !strings.Contains(err.Error(), "GROUP BY") {
		t.Fatalf("got %v", err)
	}
}
