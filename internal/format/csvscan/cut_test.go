package csvscan

import (
	"slices"
	"testing"
)

// ends lists where the parser ends each record of b, good or bad.
func ends(s *Shape, b []byte) (list []int) {
	for i := 0; i < len(b); list = append(list, i) {
		var bad *Error
		if _, i, bad = s.Record(nil, b, i); bad != nil {
			damage, _ := s.Spoils(b, bad, i, true)
			i = damage.End
		}
	}
	return list
}

// FuzzCutPast holds that a cut changes nothing about the records before it.
func FuzzCutPast(f *testing.F) {
	for _, seed := range []string{"1,\"a\n2,b\n3,\"c\"\n4,d\n", "1,\"a\nb \"c\" d\"\r\n2,\"\"\n", "#\"\n1,\"\\\"\n\"\n2,\\\nx\n"} {
		for dialect := range uint8(4) {
			f.Add([]byte(seed), dialect)
		}
	}
	f.Fuzz(func(t *testing.T, text []byte, dialect uint8) {
		o := Options{Escape: `\`[:dialect&1], Comment: "#"[:dialect>>1&1]}
		s := &Shape{Dialect: o.dialect(','), Required: 2, Width: 2}
		all := ends(s, text)
		for size := range min(len(text), 200) {
			end, _ := s.CutPast(text[:size], len(text)+1)
			if got := ends(s, text[:end]); len(got) > len(all) || !slices.Equal(got, all[:len(got)]) {
				t.Fatalf("cut at %d of %d: records end at %v, want %v", end, size, got, all)
			}
		}
	})
}
