package tablescan

import (
	"context"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/sorter"
	"github.com/silt/silt/internal/delta/query"
)

// QueryShare is how many times its own memory a source lends to a sort or a grouping. The scan is over
// before either gives a row, so the later steps of the load hold nothing while it grows.
const QueryShare = 2

// Rows returns the rows of the table or the query, as far as the cursor and sql_limit want them.
func (r *Reader) Rows(ctx context.Context, table query.Scanner) (query.Batches, error) {
	schema, tracker := r.Plan.Schema, r.run.Cursor
	rows := func() query.Batches { return r.Plan.RunOn(ctx, table, QueryShare*r.run.Memory.Bytes()) }
	if tracker == nil {
		return query.Slice(rows(), 0, r.settings.limit), nil
	}
	name, given := tracker.Column()
	shaping := r.run.Hints.Shaping
	if shaping.Computes(name) {
		return nil, fault.Configf("incremental_key: add_columns makes or masks %q, and the scan must find rows by it; "+
			"choose another column, or compute it in a query:SELECT", given)
	}
	column := slices.IndexFunc(schema.Fields(), func(f arrow.Field) bool { return strings.EqualFold(f.Name, shaping.Original(given)) })
	if column < 0 {
		column = slices.IndexFunc(schema.Fields(), func(f arrow.Field) bool { return sameColumn(f.Name, shaping.Original(name)) })
	}
	if column < 0 {
		return nil, fault.Configf("incremental_key: the source gives no column %q; select it, and keep it out of sql_exclude_columns", given)
	}
	field := schema.Field(column)
	hinted := r.run.Hints.Columns[name].Type
	retyped := hinted != nil && !arrow.TypeEqual(hinted, field.Type)
	// Another type may order the values another way.
	narrowed := !retyped && r.narrow(column)
	if r.settings.limit < 0 {
		return rows(), nil
	}
	wanted, err := tracker.Limit(ctx, r.settings.limit)
	if err != nil {
		return nil, err
	}
	// Only where every row counts towards the limit is it known how many the cursor needs to see.
	if !narrowed || tracker.KeepsNulls() || arrow.IsFloating(field.Type.ID()) {
		wanted = -1
	}
	key := sorter.ByColumns([]columns.Path{{field.Name}})
	if retyped {
		key = keyAs(field.Name, hinted)
	}
	return query.Slice(query.Sort(ctx, rows(), key, r.run.Memory.Bytes()), 0, wanted), nil
}

// narrow has the scan skip the rows outside the cursor's window, and reports whether it does.
func (r *Reader) narrow(column int) bool {
	tracker, typ := r.run.Cursor, r.Plan.Schema.Field(column).Type
	window, err := tracker.WindowAs(typ)
	// The cursor itself reports a column or a bound that it cannot use.
	if _, nested := typ.(arrow.NestedType); nested || err != nil {
		return false
	}
	if arrow.IsFloating(typ.ID()) {
		// NaN lies above every bound, and the cursor must see it as it does a null.
		window.To = nil
	}
	return r.Plan.Narrow(column, window.From, window.To, tracker.KeepsNulls() || tracker.RefusesNulls())
}

// keyAs sorts by a column as the destination will have it. A value that does not convert is the load's to report.
func keyAs(name string, typ arrow.DataType) sorter.Key {
	return func(b arrow.RecordBatch) func([]byte, int) []byte {
		converter := cast.Converter{Misfit: func(int) {}}
		values, err := converter.Array(columns.Named(b, name), typ)
		if err != nil {
			values = columns.Nulls(typ, int(b.NumRows()))
		}
		return func(dst []byte, row int) []byte { return columns.AppendKey(dst, values, row) }
	}
}
