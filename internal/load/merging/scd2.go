package merging

import (
	"cmp"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/txlog"
)

// The columns of a table that is merged with scd2, unless they are renamed.
const (
	ValidFrom = "_dlt_valid_from"
	ValidTo   = "_dlt_valid_to"
)

// ValidToKey, in a column's metadata, marks ValidTo under another name.
const ValidToKey = "silt.validTo"

// endOfTime is where a time starts to mean that a row is current, whatever active_record_timestamp is now.
var endOfTime = time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()

func (m *Merge) validityColumns() (from, to string) {
	return cmp.Or(m.Record.Rules.ValidFrom, ValidFrom), cmp.Or(m.Record.Rules.ValidTo, ValidTo)
}

// validity returns the marks of scd2.
func (m *Merge) validity() *Marks {
	rules := m.Record.Rules
	from, to := m.validityColumns()
	at := cmp.Or(rules.Boundary, m.Record.Started)
	fields := []arrow.Field{{Name: from, Type: cast.TimestampType, Nullable: true}, {Name: to, Type: cast.TimestampType, Nullable: true}}
	if to != ValidTo {
		fields[1].Metadata = arrow.NewMetadata([]string{ValidToKey}, []string{"true"})
	}
	return &Marks{
		Columns: arrow.NewSchema(fields, nil),
		Arriving: func(b arrow.RecordBatch, table *arrow.Schema) arrow.RecordBatch {
			if !rules.Active.IsZero() {
				b = Stamp(b, table, to, rules.Active)
			}
			return Stamp(b, table, from, at)
		},
		Leaving: func(b arrow.RecordBatch, table *arrow.Schema) arrow.RecordBatch { return Stamp(b, table, to, at) },
	}
}

// currentRows leaves out the versions that scd2 has retired.
func (m *Merge) currentRows(meta txlog.Metadata) RowFilter {
	if !m.scd2() {
		return RowFilter{}
	}
	return m.unretired(meta)
}

func (m *Merge) unretired(meta txlog.Metadata) RowFilter {
	_, to := m.validityColumns()
	if columns.Index(meta.Schema, to) < 0 {
		return RowFilter{}
	}
	active := m.Record.Rules.Active
	return RowFilter{to, func(values arrow.Array, row int) bool {
		times, ok := values.(*array.Timestamp)
		if !ok || values.IsNull(row) {
			return values.IsNull(row)
		}
		micros := int64(times.Value(row))
		return micros >= endOfTime || !active.IsZero() && micros == active.UnixMicro()
	}}
}
