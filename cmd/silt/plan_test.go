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
