package fileformat

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/normalize"
)

// book has the sheets S1, S2 and so on, each given as what its worksheet element holds.
func book(sheets ...string) []byte {
	var tabs, links string
	parts := []string{"[Content_Types].xml", "", "_rels/.rels", `<R><R Type="x/officeDocument" Target="xl/workbook.xml"/></R>`}
	for i, sheet := range sheets {
		tabs += fmt.Sprintf(`<sheet name="S%d" r:id="%[1]d"/>`, i+1)
		links += fmt.Sprintf(`<R Id="%d" Type="x/worksheet" Target="%[1]d.xml"/>`, i+1)
		parts = append(parts, fmt.Sprintf("xl/%d.xml", i+1), "<worksheet>"+sheet+"</worksheet>")
	}
	return zipped(append(parts, "xl/workbook.xml", "<workbook><sheets>"+tabs+"</sheets></workbook>", "xl/_rels/workbook.xml.rels", "<R>"+links+"</R>")...)
}

// grid makes a sheet of rows between slashes and cells between commas. Text starts with ', and an error with #.
func grid(rows string) string {
	xml := "<sheetData>"
	for row := range strings.SplitSeq(rows, "/") {
		xml += "<row>"
		for cell := range strings.SplitSeq(row, ",") {
			if text, ok := strings.CutPrefix(cell, "'"); ok {
				xml += `<c t="inlineStr"><is><t>` + text + `</t></is></c>`
			} else if strings.HasPrefix(cell, "#") {
				xml += `<c t="e"><v>` + cell + `</v></c>`
			} else {
				xml += "<c><v>" + cell + "</v></c>"
			}
		}
		xml += "</row>"
	}
	return xml + "</sheetData>"
}

// describe returns the columns and the warnings, or the error.
func describe(ctx context.Context, content []byte, o Options) (text string, err error) {
	n := normalize.New(ctx, normalize.Options{Table: "t"}, func(c normalize.Chunk) error {
		for i, column := range c.Root.Columns() {
			if name := c.Root.ColumnName(i); !strings.HasPrefix(name, "_dlt") {
				text += name + column.String()
			}
		}
		return nil
	})
	defer n.Abort()
	if err = Read(ctx, n, file("f", content), o); err != nil {
		return "", err
	}
	report, err := n.Close()
	return text + ";" + strings.Join(report.Warnings, ";"), err
}

func TestSheets(t *testing.T) {
	csv := func(o normalize.CSVOptions) Options { return Options{CSV: o} }
	for _, c := range []struct {
		content      []byte
		options      Options
		values, note string
	}{
		{book(grid(`'a,'b,'c/'1,1,'x"y/'2,'z,'`)), Options{}, `a["1" "2"]b["1" "z"]c["x\"y" ""]`, ""},
		{book(grid("'a,'b/0.10000000000000001,12345678901234567/2,1.2E+17")), Options{}, "a[0.1 2]b[12345678901234567 120000000000000000]", ""},
		{book(grid(",'Title//,'a,'b/,1,2//,3,4")), Options{}, "a[1 3]b[2 4]", "skipped 1 row"},
		{book(grid("'a,,'a/1,2,3,,5")), csv(normalize.CSVOptions{Header: 1}), "a[1]column_2[2]a_2[3]column_5[5]", "repeats"},
		{book(grid("'x,'y//'a,'b/1,2")), csv(normalize.CSVOptions{Header: 3}), "a[1]b[2]", ""},
		{book(grid("1,2/3,4")), csv(normalize.CSVOptions{Header: -1}), "column_1[1 3]column_2[2 4]", ""},
		{book(grid("'a/1/2/'Total//'End")), csv(normalize.CSVOptions{SkipFooter: 3}), "a[1 2]", ""},
		{book(grid("'a/1/'NA/#REF!")), csv(normalize.CSVOptions{Null: []string{"NA", "#REF!"}}), "a[1 (null) (null)]", ""},
		{book(grid("'a/1/2/'Total")), Options{}, `a["1" "2" "Total"]`, `"Total" in A4; if that is no data, set csv_skip_footer`},
		{book(grid(",'a,'b/,'x,1//,'Total,1")), Options{}, `a["x" "Total"]b[1 1]`, "looks like a total"},
		{book(grid("'a/1/#REF!")), Options{}, "a[1 (null)]", "#REF! in A3"},
		{book(grid("'a/1")), csv(normalize.CSVOptions{Decimal: ","}), "a[1]", "only csv_header"},
		{book(grid("'a,'b/1,2/,3") + `<mergeCells><mergeCell ref="A2:A3"/></mergeCells>`), Options{}, "a[1 (null)]b[2 3]", "A2:A3"},
		{book(grid("'a/1"), grid(""), grid("'b/2")), Options{}, "a[1]", `also data in "S3"; set sheet`},
		{book(grid(""), grid("'b/2")), Options{}, "b[2]", `"S2" was loaded`},
		{book(grid("'a/1"), grid("'b/2")), Options{Sheet: "s2"}, "b[2]", ""},
		{book(grid("'a/1"), grid("'b/2")), Options{Sheet: "2"}, "b[2]", ""},
		{[]byte("a\n1\n"), Options{Sheet: "2"}, "a[1]", "sheet was not used"},
	} {
		got, err := describe(t.Context(), c.content, c.options)
		if values, notes, _ := strings.Cut(got, ";"); err != nil || values != c.values || !strings.Contains(notes, c.note) || c.note == "" && notes != "" {
			t.Errorf("want %s and %q: %s, %v", c.values, c.note, got, err)
		}
	}
}

func TestDatesAmongOtherCells(t *testing.T) {
	const day = `<c t="d"><v>1970-01-02</v></c>`
	for other, want := range map[string]string{
		day: "a[1970-01-02 1970-01-02];", `<c t="d"><v>1970-01-01T00:00:01</v></c>`: "a[86400000000 1000000];", "<c><v>5</v></c>": `a["1970-01-02" "5"];`,
	} {
		sheet := strings.Replace(grid("'a"), "</row>", "</row><row>"+day+"</row><row>"+other+"</row>", 1)
		if got, err := describe(t.Context(), book(sheet), Options{}); got != want || err != nil {
			t.Errorf("want %s: %s, %v", want, got, err)
		}
	}
}

func TestWorkbooksThatAreRefused(t *testing.T) {
	for want, content := range map[string][]byte{
		"set csv_header":       book(grid("1,2/3,4")),
		"limit of 16384":       book(`<sheetData><row><c r="ZZZZZZZZZZZZZZZZ1"><v>1</v></c></row></sheetData>`),
		"limit of 1048576":     book(`<sheetData><row r="99999999999"/></sheetData>`),
		"cell is longer":       book(grid("'" + strings.Repeat("x", 9<<20))),
		"no value of its type": book(`<sheetData><row><c t="s"><v>7</v></c></row></sheetData>`),
		"ends early":           book("<sheetData><row>"),
		".xls), or one with":   []byte("\xd0\xcf\x11\xe0\xa1\xb1"),
		".ods":                 zipped("mimetype", "", "content.xml", ""),
		".xlsb":                zipped("[Content_Types].xml", "", "_rels/.rels", `<R><R Type="officeDocument" Target="xl/workbook.bin"/></R>`),
	} {
		if _, err := describe(t.Context(), content, Options{}); !errors.Is(err, fault.ErrData) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %s: %v", want, err)
		}
	}
	if _, err := describe(t.Context(), book("", ""), Options{Sheet: "x"}); err == nil || !strings.Contains(err.Error(), `"S1", "S2"`) {
		t.Error(err)
	}
}

func TestALineIsTheSheetsRow(t *testing.T) {
	n := normalize.New(t.Context(), normalize.Options{Table: "t", PrimaryKey: []string{"b"}}, func(normalize.Chunk) error { return nil })
	defer n.Abort()
	err := Read(t.Context(), n, file("f", book(grid("/'a,'b/'x\ny,1//'z"))), Options{})
	if _, late := n.Close(); err != nil || late == nil || !strings.Contains(late.Error(), "f: line 5") {
		t.Error(err, late)
	}
}

func FuzzSheet(f *testing.F) {
	f.Add(grid(`'Title//'a,'b/1.5,'x"&amp;_x000A_/#N,,3`) + `<mergeCells><mergeCell ref="A2:A3"/></mergeCells>`)
	f.Add(`<sheetData><row r="2"><c r="B2" t="d"><f/><v><![CDATA[2024-01-01]]></v></c><!-- --></row></sheetData>`)
	f.Fuzz(func(t *testing.T, sheet string) {
		if _, err := describe(t.Context(), book(sheet), Options{}); err != nil && !errors.Is(err, fault.ErrData) && !errors.Is(err, fault.ErrSchema) {
			t.Fatal(err)
		}
	})
}
