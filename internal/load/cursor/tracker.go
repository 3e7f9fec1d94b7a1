package cursor

import (
	"bytes"
	"context"
	"errors"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/txlog"
)

// Options are a resource's cursor settings. Values are text until the column's type is known.
type Options struct {
	// Column is the normalised name, and Source the name as the user gave it.
	Column, Source           string
	Initial, Lag, Start, End string
	// Missing is "include" or "exclude" to tolerate a null.
	Missing string
	// Whole has the stored cursor ignored, as a replace does.
	Whole bool
	// Ties says how to know a row that was loaded before.
	Ties Ties
	Key  []string
	// Snapshot is the table before the load, or nil, and Reader reads it.
	Snapshot *txlog.Snapshot
	Reader   scan.Table
}

// Tracker filters the chunks of one load, and finds the next cursor.
type Tracker struct {
	opts   Options
	stored Stored

	typ                     arrow.DataType
	window                  Window
	from, to, last, highest []byte
	next                    arrow.Array
	known                   knownRows
	limit, passed           int64
	held                    bool

	// These serve one task of a plan.
	ceiling       ceiling
	before, tally Tally
}

// New returns a Tracker that carries on from stored.
func New(opts Options, stored Stored) (*Tracker, error) {
	t := &Tracker{opts: opts, stored: stored, limit: math.MaxInt64}
	if stored.Last != nil && stored.Column != opts.Column && !opts.Whole && !t.Backfill() {
		return nil, fault.Configf("incremental_key is %q, and the stored cursor is on %q; change it back, or start over with --refresh",
			opts.Column, stored.Column)
	}
	return t, nil
}

// Column returns the cursor column's normalised name, and its name as the user gave it.
func (t *Tracker) Column() (normalised, given string) { return t.opts.Column, t.opts.Source }

// KeepsNulls reports that rows without a cursor value are loaded.
func (t *Tracker) KeepsNulls() bool { return t.opts.Missing == "include" }

// RefusesNulls reports that a row without a cursor value is an error, so a source must not filter it out.
func (t *Tracker) RefusesNulls() bool { return !t.KeepsNulls() && t.opts.Missing != "exclude" }

// Limit lets through only the first n new rows. The source must yield its rows in the cursor's order.
// It returns the number of rows to ask the source for, which allows for those that were loaded before.
func (t *Tracker) Limit(ctx context.Context, n int64) (int64, error) {
	t.limit = n
	if err := t.readKnown(ctx); err != nil {
		return 0, err
	}
	return n + t.known.rows, nil
}

func (t *Tracker) bind(typ arrow.DataType) (err error) {
	if t.typ != nil && arrow.TypeEqual(t.typ, typ) {
		return nil
	}
	if _, nested := typ.(arrow.NestedType); nested || typ.ID() == arrow.BOOL || typ.ID() == arrow.BINARY {
		return fault.Configf("incremental_key: %q is %s, and must be a number, a time or text", t.opts.Column, cast.TypeName(typ))
	}
	if t.window, err = t.Window(typ); err != nil {
		return err
	}
	t.typ, t.from, t.to, t.last = typ, keyOf(t.window.From), keyOf(t.window.To), keyOf(t.window.last)
	t.highest = bytes.Clone(t.last)
	if t.next != nil { // The column has widened.
		if t.next, err = cast.Array(t.next, typ); err != nil {
			return err
		}
		t.highest = keyOf(t.next)
	}
	return t.ceiling.bind(typ)
}

// Filter returns the rows of chunk that are new, with their children.
func (t *Tracker) Filter(ctx context.Context, chunk normalize.Chunk) (normalize.Chunk, error) {
	b := chunk.Root
	values := columns.Named(b, t.opts.Column)
	if values == nil {
		values = columns.Nulls(arrow.BinaryTypes.String, int(b.NumRows()))
	} else if err := t.bind(values.DataType()); err != nil {
		return chunk, err
	}
	var rows []int32
	var key []byte
	var ties *tieCheck
	highestRow := -1
	for row := 0; row < values.Len() && t.passed < t.limit; row++ {
		if values.IsNull(row) || columns.IsNaN(values, row) {
			if t.RefusesNulls() {
				return chunk, t.missingError(b, row)
			}
			if t.KeepsNulls() {
				rows = append(rows, int32(row))
			}
			continue
		}
		key = columns.AppendKey(key[:0], values, row)
		if bytes.Compare(key, t.from) < 0 || t.to != nil && bytes.Compare(key, t.to) >= 0 {
			continue
		}
		if bytes.Compare(key, t.last) <= 0 {
			if ties == nil {
				if err := t.readKnown(ctx); err != nil {
					return chunk, err
				}
				ties = t.newTieCheck(chunk)
			}
			if ties.loadedBefore(row) {
				continue
			}
		} else if t.ceiling.below(key) {
			if !t.ceiling.keep {
				continue
			}
		} else if bytes.Compare(key, t.highest) > 0 {
			t.highest, highestRow = append(t.highest[:0], key...), row
		}
		t.passed++
		rows = append(rows, int32(row))
	}
	if highestRow >= 0 {
		t.next = columns.Take(values, []int32{int32(highestRow)})
	}
	return chunk.Select(rows), nil
}

// Missing finds the rows for which Filter would fail, since they have no cursor value.
func (t *Tracker) Missing(b arrow.RecordBatch) normalize.Problems {
	problems, values := normalize.Problems{}, columns.Named(b, t.opts.Column)
	for row := 0; t.RefusesNulls() && row < int(b.NumRows()); row++ {
		if values == nil || values.IsNull(row) || columns.IsNaN(values, row) {
			problems[int32(row)] = t.missingError(b, row)
		}
	}
	return problems
}

// Stuck reports that so many bad rows fill a Limit that the cursor can never pass them.
func (t *Tracker) Stuck(bad int64) bool { return t.passed == 0 && bad >= t.limit }

func (t *Tracker) missingError(b arrow.RecordBatch, row int) error {
	for _, suffix := range []string{"__v_text", "__v_double", "__v_bigint", "__v_bool"} {
		if variant := columns.Named(b, t.opts.Column+suffix); variant != nil && variant.IsValid(row) {
			return fault.Schemaf("the incremental_key %q has the value %q, which is of another type than its others; set its type in type_hints",
				t.opts.Column, variant.ValueStr(row))
		}
	}
	return fault.Dataf(`a row has no value for the incremental_key %q; choose a column that is always set, `+
		`or set on_cursor_value_missing to "include" or "exclude"`, t.opts.Column)
}

// Next returns the cursor to store after the load, and whether it differs from the one that the load began with.
func (t *Tracker) Next() (Stored, bool, error) {
	next := t.stored
	switch {
	case t.held || t.Backfill() || t.next == nil && !t.opts.Whole:
		return next, false, nil
	case t.next == nil:
		next.Last = nil
		return next, t.stored.Last != nil, nil
	}
	text, err := Text(t.next)
	if err != nil {
		return next, false, errors.Join(fault.ErrData, err)
	}
	next.Column, next.Last, next.Type, next.Lag = t.opts.Column, &text, cast.TypeName(t.typ), t.opts.Lag
	return next, true, nil
}

// Last returns the stored cursor, or nil if there is none or this load ignores it.
func (t *Tracker) Last() *string {
	if t.opts.Whole || t.Backfill() {
		return nil
	}
	return t.stored.Last
}

// Hold leaves the stored cursor where it is, for a load that is one part of a read. It returns where the cursor would have
// gone, for the Reach of the next part.
func (t *Tracker) Hold() (Stored, bool, error) {
	next, moved, err := t.Next()
	t.held = true
	return next, moved, err
}
