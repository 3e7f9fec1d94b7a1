package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// fragmented has two files in each of t, its child, its grandchild, its rejects, t__lookalike and u.
func fragmented(t *testing.T) folder {
	f := newFolder(t)
	for i := range 2 {
		f.write("t.jsonl", fmt.Sprintf(`{"id":%d,"l":[{"m":[1]}]}`+"\n"+`{"id":"bad%d"}`, i, i))
		f.silt("load t.jsonl --type-hints id=bigint --on-bad-row reject", 0)
		f.write("u.jsonl", `{"id":1}`)
		f.silt("load u.jsonl", 0)
		f.silt("load u.jsonl --table-url lake/silt_dataset/t__lookalike", 0)
	}
	return f
}

func (f folder) dataFiles(table string) []string {
	names, _ := filepath.Glob("lake/silt_dataset/" + table + "/*.parquet")
	return names
}

func (f folder) wantFiles(want string) {
	f.Helper()
	var got []string
	for _, table := range []string{"t", "t__l", "t__l__m", "t_rejects", "t__lookalike", "u"} {
		got = append(got, fmt.Sprint(len(f.dataFiles(table))))
	}
	if strings.Join(got, " ") != want {
		f.Fatalf("the tables have %v files, want %s", got, want)
	}
}

func TestMaintain(t *testing.T) {
	f := fragmented(t)
	f.silt("maintain --dry-run", 0, "t__l__m: would rewrite 2 files", "u: would delete 0 files")
	f.wantFiles("2 2 2 2 2 2")
	f.silt("maintain absent t t__l --retain 0h --force", 1, "absent: failed", "t_rejects: deleted 2 files")
	f.wantFiles("1 1 1 1 2 2")
	var results []struct {
		Table   string
		Compact struct {
			Removed int `json:"files_removed"`
		}
	}
	if err := json.Unmarshal([]byte(f.silt("maintain --json", 0)), &results); err != nil ||
		fmt.Sprint(results) != "[{t {0}} {t__l {0}} {t__l__m {0}} {t__lookalike {2}} {t_rejects {0}} {u {2}}]" {
		t.Fatalf("got %v, %v", results, err)
	}
	f.wantFiles("1 1 1 1 3 3")
	f.silt("maintain --retain 0h", 2, "--force")
	f.silt("maintain -d other", 0, "no tables")
}

func TestMaintainGoesOnPastAFailure(t *testing.T) {
	for _, command := range []string{"maintain", "maintain t u t__lookalike"} {
		f := fragmented(t)
		if err := os.Remove(f.dataFiles("t")[0]); err != nil {
			t.Fatal(err)
		}
		f.write("lake/silt_dataset/t__l__m/_delta_log/00000000000000000002.json", "{")
		f.silt(command+" --retain 0h --force", 3, "t: failed", "t__l__m: failed")
		f.wantFiles("1 1 2 1 1 1")
	}
}

func TestChildren(t *testing.T) {
	f := fragmented(t)
	f.silt("compact t__l --children --dry-run --json", 0, `{"table":"t__l__m","result":{`)
	f.silt("compact t --children --z-order id", 0, "z-ordered by id", "t__l: rewrote 2 files")
	f.wantFiles("3 3 3 3 2 2")
	f.silt("vacuum lake/silt_dataset/t --children --retain 0h --force", 0)
	f.wantFiles("1 1 1 1 2 2")
	f.silt("verify t --children", 0, "t__l__m: ok", "t_rejects: ok")
	if err := os.Remove(f.dataFiles("t__l")[0]); err != nil {
		t.Fatal(err)
	}
	f.silt("verify t", 0)
	f.silt("verify t --children --quiet", 1, "t__l/part-", "missing", "t__l__m: ok")
}
