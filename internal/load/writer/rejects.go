package writer

import (
	"cmp"
	"context"
	"slices"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/rejects"
	"github.com/silt/silt/merge"
)

// badRows is what a load has rejected.
type badRows struct {
	rejects.Tally
	// known is nil until it is needed, and again counts the rows that it had.
	known rejects.Known
	again int64
}

// AbsenceRemoves reports that a stored row can go, or be marked as gone, because the load lacks it.
func (l *Load) AbsenceRemoves() bool {
	return l.Hints.AbsenceRemoves() || l.Export != nil && l.Cursor == nil
}

// sparesRejected reports that the stored version of a rejected row must be found, and kept. What is replaced whole has none.
func (l *Load) sparesRejected() bool {
	spec := l.Hints.Merge
	return l.Hints.Rejects.On() && l.AbsenceRemoves() && !l.Hints.Replaces() && !l.Hints.Rules.FromCursor &&
		(spec.Strategy == merge.SCD2 || l.Hints.Mirrors() || len(spec.PrimaryKey) > 0)
}

func (l *Load) sparedKey() []string {
	switch spec := l.Hints.Merge; {
	case !l.sparesRejected():
		return nil
	case len(spec.PrimaryKey) > 0:
		return spec.PrimaryKey
	default:
		return spec.MergeKey
	}
}

// setAside stages the chunk's rejects, with the rows that its tables would refuse, and returns the rest.
func (l *Load) setAside(ctx context.Context, chunk normalize.Chunk) (normalize.Chunk, error) {
	// An export follows its source, and its table has no rules of its own.
	if chunk.Root != nil && l.Export == nil {
		problems, err := l.tables.Screen(ctx, chunk)
		if err != nil {
			return chunk, err
		}
		chunk = chunk.Reject(problems)
	}
	if len(chunk.Rejects) == 0 {
		return chunk, nil
	}
	l.normalizer.Conceal(chunk.Rejects)
	if l.options.compares {
		l.bad.Rejects += int64(len(chunk.Rejects))
		return chunk, l.writeRejectedKeys(ctx, chunk)
	}
	if err := l.spare(ctx, chunk); err != nil {
		return chunk, err
	}
	fresh, err := l.newRejects(ctx, chunk.Rejects)
	if err != nil || len(fresh) == 0 {
		return chunk, err
	}
	for _, r := range fresh {
		l.bad.Count(r)
		l.bytes.Add(int64(len(r.Raw)))
	}
	if err := l.Hints.Rejects.CheckSoFar(l.bad.Tally); err != nil {
		return chunk, err
	}
	if l.Preview != nil {
		l.Preview.Rows(l.Hints.Rejects.Table, rejects.Rows(fresh, clock.Now(ctx)))
	}
	return chunk, l.tables.WriteRejects(ctx, l.Hints.Rejects.Table, fresh)
}

// spare makes sure that no stored row goes for want of one of the chunk's rejects.
func (l *Load) spare(ctx context.Context, chunk normalize.Chunk) error {
	for _, r := range chunk.Rejects {
		switch {
		case r.IsFile() && l.AbsenceRemoves():
			return fault.Dataf("%s. The file cannot be rejected, since this load would remove the rows that it holds; mend it, or take it away", rejects.Describe(r))
		case r.Keyed || !l.sparesRejected():
		case l.sparedKey() == nil:
			return fault.Dataf("%s. The row cannot be rejected, since its stored version would be taken for deleted; set primary_key", rejects.Describe(r))
		default:
			return fault.Dataf("%s. The row cannot be rejected, since its key cannot be read and its stored version would be taken for deleted", rejects.Describe(r))
		}
	}
	return l.writeRejectedKeys(ctx, chunk)
}

func (l *Load) writeRejectedKeys(ctx context.Context, chunk normalize.Chunk) error {
	for _, keys := range chunk.RejectedKeys {
		if err := l.tables.WritePresent(ctx, keys); err != nil {
			return err
		}
	}
	return nil
}

// newRejects leaves out those that an earlier load has met, under a cursor or a mirror.
func (l *Load) newRejects(ctx context.Context, list []normalize.Reject) ([]normalize.Reject, error) {
	if l.Cursor == nil && !l.Hints.Mirrors() || l.Hints.Replaces() {
		return list, nil
	}
	if l.bad.known == nil {
		var err error
		if l.bad.known, err = l.tables.KnownRejects(ctx, l.Hints.Rejects.Table); err != nil {
			return nil, err
		}
	}
	fresh := slices.DeleteFunc(slices.Clone(list), l.bad.known.Meets)
	l.bad.again += int64(len(list) - len(fresh))
	return fresh, nil
}

// checkRejects decides whether the load may go ahead without its bad rows, and tells of them.
func (l *Load) checkRejects(result *Result) error {
	bad, good := l.bad.Tally, l.rows.Load()+l.report.Filtered
	switch {
	case l.Cursor != nil && l.bad.again > 0 && l.Cursor.Stuck(bad.Rejects+l.bad.again):
		return fault.Dataf("all rows within sql_limit are bad, so the cursor cannot move; mend those in %s, or raise it", l.Hints.Rejects.Table)
	case bad.Rejects+l.bad.again == 0:
		return nil
	case good == 0 && l.AbsenceRemoves() && !l.Hints.Rules.FromCursor && (l.Hints.Replaces() || len(l.Hints.Merge.MergeKey) == 0):
		return fault.Dataf("every row is bad, and a load without rows would remove those of the table, so nothing was changed. The first: %s",
			cmp.Or(bad.First, "see "+l.Hints.Rejects.Table))
	}
	result.Rejected, result.RejectsTable = bad, l.Hints.Rejects.Table
	return l.Hints.Rejects.Check(bad, good)
}

// MayBeOneFile reports that a read has failed on bad input which, with more care, might have been rejected as a whole.
// It follows Abort.
func (l *Load) MayBeOneFile(err error) bool {
	return l.Hints.Rejects.On() && !l.AbsenceRemoves() && l.writeErr == nil && normalize.IsBadInput(err)
}

// HasBadRows reports that the load has met any, new or not. It follows Flush.
func (l *Load) HasBadRows() bool { return l.bad.Rejects+l.bad.again > 0 }
