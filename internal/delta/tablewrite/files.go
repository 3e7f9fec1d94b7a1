package tablewrite

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/delta/stage"
	"github.com/silt/silt/internal/format/parquetwrite"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

// ChangeType is the column that change files have beyond the table's.
const ChangeType = "_change_type"

// Files writes rows that fit the table already, under their physical names.
type Files struct {
	*stage.Writer
	meta     txlog.Metadata
	physical *arrow.Schema
	extended *arrow.Schema
	extra    []arrow.Field
}

// NewFiles writes data files of about fileSize bytes, or of the table's own target size if that is 0.
// With row tracking, each batch that is written may bring the two columns of RowTracking.
func NewFiles(ctx context.Context, store storage.Store, m txlog.Metadata, buffers *stage.Buffers, fileSize int64) *Files {
	if fileSize <= 0 {
		fileSize = TargetFileSize(m)
	}
	var extra []arrow.Field
	for _, name := range RowTracking(m) {
		extra = append(extra, arrow.Field{Name: name, Type: arrow.PrimitiveTypes.Int64, Nullable: true})
	}
	return newFiles(ctx, m, extra, stage.Options{Store: store, Buffers: buffers, FileSize: fileSize, Indexed: indexed(m)})
}

// NewChangeFiles writes the change data feed. Each batch brings its ChangeType column.
func NewChangeFiles(ctx context.Context, store storage.Store, m txlog.Metadata, buffers *stage.Buffers) *Files {
	extra := []arrow.Field{{Name: ChangeType, Type: arrow.BinaryTypes.String, Nullable: true}}
	return newFiles(ctx, m, extra, stage.Options{Store: store, Prefix: "_change_data/", Buffers: buffers})
}

func newFiles(ctx context.Context, m txlog.Metadata, extra []arrow.Field, opts stage.Options) *Files {
	f := &Files{extra: extra}
	f.Grow(m)
	// The protocol lets a writer fall back to its default for any other codec.
	if strings.EqualFold(m.Configuration[property.Codec], "zstd") {
		opts.Codec = parquetwrite.Zstd
	}
	opts.PlainVariants = property.Off(m.Configuration, property.AnnotateVariants)
	for _, name := range m.PartitionColumns {
		if i := columns.Index(m.Schema, name); i >= 0 {
			name = f.physical.Field(i).Name
		}
		opts.PartitionBy = append(opts.PartitionBy, name)
	}
	f.Writer = stage.New(ctx, opts)
	return f
}

// Grow takes metadata that has gained columns.
func (f *Files) Grow(m txlog.Metadata) {
	if m.Schema != f.meta.Schema {
		f.meta, f.physical = m, scan.PhysicalSchema(m)
		if len(f.extra) > 0 {
			f.extended = arrow.NewSchema(append(f.physical.Fields(), f.extra...), nil)
		}
	}
}

// Write adds rows, with either none or all of the extra columns that this kind of file has.
// Rows that are marked with a stage.Spelling keep it.
func (f *Files) Write(b arrow.RecordBatch, extra ...arrow.Array) error {
	cols := columns.Aligned(b, f.meta.Schema)
	for i, col := range cols {
		cols[i] = columns.Retype(col, f.physical.Field(i).Type)
	}
	schema := f.physical
	if len(extra) > 0 {
		schema, cols = f.extended, append(cols, extra...)
	}
	rows := array.NewRecordBatch(schema, cols, b.NumRows())
	if at := b.Schema().FieldIndices(stage.SpellingColumn); len(at) > 0 {
		rows = columns.With(rows, b.Schema().Field(at[0]), b.Column(at[0]))
	}
	return f.Writer.Write(rows)
}

// SpellingOf returns the mark with which rows of f keep its partition values when they are written again.
func SpellingOf(m txlog.Metadata, f txlog.File) stage.Spelling {
	var fields []arrow.Field
	var values []*string
	for _, name := range m.PartitionColumns {
		field := m.Schema.Field(columns.Index(m.Schema, name))
		value, _ := scan.Table{Metadata: m}.PartitionValue(f, field)
		fields, values = append(fields, field), append(values, value)
	}
	return stage.SpellingOf(fields, values)
}

// RowTracking names the columns in which a rewritten row keeps its id and its commit version,
// if the table has row tracking enabled.
func RowTracking(m txlog.Metadata) []string {
	id := m.Configuration[property.RowIDColumn]
	version := m.Configuration[property.RowVersionColumn]
	if !property.Bool(m.Configuration, property.RowTracking) || id == "" || version == "" {
		return nil
	}
	return []string{id, version}
}

// TargetFileSize is the size that the table wants its files to have.
func TargetFileSize(m txlog.Metadata) int64 {
	if size, err := units.ParseBytes(m.Configuration["delta.targetFileSize"]); err == nil && size > 0 {
		return size
	}
	return stage.DefaultFileSize
}

// indexed follows delta.dataSkippingStatsColumns, or else delta.dataSkippingNumIndexedCols.
func indexed(m txlog.Metadata) func(position int, path []string) bool {
	hidden := RowTracking(m)
	if list, ok := m.Configuration[property.StatsColumns]; ok {
		wanted := physicalPaths(m, list)
		return func(_ int, path []string) bool {
			return slices.ContainsFunc(wanted, func(w []string) bool {
				return len(w) <= len(path) && slices.EqualFunc(w, path[:len(w)], strings.EqualFold)
			})
		}
	}
	count, err := strconv.Atoi(m.Configuration[property.IndexedColumns])
	if err != nil {
		count = 32
	}
	return func(position int, path []string) bool {
		return (count < 0 || position < count) && !slices.Contains(hidden, path[0])
	}
}

// SplitColumns reads a list such as "a, b.c, `d.e`".
func SplitColumns(list string) []string { return splitOutsideBackticks(list, ',') }

func physicalPaths(m txlog.Metadata, list string) [][]string {
	var paths [][]string
	for _, column := range SplitColumns(list) {
		logical, physical := m.Schema.Fields(), scan.PhysicalSchema(m).Fields()
		var path []string
		for _, name := range splitOutsideBackticks(column, '.') {
			name = strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(name, "`"), "`"), "``", "`")
			i := slices.IndexFunc(logical, func(f arrow.Field) bool { return strings.EqualFold(f.Name, name) })
			if i < 0 {
				// The load may yet bring this column.
				path, logical = append(path, name), nil
				continue
			}
			path = append(path, physical[i].Name)
			if inner, ok := logical[i].Type.(*arrow.StructType); ok {
				logical, physical = inner.Fields(), physical[i].Type.(*arrow.StructType).Fields()
			} else {
				logical = nil
			}
		}
		paths = append(paths, path)
	}
	return paths
}

func splitOutsideBackticks(text string, separator rune) []string {
	quoted := false
	parts := strings.FieldsFunc(text, func(r rune) bool {
		quoted = quoted != (r == '`')
		return r == separator && !quoted
	})
	for i := range parts {
		parts[i] = strings.TrimSpace(parts[i])
	}
	return parts
}
