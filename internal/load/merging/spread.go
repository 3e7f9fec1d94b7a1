package merging

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/load/exchange"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/internal/sql/expr"
	"github.com/silt/silt/txlog"
)

// Spread is a merge that is done in steps, which any machine can carry out.
//
// The steps follow from the record and the tables as they are now, and each has a key that stands for all its input.
// One whose key has an outcome is done. So a result that is lost, repeated or overtaken by another writer needs no
// rule of its own: the steps whose input has changed are simply missing.
type Spread struct {
	*Merge
	scene scene
	// tables has those of the merge, and the children that are compared though they have committed the record.
	tables   map[string]*spreadTable
	compared []string
	// parents has the tables with children, even if those have committed the record, so that their steps keep their keys.
	parents map[string]bool
	done    map[string][]*journal.Step
	missing []*order
	// unchanged says that the merge would put back exactly the rows that it takes out.
	unchanged bool
}

// spreadTable is what the steps of one table need, and what they have done.
type spreadTable struct {
	name   string
	parent string
	staged *staging.Reader
	// stagedFiles is empty until stagedDigest has been called.
	stagedFiles string
	// meta has all columns that the load brings.
	meta   txlog.Metadata
	layout journal.Layout
	// files may hold a match, as reads says.
	files []txlog.File
	reads func(txlog.File) bool

	removes, adds []finished
	// mayLose is false if no row leaves, and decided says that removes is complete.
	mayLose, decided bool
	// searched says that the files of a child table have been matched.
	searched bool
}

// finished is an order with its outcome, which is nil while it is missing.
type finished struct {
	*order
	step *journal.Step
}

// PendingError has the tasks that must be run before a merge can go on.
type PendingError struct {
	Tasks []Task
	// Doing says what they are for.
	Doing string
}

func (e *PendingError) Error() string { return "tasks are needed to " + e.Doing }

// Spread takes the place of Match for a record with steps. It hands out those that are missing, as a *PendingError,
// or else runs them. It returns nil for a merge that Match must do.
func (m *Merge) Spread(ctx context.Context) (*Spread, error) {
	r := m.Record
	if r.Spread == nil || m.idle() {
		return nil, nil
	}
	if reason := m.cannotSpread(); reason != "" {
		m.warnAlone(ctx, reason)
		return nil, nil
	}
	s := &Spread{Merge: m, tables: map[string]*spreadTable{}, done: map[string][]*journal.Step{}}
	if err := s.survey(ctx); err != nil {
		return nil, err
	}
	if err := s.takeSteps(ctx); err != nil {
		return nil, err
	}
	for s.schedule(); len(s.missing) > 0; s.schedule() {
		if r.Spread.Tasks > 0 && r.Number == 0 {
			return nil, s.handOut(ctx)
		}
		for _, o := range s.missing {
			step, err := s.scene.run(ctx, m.Family, o)
			if err != nil {
				return nil, err
			}
			r.Spread.Steps, s.done[o.Key] = append(r.Spread.Steps, step), []*journal.Step{&step}
		}
	}
	for _, t := range s.tables {
		grown, err := t.takeMarks()
		if grown {
			m.warnAlone(ctx, "another writer has given one of its columns another type")
		}
		if grown || err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (m *Merge) cannotSpread() string {
	rules := m.Record.Rules
	switch {
	case rules.FromCursor || rules.Sieved || rules.Retracts:
		return "it has only the changes of its source"
	case !m.Tables[0].Staged.Sliceable():
		return "its results do not count the rows of each file"
	case slices.ContainsFunc(m.Tables[1:], func(t *Table) bool { return len(tablewrite.IdentityColumns(t.Meta.Schema)) > 0 }):
		return "a child table has an identity column"
	}
	return ""
}

func (m *Merge) warnAlone(ctx context.Context, reason string) {
	slog.WarnContext(ctx, "the merge runs on this machine alone, since "+reason, "table", m.Table)
}

// survey finds the metadata and the files of each table.
func (s *Spread) survey(ctx context.Context) error {
	s.scene = scene{Record: *s.Record, Shares: s.Record.Spread.Shares}
	s.scene.Record.Tables, s.scene.Record.Spread, s.scene.Record.Change = nil, nil, journal.Change{}
	parents, err := s.Children(ctx)
	if err != nil {
		return err
	}
	for _, part := range s.Record.Tables {
		parents[part.Name] = part.Parent
	}
	s.parents = map[string]bool{}
	for _, parent := range parents {
		s.parents[parent] = true
	}
	for _, t := range s.Tables {
		meta, err := s.finalMetadata(ctx, t)
		if err == nil {
			err = s.addTable(t.Staged, meta)
		}
		if err == nil {
			err = s.findFiles(ctx, t, s.tables[t.Name])
		}
		if err != nil {
			return fmt.Errorf("table %s: %w", t.Name, err)
		}
	}
	if root := s.Tables[0]; !s.compares() || !root.keepsRows() || root.Staged.Rows == 0 || s.where != nil {
		return nil
	}
	children, err := s.childrenBefore(ctx)
	for _, c := range children {
		if s.tables[c.name] == nil {
			err = cmp.Or(err, s.addTable(c.staged, c.meta))
		}
		s.tables[c.name].files, s.compared = c.files, append(s.compared, c.name)
	}
	return err
}

func (s *Spread) addTable(staged *staging.Reader, meta txlog.Metadata) error {
	layout, err := layoutOf(meta)
	s.tables[staged.Name] = &spreadTable{name: staged.Name, parent: staged.Parent, staged: staged, meta: meta, layout: layout}
	s.scene.Tables = append(s.scene.Tables, sceneTable{staged.Table, layout})
	return err
}

// keepsRows reports that the table has rows which may stay.
func (t *Table) keepsRows() bool { return t.Snap != nil && !t.Clear && !t.Fresh }

// finalMetadata returns t's with the load's columns. The physical names that those get are the same in each round.
func (s *Spread) finalMetadata(ctx context.Context, t *Table) (txlog.Metadata, error) {
	w, err := s.newWriter(ctx, t, false)
	if err != nil {
		return txlog.Metadata{}, err
	}
	w.abort()
	meta, old, known := w.meta, txlog.Metadata{}, map[string]bool{}
	if t.Snap != nil {
		old = t.Snap.Metadata()
		for _, f := range deltaschema.Walk(old.Schema) {
			name, _ := deltaschema.Meta(f, deltaschema.MappingName)
			known[name] = true
		}
	}
	steady := func(of string) string {
		return uuid.NewSHA1(uuid.Nil, fmt.Appendln(nil, s.Record.LoadID, t.Name, of)).String()
	}
	meta.Schema = deltaschema.Rewrite(meta.Schema, func(f arrow.Field) arrow.Field {
		if name, mapped := deltaschema.Meta(f, deltaschema.MappingName); mapped && !known[name] {
			id, _ := deltaschema.Meta(f, deltaschema.MappingID)
			f = deltaschema.WithText(f, deltaschema.MappingName, "col-"+steady(id))
		}
		return f
	})
	meta.Configuration = maps.Clone(meta.Configuration)
	for _, key := range []string{property.RowIDColumn, property.RowVersionColumn} {
		if name, id := meta.Configuration[key], steady(key); name != old.Configuration[key] && name != t.Meta.Configuration[key] {
			meta.Configuration[key] = name[:len(name)-len(id)] + id
		}
	}
	return meta, nil
}

func (s *Spread) findFiles(ctx context.Context, t *Table, into *spreadTable) (err error) {
	isRoot, where := t.Member == s.Root, s.Record.Rules.Where
	if isRoot && where != "" {
		if s.where, err = expr.Parse(where); err != nil {
			return err
		}
	}
	if !t.keepsRows() {
		return nil
	}
	live, err := family.FilesOf(ctx, t.Snap)
	if err != nil {
		return err
	}
	switch into.reads = func(txlog.File) bool { return true }; {
	case isRoot && where != "":
		r, err := s.newRange(t, into.meta)
		if err != nil {
			return err
		}
		if err := r.checkUntouched(ctx, t, s.Record.Rules.Since, live); err != nil {
			return err
		}
		into.reads = r.mayHold
	case isRoot:
		into.reads = s.mayMatch(t, into.meta)
	}
	into.files = slices.DeleteFunc(live.Without(nil), func(f txlog.File) bool { return !into.reads(f) })
	return nil
}

// handOut stores the missing orders, and deals them out among tasks.
func (s *Spread) handOut(ctx context.Context) error {
	const sceneStream, orderStream = "scene", "orders"
	lists := make([][]*order, min(s.scene.Shares, s.Record.Spread.Tasks, len(s.missing)))
	pending := &PendingError{Doing: "read the keys"}
	for i, o := range s.missing {
		lists[i%len(lists)] = append(lists[i%len(lists)], o)
		switch {
		case o.OnlySum:
			pending.Doing = "see whether any row has changed"
		case o.Kind == removing || o.Kind == adding:
			pending.Doing = "write the rows"
		case o.Kind == joining:
			pending.Doing = "match the keys"
		}
	}
	out := exchange.NewWriter(0)
	defer out.Close()
	if err := putJSON(out, sceneStream, 0, s.scene); err != nil {
		return err
	}
	for i, list := range lists {
		if err := putJSON(out, orderStream, i, list); err != nil {
			return err
		}
	}
	name, streams, err := out.Upload(ctx, s.Root.Store)
	if err != nil {
		return err
	}
	for i := range lists {
		task := Task{streams[sceneStream][0], streams[orderStream][int64(i)]}
		task.Scene.File, task.Orders.File = name, name
		pending.Tasks = append(pending.Tasks, task)
	}
	return pending
}

func putJSON[T any](out *exchange.Writer, stream string, reader int, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return out.Put(stream, int64(reader), data)
}

// takeMarks gives the metadata the last identity values that were handed out. It reports that some step has added a column instead.
func (t *spreadTable) takeMarks() (grown bool, err error) {
	fields := t.meta.Schema.Fields()
	for _, w := range slices.Concat(t.removes, t.adds) {
		if w.step.After == "" {
			continue
		}
		after, err := deltaschema.Parse(w.step.After)
		if err != nil {
			return false, fault.Dataf("a result has a damaged schema: %v; leave it out, which gives its task back", err)
		}
		if after.NumFields() != len(fields) || w.step.Before.Schema != t.layout.Schema {
			return true, nil
		}
		for i, f := range after.Fields() {
			if !f.Metadata.Equal(t.meta.Schema.Field(i).Metadata) {
				fields[i].Metadata = f.Metadata
			}
		}
	}
	t.meta.Schema = arrow.NewSchema(fields, nil)
	return false, nil
}

// Write fills in t's commit with what the steps have written. Those files outlast a plan that is given up.
func (s *Spread) Write(ctx context.Context, t *Table) error {
	own := s.tables[t.Name]
	if t.Member == s.Root || own.searched {
		t.Tx.Reads = own.reads
	}
	if s.unchanged {
		t.Staged.Rows = 0
		return s.Merge.Write(ctx, t)
	}
	s.describe(t)
	tx := &t.Tx
	for _, w := range slices.Concat(own.removes, own.adds) {
		leaving := map[string]bool{}
		for _, digest := range w.step.Removes {
			leaving[digest] = true
		}
		for _, f := range w.Files {
			if leaving[fileDigest(f)] {
				tx.Removes = append(tx.Removes, f)
			}
		}
		tx.Adds, tx.Changes = append(tx.Adds, w.step.Adds...), append(tx.Changes, w.step.Changes...)
		for name, n := range w.step.Metrics {
			tx.Metrics[name] += n
		}
		t.EmptyPartitionValues += w.step.EmptyPartitionValues
	}
	t.Meta, tx.RowIDsPreserved = own.meta, s.newKept(t, own.meta) != nil || s.scd2() || len(tx.Removes) == 0
	return nil
}
