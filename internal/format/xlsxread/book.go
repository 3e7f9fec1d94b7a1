// Package xlsxread streams the typed cells of an Excel workbook.
package xlsxread

import (
	"context"
	"io"
	"path"
	"strings"

	"github.com/silt/silt/internal/base/fault"
)

// The limits on the lists that are held whole: sheets, links between parts, and styles. Excel stops at 65,490 styles.
const (
	maxEntries = 1 << 18
	maxKept    = 32 << 20
)

// Sheet is one tab of a workbook.
type Sheet struct {
	Name   string
	Hidden bool
	// part is empty for a tab that has no cells, such as a chart.
	part string
}

// Book is an open workbook.
type Book struct {
	Sheets []Sheet

	ctx     context.Context
	open    func(part string) (io.ReadCloser, error)
	strings sharedStrings
	// formats has the meaning of a number under each style.
	formats  []numberFormat
	from1904 bool
	// uncalculated says that the writer has left the formulas for Excel to work out.
	uncalculated bool
}

// Open reads all but the sheets, through a function that opens a file of the workbook's archive.
// Shared strings beyond memory bytes go to a temporary file. The caller must Close the book.
func Open(ctx context.Context, open func(part string) (io.ReadCloser, error), memory int64) (*Book, error) {
	b := &Book{ctx: ctx, open: open, strings: newSharedStrings(memory)}
	if err := b.read(); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Close removes the temporary files.
func (b *Book) Close() { b.strings.close() }

func (b *Book) read() error {
	top, err := b.links("")
	if err != nil {
		return err
	}
	main := top.ofType("officeDocument")
	if strings.HasSuffix(main, ".bin") {
		return fault.Dataf("this is a binary workbook (.xlsb); save it as .xlsx or CSV")
	}
	links, err := b.links(main)
	if err != nil {
		return err
	}
	if err := b.walk(main, func(p *part) { b.readWorkbook(p, links) }); err != nil {
		return err
	}
	if len(b.Sheets) == 0 {
		return fault.Dataf("this Office document is not a workbook, or has no sheets")
	}
	if styles := links.ofType("styles"); styles != "" {
		if err := b.walk(styles, b.readStyles); err != nil {
			return err
		}
	}
	if shared := links.ofType("sharedStrings"); shared != "" {
		return b.walk(shared, b.strings.read)
	}
	return nil
}

// link leads from one part to another.
type link struct{ id, kind, target string }

type links []link

func (all links) ofType(kind string) string {
	for _, l := range all {
		if l.kind == kind {
			return l.target
		}
	}
	return ""
}

// links reads the relationships of a part, or those of the whole package.
func (b *Book) links(from string) (all links, err error) {
	folder, name := path.Split(from)
	err = b.walk(folder+"_rels/"+name+".rels", func(p *part) {
		for range p.children {
			a := p.entry(len(all))
			target := strings.ReplaceAll(a["Target"], `\`, "/")
			if !path.IsAbs(target) {
				target = folder + target
			}
			all = append(all, link{a["Id"], path.Base(a["Type"]), path.Clean("/" + target)[1:]})
		}
	})
	return all, err
}

// entry returns the attributes of an element that is to be kept, after so many others.
func (p *part) entry(others int) map[string]string {
	if others >= maxEntries {
		p.fail(fault.Dataf("%s has more than the limit of %d entries", p.name, maxEntries))
	} else if p.kept += len(p.attributes); p.kept > maxKept {
		p.fail(fault.Dataf("%s is larger than the limit of %d MiB", p.name, maxKept>>20))
	}
	return p.attributeMap()
}

func isTrue(attribute string) bool { return attribute == "1" || attribute == "true" }

func (b *Book) readWorkbook(p *part, all links) {
	byID := map[string]link{}
	for _, l := range all {
		byID[l.id] = l
	}
	for name := range p.children {
		switch string(name) {
		case "workbookPr":
			b.from1904 = isTrue(p.attributeMap()["date1904"])
		case "calcPr":
			b.uncalculated = isTrue(p.attributeMap()["fullCalcOnLoad"])
		case "sheets":
			for range p.children {
				a := p.entry(len(b.Sheets))
				sheet := Sheet{Name: string(decodeText([]byte(a["name"]))), Hidden: a["state"] == "hidden" || a["state"] == "veryHidden"}
				if l := byID[a["id"]]; l.kind == "worksheet" {
					sheet.part = l.target
				}
				b.Sheets = append(b.Sheets, sheet)
			}
		}
	}
}
