package taskfile

import (
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
)

func TestNameTasks(t *testing.T) {
	numbers := []int{2, 3, 4}
	for n := 10; n <= 500; n++ {
		numbers = append(numbers, n)
	}
	if got, want := nameTasks(append(numbers, 502)), "tasks 2, 3, 4, 10 to 500, 502"; got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func FuzzResults(f *testing.F) {
	result := func(task, typ string) string {
		return `{"format":1,"task":` + task + `,"plan":{"id":"p","tasks":2,"load_id":"1","key":"k","table":"t","disposition":"append"},` +
			`"staged":{"ties":"","tables":[{"name":"t","final":true,"rows":1,` +
			`"schema":"{\"type\":\"struct\",\"fields\":[{\"name\":\"a\",\"type\":\"` + typ + `\"}]}",` +
			`"files":[{"path":"part-0000` + task + `-00000000-0000-0000-0000-000000000000.snappy.parquet"}]}]}}` + "\n"
	}
	f.Add(result("1", "long") + result("2", "long"))
	f.Add(result("2", "string") + result("1", "long"))
	f.Fuzz(func(t *testing.T, text string) {
		all, err := Collect(t.Context(), strings.Lines(text))
		if err != nil || all.Complete() != nil {
			return
		}
		again, _, err := all.Disputes(func(string) (*arrow.Schema, error) { return nil, nil })
		for _, task := range again {
			line, err := Line(task)
			if _, parseErr := ParseTask(line); err != nil || parseErr != nil {
				t.Fatalf("%s does not parse: %v, %v", line, err, parseErr)
			}
		}
		if err != nil || again != nil {
			return
		}
		shares, _ := all.Unite(t.Context())
		for _, share := range shares {
			for _, file := range share.Files {
				if strings.HasPrefix(file.Path, "/") || slices.Contains(strings.Split(file.Path, "/"), "..") {
					t.Fatalf("%s leaves the table", file.Path)
				}
			}
		}
	})
}
