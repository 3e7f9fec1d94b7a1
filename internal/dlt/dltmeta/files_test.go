package dltmeta

import (
	"crypto/sha3"
	"encoding/base64"
	"slices"
	"testing"
	"time"
)

func TestWhichFilesDltHasLoaded(t *testing.T) {
	const last = "2024-01-02T00:00:00.000001+00:00"
	at := time.Date(2024, 1, 2, 0, 0, 0, 1400, time.UTC)
	files := []File{{"/in/a", at.Add(-time.Hour)}, {"/in/b c+é", at}, {"/in/d", at}, {"/in/e", at.Add(time.Millisecond)}}
	hash := func(size int) []string {
		return []string{base64.RawStdEncoding.EncodeToString(sha3.SumSHAKE128([]byte(`"file:///in/b%20c%2B%C3%A9"`), size))}
	}
	for name, c := range map[string]struct {
		FileCursor
		want []bool
	}{
		"a late tie":       {FileCursor{Field: modifiedField, Last: last, hashes: hash(9)}, []bool{true, true, false, false}},
		"an older dlt":     {FileCursor{Field: modifiedField, Last: last, hashes: hash(15)}, []bool{true, true, false, false}},
		"an initial value": {FileCursor{Field: modifiedField, Last: last, initial: "2024-01-02T00:00:00Z", hashes: hash(9)}, []bool{false, true, false, false}},
		"moved files":      {FileCursor{Field: modifiedField, Last: last, hashes: []string{"x", "y"}}, []bool{true, true, true, false}},
		"too many ties":    {FileCursor{Field: modifiedField, Last: last, hashes: []string{"x"}}, nil},
		"by name":          {FileCursor{Field: "file_name", Last: "d"}, []bool{true, true, true, false}},
		"by URL":           {FileCursor{Field: "file_url", Last: "file:///in/a"}, []bool{true, false, false, false}},
	} {
		if got, err := c.Loaded(files); !slices.Equal(got, c.want) || (err != nil) != (c.want == nil) {
			t.Errorf("%s: got %v and %v, want %v", name, got, err, c.want)
		}
	}
}
