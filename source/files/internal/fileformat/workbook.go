package fileformat

import (
	"archive/zip"
	"context"
	"fmt"
	"io"
	"reflect"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/format/xlsxread"
)

func readWorkbook(ctx context.Context, n *normalize.Normalizer, name string, z zipReader, o Options) error {
	if chosen := o.format(); chosen != unknown && chosen != workbook {
		return fault.Dataf("%s: file_format is %s, but this file is a workbook", name, o.Format)
	}
	if err := o.enter(n, workbook); err != nil {
		return err
	}
	unused := o.CSV
	if unused.Header, unused.SkipFooter, unused.Null = 0, 0, nil; !reflect.ValueOf(unused).IsZero() {
		n.Remark("of the csv_ settings, only csv_header, csv_skip_footer and csv_null were used for workbooks")
	}
	parts := map[string]*zip.File{}
	for _, f := range z.File {
		parts[partName(f.Name)] = f
	}
	bound := o.unpacking(func() int64 { return z.stored.Size })
	book, err := xlsxread.Open(ctx, func(part string) (io.ReadCloser, error) {
		f := parts[partName(part)]
		if f == nil {
			return nil, fault.Dataf("this is no workbook, or a damaged one: it lacks %.100q", part)
		}
		r, err := z.open(f)
		return io.NopCloser(bound.bounded(r)), err
	}, max(o.Memory.Bytes()/2, 1<<20))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	defer book.Close()
	return n.ReadWorkbook(ctx, name, book, o.Sheet, o.CSV)
}
