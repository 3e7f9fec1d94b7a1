package jsonscan

import "testing"

func FuzzLooseSkipAgreesWithSkip(f *testing.F) {
	for _, seed := range []string{`{"a":[1,{"b":"}\""}],"c":{}} x`, "[ ]", `{"a":tru}`, `{"a":"\`, "{\"a\":1\n{\"a\":2}", `[1,]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		loose, ok := LooseSkip(b, 0)
		if loose > len(b) {
			t.Fatalf("%q ends at %d", b, loose)
		}
		if end, err := Skip(b, 0, 0); err == nil && (b[0] == '{' || b[0] == '[') && (!ok || loose != end) {
			t.Fatalf("%q ends at %d, not at %d", b, end, loose)
		}
	})
}
