package normalize

import (
	"fmt"
	"strings"
	"testing"

	"github.com/silt/silt/internal/batch/columns"
)

// Whatever one line holds, the rows around it load, and it is not lost without a trace.
func FuzzABadLineSpoilsNoOther(f *testing.F) {
	for _, seed := range []string{`{"a":[{"b":1},`, `{"a":"x`, `[x] {"a":1}`, `{"a":1}}`, "\xff", `{"a":`, `{"a":[1],"A":[2]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		if strings.ContainsAny(line, "\n\r") || strings.Contains(strings.ToLower(line), "n") {
			return
		}
		var good []string
		var others int64
		n := New(t.Context(), Options{Table: "t", MaxNesting: -1, Reject: true}, func(c Chunk) error {
			others += int64(len(c.Rejects))
			for row := 0; c.Root != nil && row < int(c.Root.NumRows()); row++ {
				if values := columns.Named(c.Root, "n"); values != nil && values.IsValid(row) {
					good = append(good, values.ValueStr(row))
				} else {
					others++
				}
			}
			return nil
		})
		defer n.Abort()
		err := n.ReadJSON(t.Context(), "a", strings.NewReader("{\"n\":1}\n"+line+"\n{\"n\":2}\n{\"n\":3}\n"))
		if err == nil {
			_, err = n.Close()
		}
		// An array of rows that is broken rejects its file.
		if err != nil && strings.Contains(line, "[") && IsBadInput(err) {
			return
		}
		if err != nil || fmt.Sprint(good) != "[1 2 3]" || others == 0 && strings.Trim(line, " \t[]") != "" {
			t.Fatalf("%q: got %v, %d others, %v", line, good, others, err)
		}
	})
}
