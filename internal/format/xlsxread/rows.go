package xlsxread

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
)

// Excel's own limits.
const (
	maxRows    = 1 << 20
	maxColumns = 1 << 14
)

// Kind is the type of a cell.
type Kind uint8

// The kinds of cell. All but Text and Error are spelled as in JSON or in ISO 8601.
const (
	Text Kind = iota
	Number
	Bool
	Date
	// Time is a date with a time, a time of day, or a span of hours.
	Time
	// Error is what a formula has in place of a result, such as #N/A.
	Error
	// Uncalculated is a formula whose result was not saved. Its value is empty.
	Uncalculated
)

// Cell is a cell that holds something.
type Cell struct {
	// Column counts from 0.
	Column int
	Kind   Kind
	Value  []byte
}

// Row is a row that holds something.
type Row struct {
	// Number counts from 1.
	Number int
	Cells  []Cell
}

// Reference names a cell as Excel does.
func Reference(column, row int) string {
	letters := ""
	for column++; column > 0; column = (column - 1) / 26 {
		letters = string(rune('A'+(column-1)%26)) + letters
	}
	return letters + strconv.Itoa(row)
}

// parseReference gives a column of -1 or a row of 0 for what is missing or out of range.
func parseReference(ref []byte) (column, row int) {
	i := 0
	for ; i < len(ref) && ref[i]|0x20 >= 'a' && ref[i]|0x20 <= 'z' && column <= maxColumns; i++ {
		column = 26*column + int(ref[i]|0x20-'a') + 1
	}
	if n, ok := cast.ParseInt(ref[i:]); ok && n > 0 && n <= maxRows {
		row = int(n)
	}
	if column > maxColumns {
		column = 0
	}
	return column - 1, row
}

// Rows reads one sheet.
type Rows struct {
	// OnMerge, if set, is told of each range of merged cells and its last row, after all the rows.
	OnMerge func(ref string, lastRow int)
	// OnZeroResult, if set, is told of each formula that has the result 0 in a workbook that was never calculated.
	OnZeroResult func(column, row int)

	book     *Book
	part     *part
	rowLimit int
	inData   bool
	row      Row
	// values holds the row's values, and stored what one cell has in the file.
	values, stored []byte
}

// Rows opens a sheet, in which no row may take more than rowLimit bytes. The caller must Close it.
func (b *Book) Rows(sheet Sheet, rowLimit int) (r *Rows, err error) {
	r = &Rows{book: b, rowLimit: rowLimit}
	if sheet.part != "" {
		if r.part, err = b.openPart(sheet.part); err != nil {
			return nil, err
		}
		r.part.root()
	}
	return r, nil
}

// Close ends the reading.
func (r *Rows) Close() {
	if r.part != nil {
		r.part.close()
	}
}

// Next returns the next row, which holds until the next call, or io.EOF.
func (r *Rows) Next() (Row, error) {
	p := r.part
	if p == nil {
		return Row{}, io.EOF
	}
	for r.inData || p.child(1) {
		switch {
		case r.inData:
			if r.inData = p.child(2); r.inData && string(p.element) == "row" {
				if r.readRow(); p.err == nil && len(r.row.Cells) > 0 {
					return r.row, nil
				}
			}
		case string(p.element) == "sheetData":
			r.inData = true
		case string(p.element) == "mergeCells" && r.OnMerge != nil:
			for range p.children {
				ref := []byte(p.attributeMap()["ref"])
				_, lastRow := parseReference(ref[bytes.IndexByte(ref, ':')+1:])
				r.OnMerge(fmt.Sprintf("%.21s", ref), lastRow)
			}
		}
	}
	if err := p.finish(); err != nil {
		return Row{}, err
	}
	return Row{}, io.EOF
}

func (r *Rows) readRow() {
	p, previous := r.part, r.row.Number
	r.row, r.values = Row{Number: previous + 1, Cells: r.row.Cells[:0]}, r.values[:0]
	for key, value, ok := p.attribute(); ok; key, value, ok = p.attribute() {
		if string(key) == "r" {
			_, r.row.Number = parseReference(value)
			break
		}
	}
	if r.row.Number <= previous || r.row.Number > maxRows {
		p.fail(fault.Dataf("the row after row %d is out of order, or past the limit of %d rows; save the workbook again with Excel", previous, maxRows))
	}
	for column, depth := -1, p.depth; p.child(depth); {
		if string(p.element) == "c" {
			column = r.readCell(column)
		}
	}
}

// readCell returns the cell's column.
func (r *Rows) readCell(previous int) (column int) {
	p, format := r.part, plainNumber
	var typeSpace [len("inlineStr")]byte
	var typ []byte
	column = previous + 1
	for key, value, ok := p.attribute(); ok; key, value, ok = p.attribute() {
		switch string(key) {
		case "r":
			var row int
			if column, row = parseReference(value); row != r.row.Number {
				column = -1
			}
		case "t":
			typ = append(typeSpace[:0], value...)
		case "s":
			if style, ok := cast.ParseInt(value); ok && style >= 0 && style < int64(len(r.book.formats)) {
				format = r.book.formats[style]
			}
		}
	}
	if column <= previous || column >= maxColumns {
		p.fail(fault.Dataf("row %d: a cell is out of order, or past the limit of %d columns; save the workbook again with Excel", r.row.Number, maxColumns))
	}
	formula, hasValue := false, false
	r.stored = r.stored[:0]
	for depth := p.depth; p.child(depth); {
		switch string(p.element) {
		case "f":
			formula = true
		case "v":
			r.stored, hasValue = p.appendContent(r.stored[:0]), true
		case "is":
			r.stored, hasValue, typ = p.appendRichText(r.stored[:0]), true, append(typeSpace[:0], "str"...)
		}
	}
	isText := string(typ) == "str" || string(typ) == "inlineStr"
	if !isText {
		r.stored = bytes.TrimSpace(r.stored)
	}
	switch {
	case p.err != nil:
	case isText && hasValue || len(r.stored) > 0:
		if formula && r.book.uncalculated && string(r.stored) == "0" && r.OnZeroResult != nil {
			r.OnZeroResult(column, r.row.Number)
		}
		r.addCell(column, typ, format)
	case formula:
		r.row.Cells = append(r.row.Cells, Cell{Column: column, Kind: Uncalculated})
	}
	return column
}

func (r *Rows) addCell(column int, typ []byte, format numberFormat) {
	from, kind, ok := len(r.values), Text, true
	switch string(typ) {
	case "", "n":
		r.values, kind, ok = r.book.appendNumber(r.values, r.stored, format)
	case "s":
		i, isIndex := cast.ParseInt(r.stored)
		if ok = isIndex && i >= 0 && i < r.book.strings.count; ok {
			var err error
			r.values, err = r.book.strings.appendString(r.values, i)
			r.part.fail(err)
		}
	case "str", "inlineStr":
		r.values = append(r.values, decodeText(r.stored)...)
	case "b":
		truth, err := strconv.ParseBool(string(r.stored))
		r.values, kind, ok = strconv.AppendBool(r.values, truth), Bool, err == nil
	case "e":
		r.values, kind = append(r.values, r.stored...), Error
	case "d":
		r.values, kind = appendISOTime(r.values, r.stored, format)
	default:
		ok = false
	}
	value := r.values[from:]
	if !ok || !utf8.Valid(value) {
		r.part.fail(fault.Dataf("the workbook is damaged: the cell %s holds %.40q, which is no value of its type", Reference(column, r.row.Number), r.stored))
	} else if len(r.values) > r.rowLimit {
		r.part.fail(fault.Dataf("row %d is longer than the limit of %d MiB; raise memory_limit", r.row.Number, r.rowLimit>>20))
	}
	r.row.Cells = append(r.row.Cells, Cell{Column: column, Kind: kind, Value: value})
}

// appendISOTime takes a cell that a strict workbook stores as ISO 8601 text.
func appendISOTime(dst, stored []byte, format numberFormat) ([]byte, Kind) {
	day, clock, _ := bytes.Cut(stored, []byte("T"))
	_, isDate := cast.ParseDate(day)
	if isDate && (len(stored) == len(time.DateOnly) || format == dateAlone && len(bytes.Trim(clock, "0:.Z")) == 0) {
		return append(dst, day...), Date
	}
	if _, _, ok := cast.ParseTimestamp(stored); ok {
		return append(dst, stored...), Time
	}
	return append(dst, stored...), Text
}
