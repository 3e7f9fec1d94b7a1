package cast

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	library "github.com/apache/arrow-go/v18/parquet/variant"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/batch/variant"
)

func variantOf(text string) (arrow.Array, error) {
	return Array(columns.Text(text, 1), deltaschema.Variant)
}

func variantParts(a arrow.Array) (metadata, value []byte) {
	s := a.(*array.Struct)
	return s.Field(0).(*array.Binary).Value(0), s.Field(1).(*array.Binary).Value(0)
}

func variantTexts(a arrow.Array) string {
	var texts []string
	for i := range a.Len() {
		texts = append(texts, string(ValueAt(a, i).AppendJSON(nil)))
	}
	return strings.Join(texts, " ")
}

func arrayOf(t *testing.T, typ arrow.DataType, text string) arrow.Array {
	t.Helper()
	a, _, err := array.FromJSON(memory.DefaultAllocator, typ, strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestTextBecomesAVariantWithoutLoss(t *testing.T) {
	digits := strings.Repeat("9", 38)
	for text, want := range map[string]string{
		` { "b" : [1, -129, 70000, -9223372036854775808], "a" : "\u00e9" } `: `{"a":"é","b":[1,-129,70000,-9223372036854775808]}`,
		`[2.50,0.000000000001,-0.0,1e2,9223372036854775808,NaN]`:             `[2.50,0.000000000001,-0.0,100.0,9223372036854775808,NaN]`,
		digits: digits, "-0." + digits: "-0." + digits, "1.2345678901234567890123e3": "1234.5678901234567890123",
		"plain": `"plain"`, "007": `"007"`, `"7"`: `"7"`, "null": "null", "": `""`,
		digits + "8": "", "1e999": "", `{"a":1,"\u0061":2}`: "", `{"a":`: "", "\xff": "",
	} {
		a, err := variantOf(text)
		if want == "" && !errors.Is(err, fault.ErrSchema) || want != "" && (err != nil || variantTexts(a) != want || a.IsNull(0)) {
			t.Errorf("%s: got %v, %v; want %s", text, a, err, want)
		}
	}
}

func TestEqualVariantsHaveEqualKeys(t *testing.T) {
	seen := map[string]int{}
	for i, spellings := range [][]string{
		{`{"a":1,"b":{"c":[]}}`, `{"b":{"c":[]},"a":1.00}`, `{"a":1.` + strings.Repeat("0", 30) + `,"b":{"c":[]}}`},
		{`{"a":1,"b":{"d":[]}}`}, {`1`}, {`10`}, {`0.1`}, {`"1"`}, {`[1]`}, {`[[],1]`}, {`[[1]]`}, {`{}`}, {`[]`}, {`null`}, {`true`}, {`false`},
	} {
		for _, text := range spellings {
			a, err := variantOf(text)
			if err != nil {
				t.Fatal(err)
			}
			if seen[string(columns.AppendKey(nil, a, 0))]++; len(seen) != i+1 {
				t.Fatalf("%s has the wrong key", text)
			}
		}
	}
}

func TestTypedValuesKeepTheirTypesInAVariant(t *testing.T) {
	typ := arrow.StructOf(
		arrow.Field{Name: "s", Type: arrow.BinaryTypes.String, Nullable: true},
		arrow.Field{Name: "m", Type: arrow.MapOf(arrow.PrimitiveTypes.Int32, arrow.ListOf(arrow.FixedWidthTypes.Date32)), Nullable: true},
	)
	a, err := Array(arrayOf(t, typ, `[{"s":"1","m":[{"key":5,"value":["2024-05-17"]}]},null,{}]`), deltaschema.Variant)
	if want := `{"m":{"5":["2024-05-17"]},"s":"1"} null {"m":null,"s":null}`; err != nil || variantTexts(a) != want || !a.IsNull(1) {
		t.Fatalf("got %v, %v", a, err)
	}
	if _, value := variantParts(a); bytes.Contains(value, []byte("2024")) {
		t.Error("the date is stored as text")
	}
	text, _ := variantOf(`"7"`)
	if got, err := Array(text, arrow.BinaryTypes.String); err != nil || got.ValueStr(0) != `"7"` {
		t.Errorf("as text it is %v, %v", got, err)
	}
	parts := arrow.StructOf(
		arrow.Field{Name: "value", Type: arrow.BinaryTypes.Binary, Nullable: true},
		arrow.Field{Name: "metadata", Type: arrow.BinaryTypes.Binary, Nullable: true},
	)
	unmarked, err := Array(a, parts)
	if err == nil {
		unmarked, err = Array(unmarked, deltaschema.Variant)
	}
	if err != nil || variantTexts(unmarked) != variantTexts(a) {
		t.Errorf("by way of its parts it is %v, %v", unmarked, err)
	}
}

func TestUnshred(t *testing.T) {
	group := func(typed arrow.DataType, more ...arrow.Field) *arrow.StructType {
		return arrow.StructOf(append(more, arrow.Field{Name: "value", Type: arrow.BinaryTypes.Binary, Nullable: true},
			arrow.Field{Name: "typed_value", Type: typed, Nullable: true})...)
	}
	typ := group(arrow.StructOf(
		arrow.Field{Name: "n", Type: group(arrow.PrimitiveTypes.Int64)},
		arrow.Field{Name: "l", Type: group(arrow.ListOfNonNullable(group(extensions.NewUUIDType())))},
	), arrow.Field{Name: "metadata", Type: arrow.BinaryTypes.Binary})
	stored := func(text, typed string) string {
		a, _ := variantOf(text)
		metadata, value := variantParts(a)
		encode := base64.StdEncoding.EncodeToString
		return fmt.Sprintf(`{"metadata":%q,"value":%q,"typed_value":%s}`, encode(metadata), encode(value), typed)
	}
	const id = `"f79c3e09-677c-4bbd-a479-3f349cb785e7"`
	rows := []string{
		stored(`{"z":{"y":{"x":1}}}`, `{"n":{"typed_value":7},"l":{"typed_value":[{"typed_value":`+id+`},{"value":"AA=="},{}]}}`),
		stored(`"no object"`, "null"), "null", `{"metadata":"AQAA"}`, `{"metadata":"AQAA","typed_value":{"n":{"value":"AA=="},"l":{}}}`,
	}
	extension, err := extensions.NewVariantType(typ)
	if err != nil {
		t.Fatal(err)
	}
	a, err := Array(array.NewExtensionArrayWithStorage(extension, arrayOf(t, typ, "["+strings.Join(rows, ",")+"]")), deltaschema.Variant)
	if want := `{"l":[` + id + `,null,null],"n":7,"z":{"y":{"x":1}}} "no object" null null {"n":null}`; err != nil || variantTexts(a) != want {
		t.Fatalf("got %v, %v", a, err)
	}
	if !a.IsNull(2) || a.IsNull(3) {
		t.Error("a missing value is a variant's null, and only a missing group is SQL's")
	}
	for _, row := range []string{
		stored(`{"n":1}`, `{"n":{"typed_value":7},"l":{}}`), stored(`1`, `{"n":{},"l":{}}`), `{"metadata":"AgAA","value":"AA=="}`,
		`{"metadata":"AQAA","value":"DA=="}`, `{"metadata":"AQAA","typed_value":{"n":{"value":"AA==","typed_value":1},"l":{}}}`,
	} {
		if _, err := Unshred(arrayOf(t, typ, "["+row+"]").(*array.Struct)); !errors.Is(err, fault.ErrData) {
			t.Errorf("%s gave %v", row, err)
		}
	}
}

func FuzzVariantsAgreeWithArrow(f *testing.F) {
	wide := map[string][]int{}
	for i := range 300 {
		wide[fmt.Sprint("key", i)] = make([]int, i+1)
	}
	text, _ := json.Marshal(wide)
	for _, seed := range []string{string(text), `{"b":[1,{"":null}],"a":"` + strings.Repeat("é", 40) + `"}`, `[true,-300,1e3]`} {
		f.Add(seed)
	}
	printedOtherwise := regexp.MustCompile(`\d[.eE]|\d{19}|\[\s*\]`)
	f.Fuzz(func(t *testing.T, text string) {
		var want, own, theirs any
		a, err := variantOf(text)
		if err != nil || !jsonscan.Valid([]byte(text)) || json.Unmarshal([]byte(text), &want) != nil {
			return
		}
		if err := json.Unmarshal([]byte(variantTexts(a)), &own); err != nil || !reflect.DeepEqual(own, want) {
			t.Fatalf("got %s, %v", variantTexts(a), err)
		}
		v, err := library.New(variantParts(a))
		if err != nil {
			t.Fatal(err)
		}
		printed, err := json.Marshal(v)
		if err == nil {
			err = json.Unmarshal(printed, &theirs)
		}
		// Arrow prints decimals in a form of its own, and an empty array as null.
		if err != nil || !printedOtherwise.MatchString(text) && !reflect.DeepEqual(theirs, want) {
			t.Fatalf("Arrow reads %s, %v", printed, err)
		}
	})
}

func FuzzDamagedVariants(f *testing.F) {
	for _, text := range []string{`{"a":[1,2.5,"x",{"b":1e3}],"c":null}`, `"` + strings.Repeat("x", 70) + `"`} {
		a, _ := variantOf(text)
		metadata, value := variantParts(a)
		f.Add(metadata, value)
	}
	f.Fuzz(func(t *testing.T, metadata, value []byte) {
		v, err := variant.Parse(metadata, value)
		if err != nil {
			return
		}
		AppendVariant(nil, v, Value.AppendJSON)
		var w variant.Writer
		if w.Reset(); !w.Copy(v) {
			return
		}
		if copied, err := variant.Parse(w.Encoded()); err != nil || !bytes.Equal(copied.AppendCanonical(nil), v.AppendCanonical(nil)) {
			t.Fatalf("the copy differs: %v", err)
		}
	})
}

func BenchmarkVariants(b *testing.B) {
	const item = `{"sku":"s12","q":2,"price":9.99}`
	text := columns.Text(`{"name":"customer 17","address":{"city":"c17","zip":9017},"items":[`+item+","+item+","+item+`]}`, 1000)
	a, _ := Array(text, deltaschema.Variant)
	b.Run("encode", func(b *testing.B) {
		for b.Loop() {
			_, _ = Array(text, deltaschema.Variant)
		}
	})
	b.Run("key", func(b *testing.B) {
		var key []byte
		for b.Loop() {
			for i := range a.Len() {
				key = columns.AppendKey(key[:0], a, i)
			}
		}
	})
}
