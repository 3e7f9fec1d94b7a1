package scan

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/txlog"
)

// The columns that the change data feed adds to a table's.
const (
	ChangeType      = "_change_type"
	CommitVersion   = "_commit_version"
	CommitTimestamp = "_commit_timestamp"
)

const commitsInFlight = 8

// ChangeSchema is the schema of what Changes yields.
func (t Table) ChangeSchema() *arrow.Schema {
	return arrow.NewSchema(append(t.Metadata.Schema.Fields(),
		arrow.Field{Name: ChangeType, Type: arrow.BinaryTypes.String, Nullable: true},
		arrow.Field{Name: CommitVersion, Type: arrow.PrimitiveTypes.Int64},
		arrow.Field{Name: CommitTimestamp, Type: arrow.FixedWidthTypes.Timestamp_us},
	), nil)
}

// change is a file whose rows, or some of them, a commit changed.
type change struct {
	file txlog.File
	// kind is empty for a change data file, which has it as a column.
	kind string
	// other is the same file on the commit's other side. Only the rows that it deletes and file does not have changed.
	other *txlog.File
}

// Changes yields the change data feed of the versions from and to and all between, in order of version, with
// the columns of t.Metadata. A commit or a file that has been deleted is an error that matches fs.ErrNotExist.
func (t Table) Changes(ctx context.Context, log *txlog.Log, from, to int64) iter.Seq2[arrow.RecordBatch, error] {
	return ahead.Try(func(yield func(arrow.RecordBatch) bool) error {
		if !property.Bool(t.Metadata.Configuration, property.ChangeDataFeed) {
			return fault.Configf("%s has no change data feed: its property %s is not true", t.Store.URL(), property.ChangeDataFeed)
		}
		if from < 0 {
			return fault.Configf("there is no version %d: versions start at 0", from)
		}
		if from > to {
			return nil
		}
		recording := true
		// After log cleanup the first commits can outlive the means to build their snapshot.
		if first, err := log.AtVersion(ctx, from); err == nil {
			recording = property.Bool(first.Metadata().Configuration, property.ChangeDataFeed)
		} else if !errors.Is(err, fault.ErrConfig) {
			return err
		}
		versions := func(yield func(int64) bool) {
			for version := from; version <= to && yield(version); version++ {
			}
		}
		for commit, err := range ahead.Map(ctx, versions, commitsInFlight, log.ReadCommit) {
			if err != nil {
				return explainGap(err)
			}
			if commit.Metadata != nil {
				recording = property.Bool(commit.Metadata.Configuration, property.ChangeDataFeed)
			}
			changes, err := t.changesOf(ctx, log, commit, recording)
			if err != nil {
				return err
			}
			var largest int64
			for _, c := range changes {
				largest = max(largest, c.file.Size)
			}
			each := t
			width := each.divideMemory(len(changes), largest)
			read := func(ctx context.Context, c change) iter.Seq2[arrow.RecordBatch, error] {
				return each.readChange(ctx, commit, c)
			}
			for batch, err := range ahead.Chain(ctx, slices.Values(changes), width, 1, read) {
				if err != nil || !yield(batch) {
					return explainGap(err)
				}
			}
		}
		return nil
	})
}

func explainGap(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the change data feed has a gap, as vacuum or log cleanup leaves: %w", err)
	}
	return err
}

// changesOf lists deletions before insertions, so that applying them in order gives the table.
func (t Table) changesOf(ctx context.Context, log *txlog.Log, commit txlog.Commit, recording bool) ([]change, error) {
	var changes []change
	for _, f := range commit.Changes {
		changes = append(changes, change{file: f})
	}
	if changes != nil {
		return changes, nil
	}
	rearranges := func(f txlog.File) bool { return !f.DataChange }
	adds, removes := slices.DeleteFunc(commit.Adds, rearranges), slices.DeleteFunc(commit.Removes, rearranges)
	if len(removes) > 0 && !recording {
		return nil, fault.Configf("version %d of %s changed rows while %s was off; start the feed at a later version",
			commit.Version, t.Store.URL(), property.ChangeDataFeed)
	}
	if err := t.completeRemoves(ctx, log, commit.Version, removes); err != nil {
		return nil, err
	}
	added, removed := byName(adds), byName(removes)
	for _, f := range removes {
		changes = append(changes, change{f, "delete", added[f.Name()]})
	}
	for _, f := range adds {
		changes = append(changes, change{f, "insert", removed[f.Name()]})
	}
	return changes, nil
}

func byName(files []txlog.File) map[string]*txlog.File {
	index := make(map[string]*txlog.File, len(files))
	for i, f := range files {
		index[f.Name()] = &files[i]
	}
	return index
}

// completeRemoves finds the partition values that a remove action may leave out.
func (t Table) completeRemoves(ctx context.Context, log *txlog.Log, version int64, removes []txlog.File) error {
	if len(t.Metadata.PartitionColumns) == 0 || !slices.ContainsFunc(removes, func(f txlog.File) bool { return f.PartitionValues == nil }) {
		return nil
	}
	before, err := log.AtVersion(ctx, version-1)
	if err != nil {
		return err
	}
	removed := byName(removes)
	for f, err := range before.Files(ctx) {
		if err != nil {
			return err
		}
		if r := removed[f.Name()]; r != nil {
			r.PartitionValues, r.Size = f.PartitionValues, f.Size
		}
	}
	return nil
}

func (t Table) readChange(ctx context.Context, commit txlog.Commit, c change) iter.Seq2[arrow.RecordBatch, error] {
	return ahead.Try(func(yield func(arrow.RecordBatch) bool) error {
		schema := t.ChangeSchema()
		if t = t.AsOf(commit.Version); c.kind == "" {
			t.Metadata.Schema = arrow.NewSchema(t.ChangeSchema().Fields()[:schema.NumFields()-2], nil)
		}
		var o FileOptions
		var changed *roaring64.Bitmap
		if c.other != nil {
			own, err := t.Deleted(ctx, c.file)
			if err != nil {
				return err
			}
			if changed, err = t.Deleted(ctx, *c.other); err != nil {
				return err
			}
			if changed.AndNot(own); changed.IsEmpty() {
				return nil
			}
			o.KeepDeleted = true
		}
		for read, err := range t.ReadFile(ctx, c.file, o) {
			if err != nil {
				return err
			}
			batch := read.RecordBatch
			if changed != nil {
				batch = pick(batch, read.First, changed, true)
			}
			arrays, rows := slices.Clone(batch.Columns()), int(batch.NumRows())
			if c.kind != "" {
				arrays = append(arrays, columns.Text(c.kind, rows))
			}
			arrays = append(arrays,
				columns.Of(arrow.PrimitiveTypes.Int64, slices.Repeat([]int64{commit.Version}, rows)),
				columns.Of(arrow.FixedWidthTypes.Timestamp_us, slices.Repeat([]int64{commit.Time.UnixMicro()}, rows)))
			if rows > 0 && !yield(array.NewRecordBatch(schema, arrays, batch.NumRows())) {
				return nil
			}
		}
		return nil
	})
}
