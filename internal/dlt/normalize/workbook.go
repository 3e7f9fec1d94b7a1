package normalize

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/format/xlsxread"
)

// Remark adds a warning to the load's summary, once.
func (n *Normalizer) Remark(format string, args ...any) { n.warn(format, args...) }

// ReadWorkbook reads the sheet with the given name or number, or else the first one that is shown and holds data.
// Of o, it takes the header, the footer and the nulls.
func (n *Normalizer) ReadWorkbook(ctx context.Context, name string, book *xlsxread.Book, sheet string, o CSVOptions) error {
	chosen, err := n.chooseSheet(name, book, sheet)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	rows, err := book.Rows(chosen, n.rowLimit)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	defer rows.Close()
	return n.readSheet(ctx, name, rows, o)
}

func (n *Normalizer) chooseSheet(name string, book *xlsxread.Book, wanted string) (xlsxread.Sheet, error) {
	all := book.Sheets
	if wanted != "" {
		if i := slices.IndexFunc(all, func(s xlsxread.Sheet) bool { return strings.EqualFold(s.Name, wanted) }); i >= 0 {
			return all[i], nil
		}
		if number, err := strconv.Atoi(wanted); err == nil && number >= 1 && number <= len(all) {
			return all[number-1], nil
		}
		return xlsxread.Sheet{}, fault.Dataf("there is no sheet %q; set sheet to a number from 1 to %d, or to one of %s", wanted, len(all), sheetNames(all))
	}
	if len(all) == 1 {
		return all[0], nil
	}
	var filled []xlsxread.Sheet
	for _, s := range all {
		rows, err := book.Rows(s, n.rowLimit)
		if err != nil {
			return s, err
		}
		// A damaged sheet counts too, and is reported if it is the one to read.
		if _, err := rows.Next(); err != io.EOF {
			filled = append(filled, s)
		}
		if rows.Close(); len(filled) > mostSheetNames+1 && slices.ContainsFunc(filled, isShown) {
			break
		}
	}
	if len(filled) == 0 {
		return all[0], nil
	}
	first := max(slices.IndexFunc(filled, isShown), 0)
	chosen := filled[first]
	if others := slices.Delete(filled, first, first+1); len(others) > 0 {
		n.warn("%s: only the sheet %q was loaded, and there is also data in %s; set sheet to choose", name, chosen.Name, sheetNames(others))
	} else if chosen != all[0] {
		n.warn("%s: the sheet %q was loaded, since no other holds data; set sheet to choose", name, chosen.Name)
	}
	return chosen, nil
}

func isShown(s xlsxread.Sheet) bool { return !s.Hidden }

const mostSheetNames = 30

func sheetNames(sheets []xlsxread.Sheet) string {
	var names []string
	for _, s := range sheets[:min(len(sheets), mostSheetNames)] {
		names = append(names, fmt.Sprintf("%.64q", s.Name))
	}
	if len(sheets) > mostSheetNames {
		names = append(names, "and more")
	}
	return strings.Join(names, ", ")
}
