package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

// output may be read while a command writes it.
type output struct {
	lock sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.lock.Lock()
	defer o.lock.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.lock.Lock()
	defer o.lock.Unlock()
	return o.text.String()
}

// start runs a command until stop, which wants the exit code 0.
func (f folder) start(command string) (out *output, stop func()) {
	ctx, cancel := context.WithCancel(f.Context())
	out, code := new(output), make(chan int)
	go func() { code <- run(ctx, strings.Fields(command), out, out) }()
	return out, func() {
		f.Helper()
		if cancel(); <-code != 0 {
			f.Errorf("silt %s has failed:\n%s", command, out)
		}
	}
}

func (f folder) await(out *output, pattern string) []string {
	f.Helper()
	for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		if found := regexp.MustCompile(pattern).FindStringSubmatch(out.String()); found != nil {
			return found
		}
	}
	f.Fatalf("no %q in:\n%s", pattern, out.String()[:min(len(out.String()), 4000)])
	return nil
}

const twoResources = "[resources.good]\npath = 'good/*.jsonl'\n[resources.bad]\npath = 'bad/*.jsonl'\n"

func TestDryRunAndSample(t *testing.T) {
	f := newFolder(t)
	f.write("t.jsonl", strings.Repeat(`{"id":1}`+"\n", 9)+"{broken\n"+`{"late":1}`)
	f.write("t.csv", "id\n1\n2\n3,4,5\n")
	f.silt("load t.jsonl --dry-run", 3, "line 10")
	f.silt("load t.jsonl --dry-run --sample 9", 0, "would be created, with 9 rows", "+ id")
	f.silt("load t.jsonl --dry-run --sample 10", 3, "line 10")
	if out := f.silt("load t.jsonl --dry-run --sample 10 --on-bad-row reject", 0, "with 9 rows", "t_rejects"); strings.Contains(out, "late") {
		t.Errorf("the sample has gone too far:\n%s", out)
	}
	f.silt("load t.csv t.jsonl --dry-run --sample 2 --table-url elsewhere/t", 0, "with 2 rows")
	f.silt("load t.csv --dry-run --sample 2 --table-format native", 0, "2 rows", "+ id")
	f.silt("load t.csv --sample 2", 2, "--dry-run")
	f.silt("load t.csv --dry-run --sample 0", 2, "--sample")
	f.silt("load t.csv --dry-run --metrics-file m", 2, "--metrics-file")
	f.write("config.toml", "[resources.t]\npath = 't.csv'")
	f.silt("run --dry-run --sample 1 --json", 0, `"dry_run":true`, `"rows_inserted":1`)
	f.silt("run --dry-run --follow", 2, "--follow")
	if entries, _ := os.ReadDir("."); len(entries) != 3 {
		t.Errorf("the folder has %v", entries)
	}
}

func TestStatusAndTheMetricsFile(t *testing.T) {
	f := newFolder(t)
	f.silt("status --max-age 1h", 1, "no resource")
	f.write("config.toml", twoResources+"[resources.apart]\npath = 'good/*.jsonl'\ntable_url = 'apart'\n")
	f.write("good/1.jsonl", `{"id":1}`)
	f.silt("status --max-age 1h good", 1, "never run")
	f.silt("run", 0)
	f.write("bad/1.jsonl", `{"id":`)
	f.silt("run --metrics-file missing/m.prom", 2, "--metrics-file")
	f.silt("run --metrics-file m.prom", 3)
	metrics, _ := os.ReadFile("m.prom")
	for _, want := range []string{
		`silt_loads_total{outcome="failed",resource="bad",table="bad"} 1`, `silt_loads_total{outcome="empty",resource="good",table="good"} 1`,
		`silt_last_success_timestamp_seconds{resource="bad",table="bad"} 1.`, `silt_store_requests_total{operation="list",resource="good"`,
	} {
		if !strings.Contains(string(metrics), want) {
			t.Errorf("no %s in:\n%s", want, metrics)
		}
	}
	f.silt("status --max-age 1h", 0, "failed", "bad/1.jsonl: line 1", "(+1 ~0 -0)")
	f.silt("status apart --json", 0, `"rows":1,`)
	time.Sleep(20 * time.Millisecond)
	f.silt("status --max-age 10ms", 1, "good has had no success within 10ms")
	f.silt("status god", 2, "did you mean good?")
	f.silt("status --max-age soon", 2, "--max-age")
	f.write("elsewhere/config.toml", "pipeline_name = 'other'")
	f.silt("status --config-dir elsewhere -d silt_dataset --max-age 1h", 0, "good", "bad")
}

func TestEveryLineOfTheLogIsARecord(t *testing.T) {
	f := newFolder(t)
	f.write("config.toml", "[destination.delta]\nbuckt = 1\n"+twoResources)
	f.write("good/1.jsonl", `{"id":1}`)
	f.write("bad/1.jsonl", `{"id":`)
	var seen []string
	for text := range strings.Lines(f.silt("run --quiet --log-format json", 3) + f.silt("run --log-format json --nope", 2)) {
		var r struct {
			Time                        time.Time
			Level, Msg, Resource, Table string
			LoadID                      string `json:"load_id"`
		}
		if err := json.Unmarshal([]byte(text), &r); err != nil || r.Time.IsZero() || (r.LoadID == "") != (r.Resource == "") {
			t.Errorf("%s: %v", text, err)
		}
		seen = append(seen, strings.Join([]string{r.Level, r.Resource, r.Table}, " "))
	}
	for _, want := range []string{"WARN  ", "INFO good good", "ERROR bad bad", "ERROR  "} {
		if !strings.Contains(strings.Join(seen, "\n")+"\n", want+"\n") {
			t.Errorf("no %q in %q", want, seen)
		}
	}
	if out := f.silt("run good --quiet --log-level error", 0); out != "" {
		t.Errorf("got %s", out)
	}
	f.silt("run good --log-level debug", 0, "level=DEBUG")
	f.silt("run --log-format xml", 2, "text or json")
}

func TestARunThatStaysGoesOnPastAFailure(t *testing.T) {
	for _, flags := range []string{"--follow --every 20ms", "--every 20ms"} {
		t.Run(flags, func(t *testing.T) {
			f := newFolder(t)
			f.write("config.toml", "[destination.delta]\nmaintain_every = '50ms'\n"+twoResources+"[resources.rare]\npath = 'good/*.jsonl'\nevery = '1h'\n")
			f.write("good/1.jsonl", `{"id":1}`)
			f.write("bad/1.jsonl", `{"id":`)
			out, stop := f.start("run --metrics-address 127.0.0.1:0 --log-level info " + flags)
			defer stop()
			address := f.await(out, `address=(\S+)`)[1]
			f.await(out, `msg=loaded resource=rare`)
			f.await(out, `(?s)the load failed.*the load failed`)
			f.write("good/2.jsonl", `{"id":2}`)
			f.await(out, `(?s)msg=loaded resource=good .*msg=loaded resource=good `)
			f.write("bad/1.jsonl", `{"id":3}`)
			f.await(out, `msg=loaded resource=bad`)
			f.await(out, `good: rewrote 2 files`)
			for path, want := range map[string]string{
				"/healthz": "ok", "/metrics": `silt_rows_total{resource="good",table="good"} 2` + "\n" + `silt_rows_total{resource="rare",table="rare"} 1`,
			} {
				answer, err := http.Get("http://" + address + path)
				if err != nil {
					t.Fatal(err)
				}
				body, _ := io.ReadAll(answer.Body)
				if _ = answer.Body.Close(); answer.StatusCode != http.StatusOK || !strings.Contains(string(body), want) {
					t.Errorf("%s gave %s:\n%s", path, answer.Status, body)
				}
			}
		})
	}
}

func TestAPlainRunNamesTheIntervalsThatItCannotKeep(t *testing.T) {
	f := newFolder(t)
	f.write("config.toml", "[resources.t]\npath = 'in/*'\nevery = '5m'")
	f.silt("run", 0, "resources.t.every")
	f.write("config.toml", "[resources.t]\npath = 'in/*'\nevery = '0s'")
	f.silt("run --follow", 2, "every")
}

func TestCheckReachesEverySource(t *testing.T) {
	f := newFolder(t)
	f.write("in/t.csv", "id\n1\n")
	sources := map[string]string{
		"database": "source = 'sql_database'\nurl = 'sqlite:///missing.db'", "schema": "source = 'sql_database'\nurl = 'sqlite:///missing.db'\nsource_table = 'main.*'",
		"lake": "source = 'delta'\nurl = 'missing'\nsource_table = 'a.b'", "ice": "source = 'iceberg'\nurl = 'missing'\nsource_table = 'a.b'",
	}
	for name, settings := range sources {
		f.write("config.toml", "[resources.files]\npath = 'in/*'\n[resources.none]\npath = 'out/*'\n[resources."+name+"]\n"+settings)
		var out strings.Builder
		code := run(t.Context(), []string{"check"}, &out, &out)
		if code == 0 || !regexp.MustCompile(`failed +`+name).MatchString(out.String()) || !regexp.MustCompile(`(?s)ok +files.*warning +none`).MatchString(out.String()) {
			t.Errorf("check exited with %d:\n%s", code, &out)
		}
	}
	f.silt("status files", 0, "never run")
}

func TestMessagesNameTheCause(t *testing.T) {
	f := newFolder(t)
	f.write("t.jsonl", `{"id":1,"sku":"a"}`)
	t.Setenv("DESTINATION__DELTA__DELTALAKE_CONFIGURATION", `{"delta.enableChangeDataFeed":"true"}`)
	f.silt("load t.jsonl", 0)
	f.silt("cat t --changes-from 0 --columns sku --format csv", 0, "sku,_change_type,_commit_version,_commit_timestamp\na,insert,0,")
	f.silt("cat t --changes-from 0 --where id=1", 2, "leave out --where")
	f.silt("cat t --version 0 --timestamp 2024-01-01", 2, "only one")
	f.silt("restore t", 2, "--version or --timestamp")
	f.write("more.jsonl", `{"id":2}`+"\n"+`{"id":"x"}`+"\n"+`{"id":3,"extra":1}`)
	f.silt("load more.jsonl -t t --schema-contract discard_row", 0, `2 rows discarded by the schema contract; the first: more.jsonl: line 2, column 7: the value of "id" has`)
	f.write("config.toml", "[resources.sku]\npath = 't.jsonl'")
	if out := f.silt("run email", 2, "sku"); strings.Contains(out, "did you mean") {
		t.Errorf("got %s", out)
	}
	f.write("config.toml", "password hunter2 = 1")
	f.silt("run", 2, "line 1: expected '.' or '=', but got … instead")
}

func TestAStopInTheMiddleOfARoundIsNoFailure(t *testing.T) {
	f := newFolder(t)
	asked := new(output)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(asked, "asked")
		<-r.Context().Done()
	}))
	defer server.Close()
	f.write("good/1.jsonl", `{"id":1}`)
	f.write("config.toml", "[resources.good]\npath = 'good/*'\n[resources.slow]\nsource = 'rest_api'\nurl = '"+server.URL+"'")
	out, stop := f.start("run --every 1h")
	f.await(asked, "asked")
	if stop(); strings.Contains(out.String(), "failed") || !strings.Contains(out.String(), "slow: stopped") {
		t.Errorf("got %s", out)
	}
	f.silt("status slow", 0, "never run")
}

func TestStraySettingsAtTheTopAreNamed(t *testing.T) {
	f := newFolder(t)
	f.write("t.jsonl", `{"id":1}`)
	f.write("config.toml", "dataset_nme = 'z'\nmaintain_every = '1h'\n[destinaton.delta]\nx = 1\n[destination.detla]\nx = 1\n[resource.q]\npath = 'q'\n[runtime]\nlog_level = 'INFO'")
	f.silt("load t.jsonl", 0, "did you mean dataset_name?", "under [destination.delta]", "did you mean destination?", "did you mean delta?", "did you mean resources?", "use --log-level")
	f.write("config.toml", "[other.resources.q]\npath = 'q'\n[destination.duckdb]\nx = 1\n[runtime]\ndlthub_telemetry = false\n[silt]\ndataset_name = 'z'")
	if out := f.silt("load t.jsonl", 0); strings.Contains(out, "ignored") {
		t.Errorf("got %s", out)
	}
}

func TestTheLastSuccessIsThereInTheWorstCases(t *testing.T) {
	f := newFolder(t)
	f.write("bad/1.jsonl", `{"id":`)
	for i, settings := range []string{twoResources, "[[["} {
		f.write("config.toml", settings)
		f.silt("run --metrics-file m.prom", 3-i)
		if metrics, _ := os.ReadFile("m.prom"); !strings.Contains(string(metrics), `success_timestamp_seconds{resource="bad",table="bad"} 0`) {
			t.Errorf("run %d left:\n%s", i, metrics)
		}
	}
	f.write("config.toml", twoResources)
	f.write("lake/silt_dataset/_silt/status/silt/good.json", "{")
	if out := f.silt("status good --max-age 1h", 1, "unknown", "damaged"); strings.Contains(out, "never") {
		t.Errorf("got %s", out)
	}
}

func TestMaintenanceFollowsTheSettingsOfEachRound(t *testing.T) {
	f := newFolder(t)
	f.write("config.toml", twoResources)
	f.write("good/1.jsonl", `{"id":1}`)
	out, stop := f.start("run --every 20ms --log-level info")
	defer stop()
	f.await(out, `msg=loaded resource=good`)
	f.write("config.toml", "[destination.delta]\nmaintain_every = '10ms'\n"+twoResources)
	f.await(out, `msg=maintained`)
}

func TestARefreshThatIsStoppedSaysSo(t *testing.T) {
	for _, flags := range []string{"--follow", "--every 1h"} {
		f, asked := newFolder(t), new(output)
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(asked, "asked")
			<-r.Context().Done()
		}))
		t.Cleanup(server.Close)
		f.write("config.toml", "[resources.slow]\nsource = 'rest_api'\nurl = '"+server.URL+"'")
		out, stop := f.start("run --refresh " + flags)
		f.await(asked, "asked")
		if stop(); !strings.Contains(out.String(), "stopped before its refresh") {
			t.Errorf("%s gave %s", flags, out)
		}
	}
}

func TestATokenInThePlaceOfAuthIsNotShown(t *testing.T) {
	f := newFolder(t)
	f.write("config.toml", "[resources.t]\nsource = 'rest_api'\nconnection = 'c'\n[connections.c]\nurl = 'http://127.0.0.1:1'\nauth = 'hunter2'")
	if out := f.silt("run", 2, "auth = { token"); strings.Contains(out, "hunter2") {
		t.Errorf("got %s", out)
	}
}
