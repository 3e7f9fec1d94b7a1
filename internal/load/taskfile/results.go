package taskfile

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"iter"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/spill"
	"github.com/silt/silt/internal/delta/stage"
	"github.com/silt/silt/internal/delta/tablepath"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/load/exchange"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/txlog"
)

// Results holds one result for each task of a plan, in the order of the tasks.
type Results struct {
	Plan Plan
	All  []*Result
	// Steps has the outcomes of a merge's later rounds, and Work is the oldest of their tasks, or nil.
	Steps []journal.Step
	Work  *Work
	// disk has the results' lists of final files, and their parts of the source.
	disk spill.File
}

// Close frees the local disk.
func (rs *Results) Close() { rs.disk.Close() }

// shelve moves what grows with the number of files to the disk. It leaves an empty Part where there was one.
func (rs *Results) shelve(r *Result) (err error) {
	if r.Part != nil {
		r.part, err = rs.disk.Append(r.Part)
		r.Part = json.RawMessage{}
	}
	for i := 0; err == nil && i < len(r.Staged.Tables); i++ {
		if share := &r.Staged.Tables[i]; share.Final && len(share.Files) > 0 {
			share.List, err = journal.SpillFiles(&rs.disk, share.Files)
			share.Files = nil
		}
	}
	return err
}

// Collect reads results in any order. Of several for one task it takes the last of the latest round or, in a merge, the newest.
// Close must follow.
func Collect(ctx context.Context, lines iter.Seq[string]) (_ *Results, err error) {
	var results Results
	defer func() {
		if err != nil {
			results.Close()
		}
	}()
	var plan []byte
	// Thousands of results repeat a few schemas.
	schemas := map[string]string{}
	number := 0
	for r, err := range ahead.Map(ctx, lines, runtime.GOMAXPROCS(0), parseResult) {
		if number++; r == nil && err == nil {
			continue
		}
		var own []byte
		if err == nil {
			own, err = json.Marshal(r.Plan)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		if plan == nil {
			plan, results = own, Results{Plan: r.Plan, All: make([]*Result, r.Plan.Tasks)}
		} else if !bytes.Equal(own, plan) {
			return nil, fault.Dataf("line %d: the result is from another plan (%s) than those before it (%s); commit one plan at a time",
				number, r.Plan.ID, results.Plan.ID)
		}
		if r.Work != nil {
			if results.Steps = append(results.Steps, r.Steps...); results.Work == nil || r.Work.Began.Before(results.Work.Began) {
				results.Work = r.Work
			}
			continue
		}
		if r.Plan = results.Plan; r.Staged == nil {
			r.Staged = new(Staged)
		}
		for i := range r.Staged.Tables {
			share := &r.Staged.Tables[i]
			if _, known := schemas[share.Schema]; !known {
				schemas[share.Schema] = share.Schema
			}
			share.Schema = schemas[share.Schema]
		}
		if kept := results.All[r.Number-1]; kept == nil || cmp.Or(r.Round-kept.Round, r.Staged.Finished.Compare(kept.Staged.Finished)) >= 0 {
			results.All[r.Number-1] = r
			if err := results.shelve(r); err != nil {
				return nil, err
			}
		}
	}
	if plan == nil {
		return nil, fault.Dataf("there are no results; give the lines that silt stage printed, one for each task")
	}
	return &results, nil
}

// parseResult returns nil for a blank line.
func parseResult(_ context.Context, line string) (*Result, error) {
	if strings.TrimSpace(line) == "" {
		return nil, nil
	}
	r, err := parse(line, "result", "silt stage")
	if err != nil {
		return nil, err
	}
	if err := r.check(); err != nil || r.Digest == "" {
		return r, err
	}
	if digest, err := r.digest(); err != nil || digest != r.Digest {
		return nil, fault.Dataf("the result of task %d is damaged: it is not what silt stage printed; drop the line, and stage the task again", r.Number)
	}
	return r, nil
}

// Complete names the tasks that have no result.
func (rs *Results) Complete() error {
	var missing []int
	for i, r := range rs.All {
		if r == nil {
			missing = append(missing, i+1)
		}
	}
	if missing == nil {
		return nil
	}
	return fault.Dataf("the plan has %d tasks, and there is no result for %s; nothing was changed, so stage what is missing and commit all results again",
		len(rs.All), nameTasks(missing))
}

// nameTasks spells rising numbers, with runs of more than ten as ranges.
func nameTasks(numbers []int) string {
	const longRun = 10
	var parts []string
	for i := 0; i < len(numbers); i++ {
		end := i
		for end+1 < len(numbers) && numbers[end+1] == numbers[end]+1 {
			end++
		}
		if parts = append(parts, strconv.Itoa(numbers[i])); end-i >= longRun {
			parts[len(parts)-1], i = fmt.Sprintf("%d to %d", numbers[i], numbers[end]), end
		}
	}
	if len(numbers) == 1 {
		return "task " + parts[0]
	}
	return "tasks " + strings.Join(parts, ", ")
}

var errIsTask = fault.Dataf("the line is a task, not a result; give it to silt stage")

// check keeps a result from naming any table but the plan's, and any file but a staged one inside its table.
func (r *Result) check() error {
	if r.Plan.Compaction != nil {
		return r.checkRewritten()
	}
	if r.Work == nil && r.Staged == nil || r.Work != nil && r.Steps == nil {
		return errIsTask
	}
	damaged := func(format string, args ...any) error {
		return fault.Dataf("the result of task %d is damaged: %s; stage the task again", r.Number, fmt.Sprintf(format, args...))
	}
	if r.Work != nil {
		for _, step := range r.Steps {
			if path := strayPath(step); path != "" {
				return damaged("%q is not a file that it can have written", path)
			}
		}
		return nil
	}
	if tables := r.Staged.Tables; len(tables) == 0 || tables[0].Name != r.Plan.Table || tables[0].Parent != "" {
		return damaged("it is not for the table %s", r.Plan.Table)
	}
	known := map[string]bool{}
	for i, share := range r.Staged.Tables {
		isChild := !share.Rejects && known[share.Parent] && naming.IsChild(share.Name, r.Plan.Table)
		isRejects := share.Rejects && share.Name == r.Plan.Rejects.Table && share.Parent == ""
		if i > 0 && (known[share.Name] || !isChild && !isRejects) || i == 0 && share.Rejects {
			return damaged("%q is no child table of %s", share.Name, r.Plan.Table)
		}
		known[share.Name] = true
		for part := &share; part != nil; part = part.Present {
			if part.List != nil || part.Rows < 0 || (part.Rows > 0) != (len(part.Files) > 0) || part.Rows > 0 && part.Schema == "" ||
				part.Final && r.Plan.Merges() && !isRejects {
				return damaged("the files of %s do not match its rows", share.Name)
			}
			for _, f := range part.Files {
				if !isStagedPath(f.Path, part.Final) {
					return damaged("%q is not a staged file of %s", f.Path, share.Name)
				}
			}
		}
	}
	return nil
}

var vectorName = regexp.MustCompile(`^deletion_vector_[0-9a-f-]{36}\.bin$`)

// strayPath returns a file that a step names and no step writes, or "".
func strayPath(step journal.Step) string {
	for _, name := range []string{step.Exchange, step.Order} {
		if name != "" && !exchange.IsName(name) {
			return name
		}
	}
	written := map[string]bool{}
	for _, f := range step.Written {
		if written[f.Path] = true; !isStagedPath(strings.TrimPrefix(f.Path, "_change_data/"), true) && !vectorName.MatchString(f.Path) {
			return f.Path
		}
	}
	for _, f := range slices.Concat(step.Adds, step.Changes) {
		// A file that gets a deletion vector is compared with the table's.
		if !written[f.Path] && f.DeletionVector == nil {
			return cmp.Or(f.Path, "/")
		}
	}
	return ""
}

func isStagedPath(path string, final bool) bool {
	name := txlog.File{Path: path}.Name()
	if !fs.ValidPath(name) || strings.Contains(name, `\`) || tablepath.Encode(name) != path || !stage.IsOwnName(name) {
		return false
	}
	if !final {
		name, staged := strings.CutPrefix(name, journal.StagedFolder)
		return staged && !strings.Contains(name, "/")
	}
	folders := strings.Split(name, "/")
	return !slices.ContainsFunc(folders[:len(folders)-1], func(folder string) bool { return !strings.Contains(folder, "=") })
}

// Rows counts the staged rows of the root table.
func (rs *Results) Rows() (rows int64) {
	for _, r := range rs.All {
		rows += r.Staged.Tables[0].Rows
	}
	return rows
}

// Read counts the root rows that the tasks have read.
func (rs *Results) Read() (rows int64) {
	for _, r := range rs.All {
		rows += r.Staged.Read
	}
	return rows
}

// Report adds up the tasks' reports.
func (rs *Results) Report() Report {
	const mostWarnings = 40
	sum := Report{Variants: map[string]map[string]int64{}}
	for _, r := range rs.All {
		report := r.Staged.Report
		sum.DiscardedRows += report.DiscardedRows
		sum.DiscardedValues += report.DiscardedValues
		sum.FirstDiscard = cmp.Or(sum.FirstDiscard, report.FirstDiscard)
		sum.Filtered += report.Filtered
		sum.Rejected.Add(report.Rejected)
		sum.CutTimestamps += report.CutTimestamps
		sum.EmptyPartitionValues += report.EmptyPartitionValues
		for table, columns := range report.Variants {
			if sum.Variants[table] == nil {
				sum.Variants[table] = map[string]int64{}
			}
			for column, n := range columns {
				sum.Variants[table][column] += n
			}
		}
		for _, warning := range slices.Concat(r.Warnings, report.Warnings) {
			if len(sum.Warnings) < mostWarnings && !slices.Contains(sum.Warnings, warning) {
				sum.Warnings = append(sum.Warnings, warning)
			}
		}
	}
	return sum
}

// TaskOf returns the number of the task that staged a file, or 0.
func (rs *Results) TaskOf(ctx context.Context, name string) int {
	for _, r := range rs.All {
		for _, share := range r.Staged.Tables {
			share, _ := share.Unlist(ctx) // The caller has a worse error to tell.
			if slices.ContainsFunc(share.Files, func(f journal.File) bool { return txlog.File{Path: f.Path}.Name() == name }) {
				return r.Number
			}
		}
	}
	return 0
}
