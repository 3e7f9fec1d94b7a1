package maintain

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/delta/tablepath"
	"github.com/silt/silt/txlog"
)

// Problem is something that is wrong with a file.
type Problem struct {
	Path, Text string
}

// Verified is what a verification looked at and found. Version is -1 if the log cannot be read.
type Verified struct {
	Version  int64
	Live     Tally
	Rows     int64
	Problems []Problem
}

// Verify checks the log for gaps, and reads every live file. A dry run only counts them.
// The error is for what kept it from looking.
func Verify(ctx context.Context, target Target, dryRun bool, report Progress) (Verified, error) {
	t, result := open(target), Verified{Version: -1}
	// damage notes an error that is the table's fault, and returns any other.
	damage := func(err error) error {
		if ctx.Err() != nil || errors.Is(err, txlog.ErrNoTable) || errors.Is(err, fault.ErrUnsupported) || errors.Is(err, fs.ErrPermission) {
			return err
		}
		result.Problems = append(result.Problems, Problem{strings.TrimSuffix(logFolder, "/"), err.Error()})
		return nil
	}
	var err error
	if result.Problems, err = t.findGaps(ctx); err != nil {
		return result, err
	}
	snap, err := t.log.Latest(ctx)
	if err != nil {
		err = damage(err)
		return result, err
	}
	result.Version = snap.Version()
	var largest int64
	for f, err := range snap.Files(ctx) {
		if err != nil {
			err = damage(err)
			return result, err
		}
		result.Live.add(f.Size)
		largest = max(largest, f.Size)
	}
	if dryRun {
		return result, nil
	}
	for _, err := range t.log.History(ctx) {
		if err != nil {
			if err = damage(err); err != nil {
				return result, err
			}
		}
	}
	err = t.verifyFiles(ctx, snap, largest, &meter{report: report, total: result.Live.Bytes}, &result)
	return result, err
}

// findGaps looks between the oldest commit and the newest. Log cleanup removes only from the start,
// and a purge that was interrupted from anywhere before its own commit.
func (t table) findGaps(ctx context.Context) (problems []Problem, err error) {
	previous, purged := int64(-1), sync.OnceValue(func() int64 { return t.lastPurge(ctx) })
	for o, err := range t.store.List(ctx, logFolder+"0", "") {
		if err != nil {
			return nil, err
		}
		digits, isJSON := strings.CutSuffix(strings.TrimPrefix(o.Name, logFolder), ".json")
		version, err := strconv.ParseInt(digits, 10, 64)
		if !isJSON || len(digits) != 20 || err != nil {
			continue
		}
		if first := previous + 1; previous >= 0 && version > first && version > purged() {
			text := fmt.Sprintf("the log has a gap: version %d is missing", first)
			if version > first+1 {
				text = fmt.Sprintf("the log has a gap: versions %d to %d are missing", first, version-1)
			}
			problems = append(problems, Problem{fmt.Sprintf("%s%020d.json", logFolder, first), text})
		}
		previous = version
	}
	return problems, nil
}

func (t table) verifyFiles(ctx context.Context, snap *txlog.Snapshot, largest int64, progress *meter, result *Verified) error {
	type verdict struct {
		file     txlog.File
		rows     int64
		problems []string
	}
	width, each := divideAmongFiles(t.Memory.For(budget.Verifying).Bytes(), largest)
	reader := t.reader(snap.Metadata(), each)
	var logErr error
	files := func(yield func(txlog.File) bool) {
		for f, err := range snap.Files(ctx) {
			logErr = err
			if err != nil || !yield(f) {
				return
			}
		}
	}
	for v, err := range ahead.Map(ctx, files, width, func(ctx context.Context, f txlog.File) (verdict, error) {
		rows, problems, err := verifyFile(ctx, reader, f)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			problems, err = append(problems, "missing: "+err.Error()), nil
		case errors.Is(err, fault.ErrData):
			problems, err = append(problems, "unreadable: "+err.Error()), nil
		}
		return verdict{f, rows, problems}, err
	}) {
		if err != nil {
			return err
		}
		result.Rows += v.rows
		for _, text := range v.problems {
			result.Problems = append(result.Problems, Problem{v.file.Name(), text})
		}
		progress.advance(v.file.Size)
	}
	return logErr
}

// keepsStats is false for a table that asks for checkpoints without any statistics.
func keepsStats(m txlog.Metadata) bool {
	return !property.Off(m.Configuration, property.StatsAsJSON) || !property.Off(m.Configuration, property.StatsAsStruct)
}

func verifyFile(ctx context.Context, reader scan.Table, f txlog.File) (rows int64, problems []string, err error) {
	store, name, err := tablepath.Locate(ctx, reader.Store, reader.Resolve, f.Path)
	if err != nil {
		return 0, nil, err
	}
	o, err := store.Stat(ctx, name)
	if err != nil {
		return 0, nil, err
	}
	if o.Size != f.Size {
		problems = append(problems, fmt.Sprintf("its size is %d bytes, and the log says %d", o.Size, f.Size))
	}
	claims := claimsOf(reader, f)
	// Without statistics the reader leaves the row count to be judged here.
	plain := f
	plain.Size, plain.Stats = o.Size, ""
	for b, err := range reader.ReadFile(ctx, plain, scan.FileOptions{}) {
		if err != nil {
			return rows, problems, err
		}
		rows += b.NumRows()
		for _, c := range claims {
			c.check(b.RecordBatch)
		}
	}
	stored := rows
	if hasVector(f) {
		stored += f.DeletionVector.Cardinality
	}
	if logged, ok := scan.Rows(f); ok && logged != stored {
		problems = append(problems, fmt.Sprintf("it has %d rows, and the log says %d", stored, logged))
	} else if !ok && hasVector(f) && keepsStats(reader.Metadata) {
		problems = append(problems, "it has a deletion vector, and the log lacks the number of rows that other engines need with one; compact mends it")
	}
	for _, c := range claims {
		problems = slices.Concat(problems, c.problems())
	}
	return rows, problems, nil
}
