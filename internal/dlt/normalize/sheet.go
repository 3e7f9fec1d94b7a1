package normalize

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/format/csvscan"
	"github.com/silt/silt/internal/format/xlsxread"
)

// sheetReader gives the rows below a sheet's header as the text that sheetFormat parses.
type sheetReader struct {
	rows    *xlsxread.Rows
	options CSVOptions
	// ahead holds the rows that were read to find the header.
	ahead []xlsxread.Row
	ended bool
	// layout is that of those rows as CSV, from the column left on.
	layout csvscan.Layout
	left   int

	text []byte
	// ready is how much of text is known to lie above the footer, and held has the rows after that.
	ready, limit int
	held         []heldRow
	// last is the number of the last row in text, or of the header.
	last int
	// lastReady is the last row that has been found to lie above the footer.
	lastReady []byte

	errors, uncalculated, merged places
	columns                      []sheetColumn
}

// sheetColumn counts a column's cells of text, and those of any other type.
type sheetColumn struct {
	texts  places
	others int64
}

// heldRow is a row's text, which starts with a line for each of the gap empty rows above it.
type heldRow struct{ number, gap, size int }

// places counts the cells that have something in common, and names the first.
type places struct {
	count int64
	first string
	row   int
}

func (p *places) add(row int, describe func() string) {
	if p.count++; p.count == 1 {
		p.first, p.row = describe(), row
	}
}

func (n *Normalizer) readSheet(ctx context.Context, name string, rows *xlsxread.Rows, o CSVOptions) error {
	s := &sheetReader{rows: rows, options: o, limit: n.rowLimit}
	var merges []func()
	rows.OnZeroResult = func(column, row int) {
		s.uncalculated.add(row, func() string { return xlsxread.Reference(column, row) })
	}
	top := -1
	rows.OnMerge = func(ref string, lastRow int) {
		count := func() {
			if lastRow >= top {
				s.merged.add(lastRow, func() string { return ref })
			}
		}
		// A short sheet ends before its header is known.
		if top >= 0 {
			count()
		} else if len(merges) < maxColumns {
			merges = append(merges, count)
		}
	}
	headers, titles, err := s.readHeader()
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if top = s.last; titles > 0 {
		n.warn("%s: skipped %s above the header; set csv_header if that is wrong", name, units.Count(int64(titles), "row"))
	}
	for _, count := range merges {
		count()
	}
	if headers == nil {
		return nil
	}
	format := sheetFormat{n.distinctNames(name, headers)}
	s.columns = make([]sheetColumn, len(headers))
	if err := n.feed(ctx, s, format, segment{name: name, newline: endOfRow, line: top, header: format.names}); err != nil {
		return err
	}
	n.warnOfCells(name, s)
	return nil
}

func (n *Normalizer) warnOfCells(name string, s *sheetReader) {
	loaded := func(p places) bool {
		return p.count > 0 && (s.options.SkipFooter == 0 || p.row <= s.last-s.options.SkipFooter)
	}
	if s.endsInFooter() {
		n.warn("%s: the last row looks like a total or a remark, and was loaded; set csv_skip_footer to leave it out", name)
	}
	// A row of units shows as a little text in a column of numbers.
	if i := slices.IndexFunc(s.columns, func(c sheetColumn) bool { return loaded(c.texts) && c.texts.count < c.others }); i >= 0 {
		n.warn("%s: a column of numbers or dates also has text, such as %s; if that is no data, set csv_skip_footer, csv_null or csv_header",
			name, s.columns[i].texts.first)
	}
	if p := s.errors; loaded(p) {
		n.warn("%s: %s with an error became null, such as %s; list the error in csv_null if that is right", name, units.Count(p.count, "cell"), p.first)
	}
	if p := s.uncalculated; loaded(p) {
		n.warn("%s: %s never calculated became null or 0, such as %s; open and save the workbook with Excel", name, units.Count(p.count, "formula"), p.first)
	}
	if p := s.merged; loaded(p) {
		n.warn("%s has %s of merged cells, such as %s; only the first cell of a range has its value", name, units.Count(p.count, "range"), p.first)
	}
}

func isBlank(c xlsxread.Cell) bool {
	return c.Kind == xlsxread.Text && len(bytes.TrimSpace(c.Value)) == 0
}

// read returns the sheet's next row that is not blank.
func (s *sheetReader) read() (row xlsxread.Row, err error) {
	for !s.ended {
		if row, err = s.rows.Next(); err == io.EOF {
			s.ended = true
		} else if err != nil || slices.ContainsFunc(row.Cells, func(c xlsxread.Cell) bool { return !isBlank(c) }) {
			return row, err
		}
	}
	return row, io.EOF
}

// readAhead keeps the first rows, from the one that csv_header names.
func (s *sheetReader) readAhead() error {
	const mostRows, cellBytes = 200, 48
	for size := 0; len(s.ahead) < 3 || len(s.ahead) < mostRows && size < sampleBytes; {
		row, err := s.read()
		if err == io.EOF {
			break
		} else if err != nil {
			return err
		} else if row.Number < s.options.Header {
			continue
		}
		row.Cells = slices.Clone(row.Cells)
		for i, c := range row.Cells {
			row.Cells[i].Value, size = bytes.Clone(c.Value), size+cellBytes+len(c.Value)
		}
		s.ahead = append(s.ahead, row)
	}
	return nil
}

// readHeader returns no headers for an empty sheet.
func (s *sheetReader) readHeader() (headers []string, titles int, err error) {
	switch err = s.readAhead(); {
	case err != nil:
		return nil, 0, err
	case len(s.ahead) == 0 && s.options.Header > 1:
		return nil, 0, fault.Dataf("csv_header is %d, but the sheet has fewer rows", s.options.Header)
	case len(s.ahead) == 0:
		return nil, 0, nil
	}
	if err := s.detectLayout(); err != nil {
		return nil, 0, err
	}
	titles = s.layout.Titles
	header := s.ahead[titles]
	headers = make([]string, header.Cells[len(header.Cells)-1].Column+1)
	if s.options.Header >= 0 {
		for _, c := range header.Cells {
			headers[c.Column] = strings.TrimSpace(string(c.Value))
		}
		s.ahead, s.last = s.ahead[titles+1:], header.Number
	}
	return headers, titles, nil
}

// detectLayout finds the header as if the rows had been saved as CSV, less the empty columns on their left.
func (s *sheetReader) detectLayout() (err error) {
	const telling = 64
	rows := s.ahead
	left, right := rows[0].Cells[0].Column, 0
	for _, row := range rows {
		left, right = min(left, row.Cells[0].Column), max(right, row.Cells[len(row.Cells)-1].Column)
	}
	var text []byte
	for i, row := range rows {
		if i > 0 && row.Number > rows[i-1].Number+1 {
			text = append(text, '\n')
		}
		column := left
		for _, c := range row.Cells {
			value := bytes.Map(func(r rune) rune { return max(r, ' ') }, c.Value[:min(len(c.Value), telling)])
			if c.Kind == xlsxread.Uncalculated {
				value = []byte("=")
			}
			text, column = appendQuoted(appendRepeated(text, ',', c.Column-column), bytes.TrimSpace(value)), c.Column
		}
		text = append(appendRepeated(text, ',', right-column), '\n')
	}
	s.left = left
	s.layout, err = csvscan.Detect(text, true, CSVOptions{Delimiter: ",", Decimal: ".", Header: min(s.options.Header, 1)})
	return err
}

func (s *sheetReader) endsInFooter() bool {
	row, _ := bytes.CutPrefix(bytes.Clone(s.lastReady), appendRepeated(nil, ',', s.left))
	return s.layout.EndsInFooter(appendRepeated(row, ',', len(s.layout.Names)))
}

func (s *sheetReader) Read(p []byte) (int, error) {
	for s.ready < min(len(p), 64<<10) {
		var row xlsxread.Row
		var err error
		if len(s.ahead) > 0 {
			row, s.ahead = s.ahead[0], s.ahead[1:]
		} else if row, err = s.read(); err == io.EOF && s.ready > 0 {
			break
		} else if err != nil {
			return 0, err
		}
		before, gap := len(s.text), row.Number-s.last-1
		s.appendRow(row)
		s.held = append(s.held, heldRow{row.Number, gap, len(s.text) - before})
		for len(s.held) > 0 && row.Number-s.held[0].number >= s.options.SkipFooter {
			s.lastReady = s.text[s.ready+s.held[0].gap : s.ready+s.held[0].size-1]
			s.ready, s.held = s.ready+s.held[0].size, s.held[1:]
		}
		if len(s.text)-s.ready > s.limit {
			return 0, fault.Dataf("the rows of csv_skip_footer are longer than the limit of %d MiB; skip fewer, or raise memory_limit", s.limit>>20)
		}
	}
	size := copy(p, s.text[:s.ready])
	s.text, s.ready = s.text[size:], s.ready-size
	return size, nil
}

func (s *sheetReader) appendRow(row xlsxread.Row) {
	s.text, s.last = appendRepeated(s.text, endOfRow, row.Number-s.last-1), row.Number
	start, column := len(s.text), 0
	for _, c := range row.Cells {
		s.text, column = appendRepeated(s.text, ',', c.Column-column), c.Column
		switch {
		case slices.ContainsFunc(s.options.Null, func(null string) bool { return null == string(bytes.TrimSpace(c.Value)) }):
		case c.Kind == xlsxread.Text:
			if s.text = appendQuoted(s.text, c.Value); c.Column < len(s.columns) && !isBlank(c) {
				s.columns[c.Column].texts.add(row.Number, func() string { return fmt.Sprintf("%.40q in %s", c.Value, xlsxread.Reference(c.Column, row.Number)) })
			}
		case c.Kind == xlsxread.Error:
			s.errors.add(row.Number, func() string { return fmt.Sprintf("%.20s in %s", c.Value, xlsxread.Reference(c.Column, row.Number)) })
		case c.Kind == xlsxread.Uncalculated:
			s.uncalculated.add(row.Number, func() string { return xlsxread.Reference(c.Column, row.Number) })
		default:
			if s.text = append(s.text, c.Value...); c.Column < len(s.columns) {
				s.columns[c.Column].others++
			}
		}
	}
	if len(s.text) == start {
		s.text = append(s.text, ',') // A row of nulls is still a row.
	}
	s.text = append(s.text, endOfRow)
}
