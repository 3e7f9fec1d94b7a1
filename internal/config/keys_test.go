package config

import "testing"

func TestSuggestNamesOnlyWhatIsNear(t *testing.T) {
	many := []string{"url", "path", "primary_key", "merge_key", "write_disposition", "incremental_key", "table_name", "columns", "strategy"}
	for _, c := range []struct {
		word  string
		known []string
		want  string
	}{
		{"Primary_Kye", many, "; did you mean primary_key?"},
		{"disposition", many, "; did you mean write_disposition?"},
		{"incremantal", many, "; did you mean incremental_key?"},
		{"schedule", many, ""},
		{"schedule", many[:2], " (there are: url, path)"},
		{"schedule", nil, ""},
	} {
		if got := Suggest(c.word, c.known); got != c.want {
			t.Errorf("Suggest(%q, %v) = %q, want %q", c.word, c.known, got, c.want)
		}
	}
}
