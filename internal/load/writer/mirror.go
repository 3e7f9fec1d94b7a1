package writer

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/cursor"
	"github.com/silt/silt/internal/load/taskfile"
)

// NeedsAllRows ends a load that has read only what is new, and has found that this is not enough. It has changed nothing,
// and must be made again, without Options.FromCursor.
type NeedsAllRows struct {
	Reason string
	// Refresh asks for Options.Refresh.
	Refresh bool
}

func (e *NeedsAllRows) Error() string { return e.Reason }

// hasCursor reports that an earlier load has left one on the same column, and has shaped its rows as this one does.
func (l *Load) hasCursor() bool {
	var stored cursor.Stored
	return json.Unmarshal(l.tables.Remembered().Cursors[l.stateName()], &stored) == nil && stored.Last != nil && l.currentName(stored.Column) == l.Hints.Cursor.Column &&
		storedShaping(stored) == l.shapingDigest() && string(stored.Values[rejectedKey]) != "true"
}

// rejectedKey is true while the source has bad rows, whose changes lie behind the cursor and are not in the table.
const rejectedKey = "silt.rejected"

func (l *Load) noteRejected() error {
	rejected := l.HasBadRows()
	if l.Cursor == nil || !l.Hints.Mirrors() || !rejected && l.stored.Values[rejectedKey] == nil {
		return nil
	}
	return l.Values.Set(rejectedKey, rejected)
}

// shapingKey holds, among the values of a mirror with a cursor, a digest of its shaping.
const shapingKey = "silt.shaping"

func (l *Load) shapingDigest() string {
	if l.Hints.Shaping == nil {
		return ""
	}
	return taskfile.Digest([]byte(l.Hints.Shaping.String()))
}

// noteShaping stores the digest, which counts as a change of state only if it is another.
func (l *Load) noteShaping() error {
	digest, stored := l.shapingDigest(), l.stored.Values[shapingKey]
	if !l.Hints.Mirrors() || digest == "" && stored == nil {
		return nil
	}
	return l.Values.Set(shapingKey, digest)
}

func storedShaping(stored cursor.Stored) (digest string) {
	_ = json.Unmarshal(stored.Values[shapingKey], &digest) // Without one, there was no shaping.
	return digest
}

// Keys returns what takes all keys of a mirror that reads from its cursor. The load then takes no more rows.
func (l *Load) Keys(ctx context.Context) (*normalize.Normalizer, error) {
	if l.keys != nil {
		return l.keys, nil
	}
	// The two must not stage at once.
	if _, err := l.Rows(ctx); err != nil {
		return nil, err
	}
	if err := l.Flush(ctx); err != nil {
		return nil, err
	}
	key := l.Hints.Merge.PrimaryKey
	options := normalize.Options{
		Table: l.Hints.Table, Direct: l.Hints.Direct, PrimaryKey: key, Keys: key, Columns: map[string]normalize.Hint{},
		Memory: l.target.Memory.For(budget.Parsing), Reject: l.Hints.Rejects.On(),
		// Ids would only be thrown away.
		Existing: func(table, _ string) (*arrow.Schema, error) {
			schema, err := l.tables.Existing(ctx, table)
			if schema == nil {
				return nil, err
			}
			return arrow.NewSchema(slices.DeleteFunc(schema.Fields(), func(f arrow.Field) bool { return !slices.Contains(key, f.Name) }), nil), nil
		},
	}
	if shaping := l.Hints.Shaping; shaping != nil {
		options.Shaping = &normalize.Shaping{Renames: shaping.Renames, Source: normalize.Partial}
	}
	for _, name := range key {
		if hint, ok := l.Hints.Columns[name]; ok {
			options.Columns[name] = hint
		}
	}
	l.keys = normalize.New(ctx, options, func(chunk normalize.Chunk) error {
		if chunk.Root == nil || chunk.Root.NumRows() == 0 {
			return nil
		}
		l.read += chunk.Root.NumRows()
		return l.tables.WritePresent(ctx, chunk.Root)
	})
	return l.keys, nil
}

// checkMirror makes sure that the read was complete enough to delete by.
func (l *Load) checkMirror() error {
	switch r := l.report; {
	case r.FilterLacks != "" && r.Filtered > 0 && l.rows.Load() == 0 && l.AbsenceRemoves() && !l.Hints.AllowEmpty:
		return fault.Configf("row_filter: the source has no column %q, so no row passes, and the table was left as it is; correct the name", r.FilterLacks)
	case !l.Hints.Mirrors():
		return nil
	case l.Cursor != nil && l.columnsChanged() && l.Hints.Rules.FromCursor:
		return &NeedsAllRows{Reason: "the source's columns have changed"}
	case l.read == 0 && !l.Hints.AllowEmpty && !l.EmptyIsTrue:
		return fault.Dataf("the source has no rows, which is also what a failed export looks like, so the mirror was left as it is; set allow_empty if that is right")
	}
	return nil
}
