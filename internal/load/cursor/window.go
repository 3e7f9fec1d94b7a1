package cursor

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/txlog"
)

// Window is the cursor values that a load wants. Each bound is an array of one value, or nil.
type Window struct {
	// From is inclusive, and To exclusive.
	From, To arrow.Array
	// last is the stored cursor. Rows from From up to it may have been loaded.
	last arrow.Array
}

// Window returns the bounds as values of typ, for a source that can filter.
func (t *Tracker) Window(typ arrow.DataType) (w Window, err error) {
	o := t.opts
	parse := func(setting, text string) arrow.Array {
		if text == "" && setting != storedSetting || err != nil {
			return nil
		}
		value, castErr := Parse(text, typ)
		if castErr != nil {
			err = fault.Configf("%s: %q is not a value of the incremental_key %q, which is %s%s",
				setting, text, o.Column, cast.TypeName(typ), map[bool]string{true: "; start over with --refresh"}[setting == storedSetting])
		}
		return value
	}
	w.From, w.To = parse("initial_value", o.Initial), parse("interval_end", o.End)
	if o.Start != "" {
		w.From = parse("interval_start", o.Start)
	}
	if t.stored.Last == nil || t.Backfill() || o.Whole {
		return w, err
	}
	w.last = parse(storedSetting, *t.stored.Last)
	if err != nil {
		return w, err
	}
	from := w.last
	if o.Lag != "" {
		if from, err = subtract(from, o.Lag); err != nil {
			return w, fault.Configf("lag: %w", err)
		}
	}
	// A lag does not reach back past the initial value.
	if w.From == nil || bytes.Compare(keyOf(from), keyOf(w.From)) > 0 || o.Lag == "" {
		w.From = from
	}
	return w, nil
}

const storedSetting = "the stored cursor"

// Parse reads the text of a cursor as an array of one value.
func Parse(text string, typ arrow.DataType) (arrow.Array, error) {
	value, err := cast.Array(columns.Text(text, 1), typ)
	if err != nil && typ.ID() == arrow.TIMESTAMP {
		return cast.Array(columns.Text(text+"T00:00:00", 1), typ)
	}
	return value, err
}

func keyOf(value arrow.Array) []byte {
	if value == nil {
		return nil
	}
	return columns.AppendKey(nil, value, 0)
}

// subtract follows dlt: a bare number counts seconds for a timestamp, days for a date, and itself for a number.
func subtract(value arrow.Array, lag string) (arrow.Array, error) {
	typ := value.DataType()
	amount, numberErr := strconv.ParseFloat(lag, 64)
	if numberErr == nil && !(amount >= 0 && amount < 1e15) {
		return nil, fmt.Errorf("%s is negative or too large", lag)
	}
	in := func(unit time.Duration) (float64, error) {
		if numberErr == nil {
			return amount, nil
		}
		span, err := units.ParseDuration(lag)
		return float64(span) / float64(unit), err
	}
	switch typ.ID() {
	case arrow.TIMESTAMP:
		seconds, err := in(time.Second)
		return columns.Of(typ, []int64{columns.Int(value, 0) - int64(min(seconds, 3e10)*1e6)}), err
	case arrow.DATE32:
		days, err := in(24 * time.Hour)
		return columns.Of(typ, []int32{int32(columns.Int(value, 0)) - int32(math.Ceil(min(days, 3e5)))}), err
	case arrow.STRING:
		date, err := cast.Array(value, arrow.FixedWidthTypes.Date32)
		if err != nil {
			return nil, fmt.Errorf("the cursor is text; give it a type in type_hints")
		}
		if date, err = subtract(date, lag); err != nil {
			return nil, err
		}
		return cast.Array(date, typ)
	}
	text, err := Text(value)
	last, isNumber := new(big.Rat).SetString(text)
	step, isStep := new(big.Rat).SetString(lag)
	if err != nil || !isNumber || numberErr != nil || !isStep {
		return nil, fmt.Errorf("%q cannot be taken from a cursor of type %s", lag, cast.TypeName(typ))
	}
	if arrow.IsFloating(typ.ID()) {
		lower, _ := last.Sub(last, step).Float64()
		if typ.ID() == arrow.FLOAT32 {
			return columns.Of(typ, []float32{float32(lower)}), nil
		}
		return columns.Of(typ, []float64{lower}), nil
	}
	const digits = 38
	return cast.Array(columns.Text(strings.TrimSuffix(strings.TrimRight(last.Sub(last, step).FloatString(digits), "0"), "."), 1), typ)
}

// Text serialises the first value of a so that it reads back exactly.
func Text(a arrow.Array) (string, error) {
	text, err := cast.Array(a, arrow.BinaryTypes.String)
	if err != nil {
		return "", err
	}
	return strings.Clone(text.ValueStr(0)), nil
}

// Backfill reports that the load covers an interval of its own, and leaves the stored cursor alone.
func (t *Tracker) Backfill() bool { return cmp.Or(t.opts.Start, t.opts.End) != "" }

// WindowAs is Window for a caller that wants typ whatever the column has. A lag counts in the column's own type.
func (t *Tracker) WindowAs(typ arrow.DataType) (Window, error) {
	own := typ
	if t.opts.Snapshot != nil {
		if schema := t.opts.Reader.Metadata.Schema; columns.Index(schema, t.opts.Column) >= 0 {
			own = schema.Field(columns.Index(schema, t.opts.Column)).Type
		}
	}
	w, err := t.Window(own)
	for _, bound := range []*arrow.Array{&w.From, &w.To} {
		if *bound == nil || err != nil {
			continue
		}
		var text string
		if text, err = Text(*bound); err == nil {
			if *bound, err = Parse(text, typ); err != nil {
				err = fault.Configf("the cursor %q is %s, and cannot be read as %s", t.opts.Column, cast.TypeName(own), cast.TypeName(typ))
			}
		}
	}
	return w, err
}

// CountOutside counts the rows of a table that lie outside the window.
func (t *Tracker) CountOutside(ctx context.Context, snap *txlog.Snapshot, table scan.Table) (count int64, err error) {
	at := columns.Index(snap.Metadata().Schema, t.opts.Column)
	if at < 0 {
		return 0, fault.Schemaf("the table has no column %q", t.opts.Column)
	}
	w, err := t.Window(snap.Metadata().Schema.Field(at).Type)
	if err != nil {
		return 0, err
	}
	var key []byte
	from, to := keyOf(w.From), keyOf(w.To)
	for b, err := range table.Scan(ctx, snap, scan.Options{Columns: []string{t.opts.Column}}) {
		if err != nil {
			return 0, err
		}
		for row, values := 0, b.Column(0); row < values.Len(); row++ {
			key = columns.AppendKey(key[:0], values, row)
			if values.IsNull(row) || bytes.Compare(key, from) < 0 || to != nil && bytes.Compare(key, to) >= 0 {
				count++
			}
		}
	}
	return count, nil
}
