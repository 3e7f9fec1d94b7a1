package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// piped is silt with text on standard input.
func (f folder) piped(text, command string, code int, words ...string) string {
	f.Helper()
	f.write("stdin", text)
	in, err := os.Open("stdin")
	if err != nil {
		f.Fatal(err)
	}
	own := os.Stdin
	defer func() {
		os.Stdin = own
		_ = in.Close()
	}()
	os.Stdin = in
	return f.silt(command, code, words...)
}

func TestPlanStageCommit(t *testing.T) {
	f := newFolder(t)
	f.write("config.toml", "[resources.t]\npath = \"in\"\n")
	f.write("in/a.json", "["+strings.Repeat(`{"a": 1},`, 10_000)+"{}]")
	f.write("in/b.jsonl", `{"late": 1}`)
	f.write("in/c.jsonl", `{"late": "x"}`)
	f.silt("plan t", exitUsage, "tasks")
	f.silt("plan t --tasks 0", exitUsage, "tasks")
	tasks := f.silt("plan t --tasks 3", exitDone)
	f.piped("", "stage", exitBadData, "no task")
	f.piped(tasks, "stage -d other", exitUsage, "same settings")

	f.piped(tasks, "stage", exitDone)
	staged, _ := filepath.Glob("lake/*/t/*.parquet")
	for _, name := range staged {
		if err := os.Chtimes(name, time.Time{}, time.Now().Add(-200*time.Hour)); err != nil {
			t.Fatal(err)
		}
	}
	f.silt("vacuum t", exitDone, "deleted 3 files")
	f.silt("vacuum t", exitFailed)

	results := f.piped(tasks, "stage", exitDone)
	f.piped(results[strings.Index(results, "\n"):], "commit", exitBadData, "no result for task 1")
	again, _, _ := strings.Cut(f.piped(results, "commit", exitBadData, "t.late is long", "stage task 3 again"), "\n")
	results += f.piped(again, "stage", exitDone)
	f.piped(results, "commit", exitDone, "10,003 rows inserted", "late__v_text")
	f.piped(results, "commit --json", exitDone, `"repeated":true`)
	f.silt("run", exitDone, "nothing to change")
}

func TestRoundsOfAMergeAndACompaction(t *testing.T) {
	f := newFolder(t)
	f.write("config.toml", "[resources.t]\npath = \"in\"\nwrite_disposition = \"merge\"\nprimary_key = \"id\"\n")
	f.write("in/a.jsonl", `{"id": 1} {"id": 2}`)
	f.silt("run", exitDone)
	f.write("in/b.jsonl", `{"id": 2, "v": 1} {"id": 3}`)
	results := f.piped(f.piped("", "plan t --tasks 2 --hold", exitDone), "stage", exitDone)
	f.piped(results, "commit --tasks 0", exitUsage, "tasks")
	for _, doing := range []string{"read the keys", "match the keys", "write the rows"} {
		for task := range strings.Lines(f.piped(results, "commit --tasks 2", exitBadData, doing)) {
			if strings.HasPrefix(task, "{") {
				results += f.piped(task, "stage", exitDone)
			}
		}
	}
	f.piped(results, "commit --tasks 2", exitDone, "1 row inserted, 1 updated")

	f.silt("plan t --tasks 2 --z-order id", exitUsage, "need --compact")
	f.silt("plan --compact t --tasks 2 --refresh", exitUsage, "loads nothing")
	f.silt("plan --compact t --tasks 2 --target-size 0", exitUsage, "--target-size")
	f.silt("plan --compact t --tasks 2 --z-order nothing", exitUsage, "no column")
	f.silt("plan --compact missing --tasks 2", exitFailed)
	tables, _ := filepath.Glob("lake/*/t")
	if err := os.CopyFS("elsewhere", os.DirFS(tables[0])); err != nil {
		t.Fatal(err)
	}
	for _, table := range []string{"t", "./elsewhere"} {
		results = f.piped(f.silt("plan --tasks 2 --compact "+table, exitDone), "stage", exitDone)
		f.piped(results, "commit", exitDone, "rewrote 3 files as 1 file")
		f.piped(results, "commit", exitDone, "nothing to change")
	}
}
