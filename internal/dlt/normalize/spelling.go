package normalize

import (
	"bytes"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/format/csvscan"
)

// What a column of text does with CSV fields that read as dates. The table keeps it, so that a value
// is spelled alike in every load.
const (
	datesAsWritten = "as written"
	datesInISO     = "iso"
)

const keepAsWritten = "hint the column as text to keep its values as they are written"

// fieldSurvey is what the first CSV fields of a column of text say about dates.
type fieldSurvey struct {
	dates, others int
	// styled says that some file has dates there that are not in ISO 8601, and versions that one is like 2024.1.5.
	styled, versions bool
	// spellings has a key's dates by their standard form, and clash says that two of them have the same.
	spellings map[string]string
	clash     bool
}

func (f *fieldSurvey) add(t *tape, n *node) {
	r := cellReader{buf: t.buf}
	for _, c := range n.cells {
		if !c.fromCSV() {
			continue
		}
		f.styled = f.styled || c.style.IsDate()
		field := bytes.Trim(c.bytes(t.buf), " \t")
		switch {
		case len(field) == 0:
		case f.others > 0 && !c.style.IsDate() || !csvscan.IsAnyDate(field):
			f.others++
		default:
			f.dates++
			f.versions = f.versions || looksLikeVersion(field)
			if n.column.key {
				v, _ := r.standard(c)
				earlier, seen := f.spellings[string(v.Bytes)]
				f.clash, f.spellings[string(v.Bytes)] = f.clash || seen && earlier != string(field), string(field)
			}
		}
	}
}

func looksLikeVersion(date []byte) bool {
	return bytes.Count(date, []byte{'.'}) == 2 && len(date) < len("31.12.2026")
}

// settleSpellings decides, for each column of text that gets its first CSV fields, whether it is one of dates.
func (s *schema) settleSpellings(tapes []*tape) {
	surveys := map[*column]*fieldSurvey{}
	var order []*column
	for _, t := range tapes {
		for _, n := range t.used {
			c := n.column
			if len(n.cells) > 0 && !c.exists && c.typ.ID() != arrow.STRING && n.cells[0].fromCSV() && n.cells[0].style == csvscan.DecimalComma {
				c.noteCommas()
			}
			if len(n.cells) == 0 || c.dates != "" || c.typ.ID() != arrow.STRING || c.hint.Type != nil || c.variant ||
				!n.cells[0].fromCSV() && !n.cells[len(n.cells)-1].fromCSV() {
				continue
			}
			if surveys[c] == nil {
				surveys[c], order = &fieldSurvey{spellings: map[string]string{}}, append(order, c)
			}
			surveys[c].add(t, n)
		}
	}
	for _, c := range order {
		if f := surveys[c]; f.styled || f.dates+f.others > 0 {
			s.settleSpelling(c, f)
		}
	}
}

func (s *schema) settleSpelling(c *column, f *fieldSurvey) {
	c.dates = datesAsWritten
	switch {
	case c.exists && c.key && f.dates >= f.others:
		// Keys must match those of a table from before spellings were recorded, when half of the values were enough.
		c.dates = datesInISO
	case f.others == 0 && !f.clash:
		c.dates = datesInISO
	}
	switch {
	case !c.exists && (f.styled || c.key && c.dates == datesAsWritten):
		c.record(deltaschema.Dates, c.dates)
	case c.exists && c.dates == datesInISO && (f.versions || f.clash):
		s.doubt(c, "the text in the column %q was taken for dates, and is spelled as in 2026-12-31; %s", c.name, keepAsWritten)
	}
}

func (c *column) noteCommas() {
	if t := c.typ; (t == nil || arrow.IsInteger(t.ID()) || arrow.IsFloating(t.ID()) || arrow.IsDecimal(t.ID())) && !c.commas.Swap(true) {
		c.record(deltaschema.DecimalMark, ",")
	}
}

// doubt warns once for each column.
func (s *schema) doubt(c *column, format string, args ...any) {
	if s.warn != nil && !c.doubted.Swap(true) {
		s.warn(format, args...)
	}
}

// holdsDates reports that a field of a column of text takes the standard spelling.
func (c *column) holdsDates(style csvscan.Style) bool { return style.IsDate() && c.dates == datesInISO }

// checkSpelling warns where the standard spelling v of a CSV field may have made one value of two.
func (b *tableBuilder) checkSpelling(col *column, v cast.Value) {
	if col.hint.Type != nil || v.Kind == cast.Null || col.doubted.Load() {
		return
	}
	switch id := col.typ.ID(); {
	case id == arrow.STRING && !csvscan.IsAnyDate(v.Bytes):
		b.schema.doubt(col, "the column %q has dates, which are spelled as in 2026-12-31, but also %s; list that in csv_null, or %s",
			col.name, v, keepAsWritten)
	case col.key && (arrow.IsInteger(id) || arrow.IsFloating(id)) && hasSpareDigits(v.Bytes):
		b.schema.doubt(col, "the key column %q holds numbers, so %s is one key with every other spelling of that number; "+
			"to keep them apart, hint the column as text and load the table anew", col.name, v)
	}
}

// hasSpareDigits is true of numbers such as 1.10 and 1e3.
func hasSpareDigits(number []byte) bool {
	_, ok := cast.ParseFloat(number)
	return ok && (slices.Contains(number, '.') && number[len(number)-1] == '0' || bytes.ContainsAny(number, "eE"))
}
