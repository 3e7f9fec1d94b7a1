package merging

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/txlog"
)

// takeSteps keeps those of the record's steps whose files no vacuum has taken. The order in which they came makes no difference.
func (s *Spread) takeSteps(ctx context.Context) error {
	const inFlight = 32
	var steps []*journal.Step
	for _, step := range s.Record.Spread.Steps {
		if s.tables[step.Table] != nil {
			steps = append(steps, &step)
		}
	}
	// One listing finds all data files of a table. Only if one is gone is each asked for.
	listed := map[string]bool{}
	for _, t := range s.Tables {
		files := slices.DeleteFunc(s.Record.Spread.Written(t.Name), func(f journal.File) bool { return f.Size == 0 })
		err := cmp.Or(staging.CheckFiles(ctx, t.Store, files), staging.CheckHorizon(t.Member, files))
		if _, gone := errors.AsType[*family.GoneError](err); err != nil && !gone {
			return err
		}
		listed[t.Name] = err == nil
	}
	check := func(ctx context.Context, step *journal.Step) (*journal.Step, error) {
		err := s.checkFiles(ctx, step, listed[step.Table])
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		return step, err
	}
	for step, err := range ahead.Map(ctx, slices.Values(steps), inFlight, check) {
		if err != nil {
			return err
		}
		if step != nil {
			s.done[step.Key] = append(s.done[step.Key], step)
		}
	}
	for _, attempts := range s.done {
		slices.SortFunc(attempts, func(a, b *journal.Step) int { return cmp.Compare(a.Exchange, b.Exchange) })
	}
	return nil
}

func (s *Spread) checkFiles(ctx context.Context, step *journal.Step, listed bool) error {
	if step.Exchange != "" {
		if _, err := s.Root.Store.Stat(ctx, step.Exchange); err != nil {
			return err
		}
	}
	t := s.named(step.Table)
	for _, f := range step.Written {
		if t == nil || listed && f.Size > 0 {
			continue
		}
		o, err := t.Store.Stat(ctx, txlog.File{Path: f.Path}.Name())
		if err != nil {
			return err
		}
		if f.Modified = o.Modified; f.Size > 0 && f.Size != o.Size {
			return fs.ErrNotExist
		}
		if err := staging.CheckHorizon(t.Member, []journal.File{f}); err != nil {
			return err
		}
	}
	return nil
}

// fits reports that a step with the key of o is whole, and that its files suit the table as it is now.
func (t *spreadTable) fits(o *order, step *journal.Step) bool {
	const sumBytes = 16
	switch {
	case o.OnlySum:
		return len(step.Sum) == sumBytes
	case o.Kind != removing && o.Kind != adding:
		return true
	case step.Before == nil:
		return false
	}
	digests, paths := map[string]bool{}, map[string]bool{}
	for _, f := range o.Files {
		digests[fileDigest(f)], paths[f.Path] = true, true
	}
	if slices.ContainsFunc(step.Removes, func(d string) bool { return !digests[d] }) ||
		slices.ContainsFunc(step.Adds, func(f txlog.File) bool { return f.DeletionVector != nil && !paths[f.Path] }) {
		return false
	}
	before := *step.Before
	if !slices.Equal(before.PartitionBy, t.layout.PartitionBy) || !maps.Equal(shaping(before.Properties), shaping(t.layout.Properties)) {
		return false
	}
	if before.Schema == t.layout.Schema {
		return true
	}
	meta, err := metadataOf(before)
	return err == nil && tablewrite.Accepts(t.meta, meta) && !slices.ContainsFunc(meta.Schema.Fields(), func(f arrow.Field) bool { return !t.meta.Schema.HasField(f.Name) })
}

// shaping picks the properties that decide which files a merge must write, and what they may hold.
func shaping(properties map[string]string) map[string]string {
	picked := maps.Clone(properties)
	maps.DeleteFunc(picked, func(key, _ string) bool {
		return !strings.HasPrefix(key, property.ConstraintPrefix) && !slices.Contains([]string{
			property.ChangeDataFeed, property.DeletionVectors, property.ColumnMapping, property.RowTracking, property.RowIDColumn, property.RowVersionColumn,
		}, key)
	})
	return picked
}
