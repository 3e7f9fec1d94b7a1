// Package taskfile holds the lines that silt plan, stage and commit pass to each other, and unites the results.
package taskfile

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"time"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/batch/spill"
	"github.com/silt/silt/internal/delta/maintain"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/cursor"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/merging"
	"github.com/silt/silt/internal/load/rejects"
	"github.com/silt/silt/merge"
)

// Format is the version of the tasks and results that this code writes.
const Format = 1

// WorkFormat is that of a task with Work or a Compaction, and of its result. A silt that knows only Format would stage nothing for it.
const WorkFormat = 2

// MaxTasks bounds the size of a plan.
const MaxTasks = 1_000_000

// Plan is what all tasks of a load have in common. It is all that a commit needs beside their files.
type Plan struct {
	ID       string    `json:"id"`
	Tasks    int       `json:"tasks"`
	Made     time.Time `json:"made"`
	LoadID   string    `json:"load_id"`
	Pipeline string    `json:"pipeline"`
	Dataset  string    `json:"dataset"`
	Resource string    `json:"resource"`
	Table    string    `json:"table"`
	TableURL string    `json:"table_url,omitempty"`
	// RootID is the table's id, or empty if there was no table.
	RootID string `json:"root_id,omitempty"`
	// Settings is a digest of the settings that shape the rows.
	Settings string `json:"settings"`
	// Key makes the load happen once: the user's load key, or else one made from ID.
	Key         string              `json:"key"`
	Disposition journal.Disposition `json:"disposition"`
	Refresh     bool                `json:"refresh,omitempty"`
	Merge       merge.Spec          `json:"merge,omitzero"`
	Rules       journal.MergeRules  `json:"rules,omitzero"`
	AllowEmpty  bool                `json:"allow_empty,omitempty"`
	ClusterBy   []string            `json:"cluster_by,omitempty"`
	Rejects     rejects.Policy      `json:"rejects,omitzero"`

	// CursorColumn is the incremental_key. Start and End are the interval of a backfill.
	CursorColumn string `json:"cursor_column,omitempty"`
	Start        string `json:"interval_start,omitempty"`
	End          string `json:"interval_end,omitempty"`
	// Cursor is where the load starts, and State a digest of what was stored for the resource then.
	Cursor cursor.Stored `json:"cursor,omitzero"`
	State  string        `json:"state,omitempty"`
	// Values are the source's own after the load, and ValuesMoved says that they differ from those before.
	Values      map[string]json.RawMessage `json:"values,omitempty"`
	ValuesMoved bool                       `json:"values_moved,omitempty"`

	// Order lists the columns of the first rows, by table.
	Order map[string][]string `json:"order,omitempty"`
	// Types has the types that the first rows gave to new columns.
	Types Types `json:"types,omitempty"`

	// Compaction is set for a plan that is no load. It has none of the fields that describe one.
	Compaction *Compaction `json:"compaction,omitempty"`
}

// Replaces reports that the load takes the place of all rows.
func (p Plan) Replaces() bool { return p.Refresh || p.Disposition == journal.Replace }

// Merges reports that the commit chooses rows that leave, as it also does for replace_where.
func (p Plan) Merges() bool { return p.Disposition == journal.Merge || p.Rules.Where != "" }

func (p Plan) isLoad() bool {
	return p.Key != "" && p.LoadID != "" && p.Table != "" &&
		(p.Disposition == journal.Append || p.Disposition == journal.Replace || p.Disposition == journal.Merge && p.Merge.Validate() == nil)
}

// Task is one line of silt plan.
type Task struct {
	Format int `json:"format"`
	// Number counts from 1.
	Number int `json:"task"`
	// Round counts how often a commit has sent the task back. The result of the latest round is taken.
	Round int  `json:"round,omitempty"`
	Plan  Plan `json:"plan"`
	// Part is the source's own. It is empty if the load's key was used already.
	Part json.RawMessage `json:"part,omitempty"`
	// Files is this task's share of the source files to remember, and Replaced their earlier versions.
	Files    journal.FileSet `json:"files,omitempty"`
	Replaced journal.FileSet `json:"replaced,omitempty"`
	// Types and Ties are what a commit has learnt from the other tasks.
	Types Types        `json:"types,omitempty"`
	Ties  cursor.Tally `json:"ties,omitempty"`
	// Warnings are the plan's, in its first task.
	Warnings []string `json:"warnings,omitempty"`
	// Work is set for a task of a merge's later rounds. Its Number counts within its round.
	Work *Work `json:"work,omitempty"`
	// Shares are the task's in a compaction.
	Shares []maintain.Share `json:"shares,omitempty"`
}

// Work is a share of the matching and writing of a merge.
type Work struct {
	merging.Task
	// Shares and Began are those of the commit that printed the first such tasks. Began is the time of scd2.
	Shares int       `json:"shares"`
	Began  time.Time `json:"began"`
}

// Result is one line of silt stage. It repeats its task, so that a commit can send that back.
type Result struct {
	Task
	Staged *Staged `json:"staged,omitempty"`
	// Steps takes the place of Staged for a task with Work.
	Steps []journal.Step `json:"steps,omitempty"`
	// Rewritten does so in a compaction.
	Rewritten *maintain.Rewritten `json:"rewritten,omitempty"`
	// Digest covers those three. The results of older versions have none.
	Digest string `json:"digest,omitempty"`
	// part is where Collect has put Part.
	part spill.Extent
}

// Staged is what one task has written and found.
type Staged struct {
	// Tables starts with the root.
	Tables []journal.Table `json:"tables"`
	// Chosen has the types that the task gave to columns itself.
	Chosen Types `json:"chosen,omitempty"`
	// Highest is the highest cursor value that the task has loaded, if that is above the plan's, and HighestType its type.
	Highest     *string      `json:"highest,omitempty"`
	HighestType string       `json:"highest_type,omitempty"`
	Ties        cursor.Tally `json:"ties,omitempty"`
	// Read counts the root rows before any was left out.
	Read int64 `json:"read,omitempty"`
	// Files has more source files to remember, and Unloaded those of the plan that are not to be.
	Files    journal.FileSet `json:"files,omitempty"`
	Unloaded journal.FileSet `json:"unloaded,omitempty"`
	// Variants is journal.Record.Variants.
	Variants bool   `json:"variants,omitempty"`
	Report   Report `json:"report,omitzero"`
	// Finished is set for a merge, whose rounds must all take the same of a task's several results.
	Finished time.Time `json:"finished,omitzero"`
}

// Report is the part of a load's summary that comes from reading.
type Report struct {
	DiscardedRows        int64                       `json:"discarded_rows,omitempty"`
	DiscardedValues      int64                       `json:"discarded_values,omitempty"`
	FirstDiscard         string                      `json:"first_discard,omitempty"`
	Variants             map[string]map[string]int64 `json:"variants,omitempty"`
	Filtered             int64                       `json:"filtered,omitempty"`
	CutTimestamps        int64                       `json:"cut_timestamps,omitempty"`
	EmptyPartitionValues int64                       `json:"empty_partition_values,omitempty"`
	Rejected             rejects.Tally               `json:"rejected,omitzero"`
	Warnings             []string                    `json:"warnings,omitempty"`
}

// Types holds a schema in Delta's JSON for each table.
type Types map[string]string

// TypesOf spells pins.
func TypesOf(pins normalize.Pins) (Types, error) {
	types := Types{}
	for table, schema := range pins {
		var err error
		if types[table], err = deltaschema.Format(schema); err != nil {
			return nil, err
		}
	}
	return types, nil
}

// Pins returns the types that a task must use.
func (t *Task) Pins() (normalize.Pins, error) {
	pins := normalize.Pins{}
	for _, types := range []Types{t.Plan.Types, t.Types} {
		for table, text := range types {
			schema, err := deltaschema.Parse(text)
			if err != nil {
				return nil, fault.Dataf("the task's types are damaged: %v; use a line of silt plan as it is", err)
			}
			pins[table] = joined(pins[table], schema.Fields()...)
		}
	}
	return pins, nil
}

// Digest stands for some text in a plan. That of none is empty.
func Digest(text []byte) string {
	if len(text) == 0 {
		return ""
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}

// Line spells a task or a result, without a line break.
func Line[T Task | Result](v *T) (string, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return string(bytes.TrimSuffix(text.Bytes(), []byte{'\n'})), err
}

// Seal spells a result with its digest, which is that of the values as a commit will read them.
func (r *Result) Seal() (string, error) {
	var read Result
	line, err := Line(r)
	if err == nil {
		err = json.Unmarshal([]byte(line), &read)
	}
	if err == nil {
		r.Digest, err = read.digest()
	}
	if err != nil {
		return "", err
	}
	return Line(r)
}

// digest does not depend on the line's spelling, which a scheduler may change by decoding and encoding it.
func (r *Result) digest() (string, error) {
	text, err := json.Marshal(Result{Staged: r.Staged, Steps: r.Steps, Rewritten: r.Rewritten})
	return Digest(text), err
}

// ParseTask reads a line of silt plan.
func ParseTask(line string) (*Task, error) {
	r, err := parse(line, "task", "silt plan")
	if err != nil {
		return nil, err
	}
	if r.Staged != nil || r.Steps != nil || r.Rewritten != nil {
		return nil, fault.Dataf("the line is a result, not a task; give it to silt commit")
	}
	return &r.Task, nil
}

// ReadsSource reports a task that needs the plan's resource.
func (t *Task) ReadsSource() bool { return t.Work == nil && t.Plan.Compaction == nil }

// inRound is the most tasks that the task's round can have.
func (t *Task) inRound() int {
	if t.Work != nil && t.Work.Shares <= MaxTasks && t.Plan.Merges() {
		return t.Work.Shares
	}
	if t.Work != nil {
		return 0
	}
	return t.Plan.Tasks
}

func parse(line, what, from string) (*Result, error) {
	r := new(Result)
	// A field of another type leaves the others decoded, so a newer format is still told from damage.
	err := json.Unmarshal([]byte(line), r)
	newest := WorkFormat
	if r.ReadsSource() {
		newest = Format
	}
	switch p := r.Plan; {
	case r.Format > newest:
		return nil, fault.Unsupportedf("the %s has format %d, and this silt reads up to %d; use one version of silt for all steps", what, r.Format, newest)
	case err != nil:
		return nil, fault.Dataf("the %s is cut short or damaged: %v; use a whole line of %s", what, err, from)
	case r.Format < 1 || p.ID == "" || p.Tasks < 1 || p.Tasks > MaxTasks || r.Number < 1 || r.Number > r.inRound() ||
		p.Compaction == nil && !p.isLoad() || p.Compaction != nil && !r.isCompaction():
		return nil, fault.Dataf("the line is no %s; use a whole line of %s", what, from)
	}
	return r, nil
}
