package load

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/merging"
	"github.com/silt/silt/internal/load/rejects"
	"github.com/silt/silt/internal/load/staging"
)

// WriteRejects stages rows for the table of rejects.
func (l *Load) WriteRejects(ctx context.Context, table string, list []normalize.Reject) error {
	s, err := l.stager(ctx, journal.Table{Name: table, Rejects: true})
	if err != nil {
		return err
	}
	if err := s.write(ctx, rejects.Rows(list, clock.Now(ctx))); err != nil {
		return fmt.Errorf("table %s: %w", table, err)
	}
	return nil
}

// KnownRejects reads the table of rejects, which need not exist.
func (l *Load) KnownRejects(ctx context.Context, table string) (rejects.Known, error) {
	m, err := l.Member(ctx, table)
	if err != nil || m.Snap == nil || !rejects.IsTable(m.Snap.Metadata().Schema) {
		return rejects.Known{}, err
	}
	return rejects.ReadKnown(ctx, m.Snap, l.ReaderOf(m, m.Snap.Metadata()))
}

// WritePresent stages keys that the source has, though their rows are not loaded. A merge leaves their stored rows alone.
func (l *Load) WritePresent(ctx context.Context, keys arrow.RecordBatch) error {
	root := l.stagers[0]
	if root.present == nil {
		root.present = &stager{Member: root.Member, load: l, schema: arrow.NewSchema(nil, nil)}
	}
	return root.present.write(ctx, keys)
}

// Screen finds the root rows that their table, or a child table, would refuse.
func (l *Load) Screen(ctx context.Context, chunk normalize.Chunk) (normalize.Problems, error) {
	problems := normalize.Problems{}
	// A row that marks a delete is never stored.
	var deletes arrow.Array
	if l.opts.Disposition == journal.Merge && l.opts.Merge.HardDelete != "" {
		deletes = columns.Named(chunk.Root, l.opts.Merge.HardDelete)
	}
	note := func(root int32, problem error) {
		if problems[root] == nil && (deletes == nil || !columns.Marked(deletes, int(root))) {
			problems[root] = problem
		}
	}
	if err := l.stagers[0].screen(columns.Without(chunk.Root, DeletedColumn, normalize.ColumnUnchanged), note); err != nil {
		return nil, fmt.Errorf("table %s: %w", l.Table, err)
	}
	for _, child := range chunk.Children {
		// A table that is new has no rules, and must not be made for rows that may yet be rejected.
		if schema, err := l.Existing(ctx, child.Table); err != nil {
			return nil, err
		} else if schema == nil {
			continue
		}
		s, err := l.stager(ctx, journal.Table{Name: child.Table, Parent: child.Parent})
		if err != nil {
			return nil, err
		}
		err = s.screen(child.Rows, func(row int32, problem error) {
			note(child.RootRow[row], fmt.Errorf("table %s: %w", child.Table, problem))
		})
		if err != nil {
			return nil, fmt.Errorf("table %s: %w", child.Table, err)
		}
	}
	return problems, nil
}

func (s *stager) screen(b arrow.RecordBatch, note func(row int32, problem error)) error {
	if s.checker == nil {
		meta, fresh, err := s.startingMetadata()
		if err != nil {
			return err
		}
		unused, err := staging.NewFileWriter(s.load.Family, s.Member, s.part, meta, staging.FileOptions{Fresh: fresh})
		if err != nil {
			return err
		}
		s.checker = unused.Shaper
	}
	schema, err := tablewrite.Follow(s.checker.Layout().Schema, b.Schema())
	if err != nil {
		return err
	}
	s.checker.Retype(schema)
	// What is wrong even without rows is no row's fault.
	if err := s.checker.Learn(b.Schema()); err != nil {
		return err
	}
	return s.bisect(b, columns.Sequence(int(b.NumRows())), note)
}

// bisect narrows an error that names no row down to the rows that cause it.
func (s *stager) bisect(all arrow.RecordBatch, rows []int32, note func(row int32, problem error)) error {
	b := columns.Select(all, rows)
	err := s.checker.Check(b, func(row int, problem error) { note(rows[row], problem) })
	if opts := s.load.opts; err == nil && opts.Disposition == journal.Merge && s.Member == s.load.Root {
		_, err = merging.FitKeys(b, s.checker.Layout(), opts.Merge.Keys())
	}
	switch {
	case err == nil || len(rows) == 0 || !normalize.IsBadInput(err):
		return err
	case len(rows) == 1:
		note(rows[0], err)
		return nil
	}
	if err := s.bisect(all, rows[:len(rows)/2], note); err != nil {
		return err
	}
	return s.bisect(all, rows[len(rows)/2:], note)
}
