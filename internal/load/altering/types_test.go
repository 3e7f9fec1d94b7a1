package altering

import (
	"errors"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/deltaschema"
)

func FuzzParseType(f *testing.F) {
	for _, text := range []string{"long", "decimal(9,2)", "array<map<string,struct<a:decimal(3,1),b:array<date>>>>"} {
		if t, err := ParseType(text); err != nil || deltaschema.TypeName(t) != text {
			f.Fatalf("%s: got %v, %v", text, t, err)
		}
		f.Add(text)
	}
	for _, text := range []string{"", "array<>", "map<long>", "struct<long>", "array<long", "set<long>"} {
		if _, err := ParseType(text); !errors.Is(err, fault.ErrConfig) {
			f.Fatalf("%s: got %v", text, err)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		if typ, err := ParseType(text); err == nil {
			if _, err := deltaschema.Format(arrow.NewSchema([]arrow.Field{{Name: "a", Type: typ}}, nil)); err != nil {
				t.Fatal(err)
			}
		}
	})
}
