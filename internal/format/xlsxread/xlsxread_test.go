package xlsxread

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/silt/silt/internal/base/fault"
)

func TestNumbersByTheirFormat(t *testing.T) {
	for _, c := range [][3]string{
		{"General", "0.30000000000000004", "0.30000000000000004"}, {"0.00E+00", "1E+3", "1000"}, {"0", "-0", "0"},
		{`[Red]#,##0 "days"`, "45000", "45000"}, {`0\d`, "5", "5"}, {"[$-F800]dddd, mmmm dd", "45351", "2024-02-29"},
		{"mmm", "59", "1900-02-28"}, {"d/m/y", "60", "60"}, {"d/m/y", "61", "1900-03-01"}, {"d/m/y", "-1", "1899-12-29"},
		{"d/m/y", "45351.5", "2024-02-29T12:00:00"}, {"d/m/y h:mm", "45351.999999999", "2024-03-01T00:00:00"},
		{"d/m/y", "1e9", "1000000000"}, {"h:mm AM/PM", "0.75", "18:00:00"}, {"[h]:mm", "1.5", "36:00:00"},
		{"mm:ss.00", "0.0000173611", "00:00:01.500"},
	} {
		if got, _, ok := new(Book).appendNumber(nil, []byte(c[1]), formatOf(c[0])); !ok || string(got) != c[2] {
			t.Errorf("%q: %s", c, got)
		}
	}
	if got, _, _ := (&Book{from1904: true}).appendNumber(nil, []byte("0"), dateAlone); string(got) != "1904-01-01" {
		t.Errorf("%s", got)
	}
}

func TestEscapes(t *testing.T) {
	if got := decodeText([]byte("a_x000D__x005F_x0041__xD83D__xDE00__xD83D__x")); string(got) != "a\r_x0041_😀_xD83D__x" {
		t.Errorf("%q", got)
	}
}

func TestSharedStringsBeyondMemory(t *testing.T) {
	const count = 5000
	text := func(i int) string { return strings.Repeat(fmt.Sprint(i), i%70) }
	var xml strings.Builder
	for i := range count {
		fmt.Fprintf(&xml, "<x:si><x:r><x:rPr/><x:t>%s</x:t></x:r><x:rPh><x:t>guide</x:t></x:rPh></x:si>", text(i))
	}
	b := &Book{ctx: context.Background(), strings: newSharedStrings(16 << 10), open: func(string) (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader("<x:sst>" + xml.String() + "</x:sst>")), nil
	}}
	defer b.Close()
	if err := b.walk("strings", b.strings.read); err != nil || len(b.strings.text.held) > 3 {
		t.Fatal(err, len(b.strings.text.held))
	}
	for step := range count {
		i := step * 7 % count
		if got, err := b.strings.appendString(nil, int64(i)); err != nil || string(got) != text(i) {
			t.Fatalf("string %d: %q, %v", i, got, err)
		}
	}
}

// FuzzBook has one text stand for the workbook, its styles, its strings and its sheet.
func FuzzBook(f *testing.F) {
	f.Add(`<x><workbookPr date1904="1"/><sheets><sheet name="a" r:id="1"/></sheets><si><r><t>a&amp;_x000A_</t></r></si>` +
		`<numFmts><numFmt numFmtId="9" formatCode="[h]:mm"/></numFmts><cellXfs><xf numFmtId="9"/><xf numFmtId="22"/></cellXfs>` +
		`<sheetData><row r="2"><c r="B2" s="1"><f/><v>1.5</v></c><c t="s"><v><![CDATA[0]]></v></c><!-- --></row></sheetData></x>`)
	f.Fuzz(func(t *testing.T, xml string) {
		b, err := Open(t.Context(), func(part string) (io.ReadCloser, error) {
			if strings.HasSuffix(part, ".rels") {
				return io.NopCloser(strings.NewReader(`<R><R Type="officeDocument" Target="w"/><R Type="styles" Target="w"/>` +
					`<R Type="sharedStrings" Target="w"/><R Id="1" Type="worksheet" Target="w"/></R>`)), nil
			}
			return io.NopCloser(strings.NewReader(xml)), nil
		}, 1<<20)
		if err == nil {
			defer b.Close()
			var rows *Rows
			for rows, err = b.Rows(b.Sheets[0], 1<<20); err == nil; {
				_, err = rows.Next()
			}
		}
		if err != io.EOF && !errors.Is(err, fault.ErrData) {
			t.Fatal(err)
		}
	})
}
