package main

import (
	"strings"
	"testing"
)

func (f folder) merge(rows, flags string, code int, words ...string) {
	f.Helper()
	f.write("c.jsonl", rows)
	f.silt("load c.jsonl -w merge -k id "+flags, code, words...)
}

func (f folder) wantCSV(table, columns, want string) {
	f.Helper()
	if got := strings.Join(strings.Fields(f.silt("cat "+table+" --format csv --columns "+columns, 0))[1:], " "); got != want {
		f.Errorf("%s: got %s, want %s", table, got, want)
	}
}

func TestAnUpdatedKeyStaysOneRowsOwn(t *testing.T) {
	f := newFolder(t)
	f.merge(`{"id":1} {"id":2}`, "", 0)
	f.silt("update c --set id=2 --where id=1", 3, "another has too")
	f.silt("update c --set id=7 --all", 3, "another has too")
	f.silt("update c --set id=id+1 --all", 0)
	f.merge(`{"id":1,"items":[5]}`, "", 0)
	f.silt("delete c --where id=2", 0)
	f.wantCSV("c__items", "value", "5")
}

func TestAnUpdateMakesNoNullOfTextUnasked(t *testing.T) {
	f := newFolder(t)
	f.merge(`{"id":1,"n":"n/a"}`, "", 0)
	f.silt("update c --set n=n*2 --all", 3, "try_cast")
	f.wantCSV("c", "n", "n/a")
}

func TestRenamesKeepLoadsRight(t *testing.T) {
	f := newFolder(t)
	f.merge(`{"id":1,"e":"x","pw":"x","a":1,"b":2,"at":"2026-01-31T00:00:00Z"} {"id":2,"a":"odd","b":"odd"}`, "--partition day(at)", 0)
	f.silt("alter c --rename-column id=old --add-column id=bigint", 2, "merged by id")
	f.silt("alter c --rename-column e=email --rename-column pw=word --rename-column at=ts --partition day(ts)", 0)
	f.merge(`{"id":3,"e":"123","word":"secret"}`, "--add-columns email=md5(email) --exclude-columns pw --partition day(at)", 0)
	if all := f.silt("cat c --format csv --columns email,word", 0); !strings.Contains(all, "202cb962ac59075b964b07152d234b70") || strings.Contains(all, "secret") {
		t.Errorf("got %s", all)
	}
	f.silt("alter c --rename-column a=b --rename-column b=a", 0, "rename_columns", "becomes b__v_text")
	f.silt("alter c --drop-column a", 0, "a__v_text")
	if columns := f.silt("show c", 0); strings.Contains(columns, "a__v_text") || !strings.Contains(columns, "b__v_text") {
		t.Errorf("got %s", columns)
	}
	f.silt("alter c --set-property delta.targetFileSize=abc", 2, "size")
}
