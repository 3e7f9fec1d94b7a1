package taskfile

import (
	"slices"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/delta/maintain"
	"github.com/silt/silt/txlog"
)

// Compaction makes a plan one that rewrites a table's files, and loads nothing.
type Compaction struct {
	ZOrder     []string `json:"z_order,omitempty"`
	Where      string   `json:"where,omitempty"`
	TargetSize int64    `json:"target_size,omitempty"`
}

// Options returns c as package maintain takes it.
func (c *Compaction) Options() maintain.CompactOptions {
	return maintain.CompactOptions{ZOrder: c.ZOrder, Where: c.Where, TargetSize: c.TargetSize}
}

func (t *Task) isCompaction() bool {
	return t.Work == nil && t.Plan.RootID != "" && t.Plan.Compaction.TargetSize >= 0 && !slices.ContainsFunc(t.Shares, func(s maintain.Share) bool {
		return len(s.Files) == 0 || s.Slice < 0 || s.Slice >= s.Slices
	})
}

func (r *Result) checkRewritten() error {
	if r.Rewritten == nil {
		return errIsTask
	}
	stray := func(f txlog.File) bool { return !isStagedPath(f.Path, true) || f.DeletionVector != nil }
	if outputs := r.Rewritten.Outputs; len(outputs) != len(r.Shares) || slices.ContainsFunc(slices.Concat(outputs...), stray) {
		return fault.Dataf("the result of task %d is damaged: its files are not those of a compaction; stage the task again", r.Number)
	}
	return nil
}

// Again returns the tasks at some places of All, to be staged once more, and their names.
func (rs *Results) Again(places []int) (tasks []*Task, names string) {
	var numbers []int
	for _, i := range places {
		task := rs.All[i].Task
		task.Round++
		tasks, numbers = append(tasks, &task), append(numbers, task.Number)
	}
	return tasks, nameTasks(numbers)
}
