package merging

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/batch/duration"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/exchange"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/txlog"
)

// matched is the joins of one table, with the shares of its files that they have seen.
type matched struct {
	names         []string
	stored, joins []finished
}

// schedule works out all steps whose input is there, and lists those that are missing.
func (s *Spread) schedule() {
	s.missing = nil
	for _, t := range s.tables {
		t.removes, t.adds, t.mayLose, t.decided = nil, nil, false, false
	}
	root := s.tables[s.Table]
	var found matched
	if s.where == nil {
		if found = s.joinRoot(root); s.missing != nil {
			return
		}
	}
	s.write(root, found, nil)
	for _, t := range s.Tables[1:] {
		if own, ok := s.joinChild(t, found.joins); ok {
			s.write(s.tables[t.Name], own, found.joins)
		}
	}
	s.unchanged = s.missing == nil && s.sameRows()
}

// rootJoins states the merge as joins on one key each, with what the load and the table send to them.
func (s *Spread) rootJoins(t *spreadTable) (joins []join, loaded, stored []send) {
	spec := *s.Record.Merge
	grouped := len(spec.MergeKey) > 0 && (s.scd2() || spec.Strategy == merge.DeleteInsert && len(spec.PrimaryKey) > 0)
	row := send{Stream: rowJoin, By: spec.PrimaryKey, Columns: spec.PrimaryKey}
	own := spec
	switch {
	case s.compares():
		row.Version, row.Short = comparedColumns(t.meta.Schema, t.staged.Columns, nil), len(spec.PrimaryKey) > 0
		if own.Version = []string{versionColumn, childrenColumn}; !row.Short {
			row.Long, row.By = true, own.Version
		}
	case s.scd2():
		own.PrimaryKey, own.Version = nil, []string{versionColumn}
		row.Columns, row.Version, row.Long, row.By = nil, s.versionColumns(s.Tables[0], t.meta), true, own.Version
	case len(spec.PrimaryKey) == 0:
		row.By, row.Columns = spec.MergeKey, spec.MergeKey
	}
	if len(spec.PrimaryKey) > 0 || s.scd2() {
		own.MergeKey = nil
	}
	joins, loaded, stored = []join{{rowJoin, own, true}}, []send{row}, []send{row}
	loaded[0].Columns, loaded[0].Required = append(slices.Clip(row.Columns), spec.HardDelete, spec.DedupSort), spec.Keys()
	stored[0].Keeps = true
	if len(t.files) == 0 {
		return joins, loaded, nil
	}
	byKey := func(name string, key []string) (join, send) {
		return join{Name: name, Spec: merge.Spec{Strategy: merge.Upsert, MergeKey: key}}, send{Stream: name, Columns: key, Required: key, By: key}
	}
	if grouped {
		j, keys := byKey(groupJoin, spec.MergeKey)
		joins, loaded, stored = append(joins, j), append(loaded, keys), append(stored, keys)
	}
	if present := t.staged.Present; present != nil && present.Rows > 0 {
		absent, keys := byKey(presentJoin, staging.FieldNames(present.Columns))
		j, own := byKey(loadedJoin, keys.By)
		joins, loaded, stored = append(joins, absent, j), append(loaded, own), append(stored, keys)
	}
	return joins, loaded, stored
}

func (s *Spread) joinRoot(t *spreadTable) (found matched) {
	joins, loadedSends, storedSends := s.rootJoins(t)
	folds := len(t.files) > 0 && len(s.compared) > 0 && columns.Index(t.meta.Schema, normalize.ColumnID) >= 0
	keys := order{Kind: loadedKeys, Sends: loadedSends}
	if folds {
		keys.Children = s.compared
	}
	loaded := s.byRows(t, t.staged.Rows, keys, nil)
	if last := len(storedSends) - 1; last >= 0 && storedSends[last].Stream == presentJoin {
		loaded = append(loaded, s.byRows(t, t.staged.Present.Rows, order{Kind: loadedKeys, Present: true, Sends: storedSends[last:]}, nil)...)
	}
	var stored []finished
	if folds {
		found.stored, stored, _ = s.withChildren(t, storedSends)
	} else {
		found.stored = s.byFiles(t, order{Kind: storedKeys, Sends: storedSends})
	}
	if s.missing != nil {
		return found
	}
	stored = append(stored, found.stored...)
	for _, j := range joins {
		found.names = append(found.names, j.Name)
		found.joins = append(found.joins, s.join(t, j, loaded, j.Name, stored)...)
	}
	return found
}

// withChildren has a table send its first stream with the digests of each row's children, which takes a fold for each level.
func (s *Spread) withChildren(t *spreadTable, sends []send) (keys, folds []finished, ok bool) {
	var below []finished
	ok = true
	for _, name := range s.compared {
		c := s.tables[name]
		if c.parent != t.name || columns.Index(c.meta.Schema, normalize.ColumnParentID) < 0 || columns.Index(t.meta.Schema, normalize.ColumnID) < 0 {
			continue
		}
		keys, folds, done := s.withChildren(c, []send{{
			Stream: sums, Columns: []string{normalize.ColumnID, normalize.ColumnParentID}, Version: child{meta: c.meta, staged: c.staged}.compared(),
			Long: true, By: byParent.MergeKey,
		}})
		below, ok = slices.Concat(below, keys, folds), ok && done
	}
	last := sends[0]
	if len(below) > 0 || !ok {
		sends = slices.Clone(sends)
		sends[0].Stream, sends[0].Columns, sends[0].By = unfolded, append(slices.Clip(last.Columns), normalize.ColumnID), byOwnID.PrimaryKey
	}
	keys = s.byFiles(t, order{Kind: storedKeys, Sends: sends})
	if ok = ok && allDone(keys); !ok || sends[0].Stream != unfolded {
		return keys, nil, ok
	}
	for hash := range int64(s.scene.Shares) {
		in := map[string][]exchange.Section{unfolded: sectionsFor(keys, unfolded, hash), sums: sectionsFor(below, sums, hash)}
		if in[unfolded] != nil {
			folds = append(folds, s.need(t, order{Kind: folding, Sends: []send{last}, In: in}))
		}
	}
	return keys, folds, allDone(folds)
}

// joinChild reports false while the table cannot be written yet.
func (s *Spread) joinChild(table *Table, rootJoins []finished) (found matched, ok bool) {
	t, parent := s.tables[table.Name], s.tables[table.Staged.Parent]
	j, stream := join{Name: rowJoin, Spec: byParent}, leavers
	var loaded []finished
	switch {
	case s.scd2() && t.staged.Rows > 0 && table.keepsRows():
		j, stream = join{rowJoin, byOwnID, true}, rowJoin
		keys := order{Kind: loadedKeys, Sends: []send{{Stream: rowJoin, Columns: byOwnID.PrimaryKey, By: byOwnID.PrimaryKey}}}
		loaded = s.byRows(t, s.Tables[0].Staged.Rows, keys, func(o *order) {
			o.In = map[string][]exchange.Section{rootFates: sectionsFor(rootJoins, fates, o.Share)}
		})
	case len(t.files) == 0 || parent == nil || !s.handsDown(parent):
		return found, true
	case !parent.mayLose:
		return found, parent.decided
	default:
		loaded = parent.removes
	}
	key := j.Spec.Keys()
	t.searched = true
	found.stored = s.byFiles(t, order{Kind: storedKeys, Sends: []send{{Stream: rowJoin, Columns: key, By: key}}})
	if !allDone(loaded) || !allDone(found.stored) {
		return found, false
	}
	found.names, found.joins = []string{rowJoin}, s.join(t, j, loaded, stream, found.stored)
	return found, allDone(found.joins)
}

// handsDown reports that the rows which leave a table take their children along.
func (s *Spread) handsDown(t *spreadTable) bool {
	return !s.scd2() && columns.Index(t.meta.Schema, normalize.ColumnID) >= 0 && s.parents[t.name]
}

// join has a step for each hash of the key.
func (s *Spread) join(t *spreadTable, j join, loaded []finished, stream string, stored []finished) (joins []finished) {
	storedStream := j.Name
	if j.Name == loadedJoin {
		storedStream = presentJoin
	}
	absenceRemoves := j.Spec.Strategy == merge.Mirror || j.Spec.Strategy == merge.SCD2
	earlier := s.earlierJoins(j)
	for hash := range int64(s.scene.Shares) {
		in := map[string][]exchange.Section{loadedSide: sectionsFor(loaded, stream, hash), storedSide: sectionsFor(stored, storedStream, hash)}
		if in[loadedSide] == nil && !absenceRemoves || in[storedSide] == nil && (!j.Fates || in[loadedSide] == nil) {
			continue
		}
		w := s.need(t, order{Kind: joining, Join: &j, In: in})
		if joins = append(joins, w); w.step == nil && earlier != nil {
			w.Loaded = digest(t.name, j, contentOf(in[loadedSide]))
			w.narrow(earlier[w.Loaded], stored, storedStream, hash)
		}
	}
	return joins
}

// earlierJoins returns the finished joins by their Loaded, or nil if j decides on stored rows that are no hits.
func (s *Spread) earlierJoins(j join) map[string]*journal.Step {
	if j.Spec.Strategy != merge.Upsert && j.Spec.Strategy != merge.DeleteInsert || j.Spec.SkipUnchanged {
		return nil
	}
	earlier := map[string]*journal.Step{}
	for _, key := range slices.Sorted(maps.Keys(s.done)) {
		if step := s.done[key][0]; step.Loaded != "" && (earlier[step.Loaded] == nil || len(step.Seen) > len(earlier[step.Loaded].Seen)) {
			earlier[step.Loaded] = step
		}
	}
	return earlier
}

// narrow has a join that another writer has made necessary again read only the hits of the shares that an earlier one has seen.
func (o *order) narrow(earlier *journal.Step, stored []finished, stream string, hash int64) {
	var sections []exchange.Section
	for i, w := range stored {
		if o.Seen = append(o.Seen, w.Share); earlier != nil && slices.Contains(earlier.Seen, w.Share) {
			sections = append(sections, sectionsFor([]finished{{step: earlier}}, hitsOf+o.Join.Name, w.Share)...)
		} else {
			sections = append(sections, sectionsFor(stored[i:i+1], stream, hash)...)
		}
	}
	o.In[storedSide] = sections
}

// write has the steps that remove the hits of a table, and add its rows.
func (s *Spread) write(t *spreadTable, found matched, rootJoins []finished) {
	remove := order{Kind: removing, Joins: found.names, HandsDown: s.handsDown(t)}
	if s.where != nil && t.name == s.Table {
		t.removes = s.byFiles(t, remove)
	}
	for _, share := range found.stored {
		remove.Files, remove.In = share.Files, map[string][]exchange.Section{}
		for _, name := range found.names {
			remove.In[hitsOf+name] = sectionsFor(found.joins, hitsOf+name, share.Share)
		}
		byRow, byGroup := remove.In[hitsOf+rowJoin] != nil, remove.In[hitsOf+groupJoin] != nil
		if byRow && (byGroup || !slices.Contains(found.names, groupJoin)) || !s.scd2() && (byRow || byGroup) {
			t.removes = append(t.removes, s.need(t, remove))
		}
	}
	t.mayLose, t.decided = len(t.removes) > 0, true
	if t.staged.Rows == 0 {
		return
	}
	add := order{Kind: adding, Feeds: t.mayLose && property.Bool(t.meta.Configuration, property.ChangeDataFeed)}
	if t.name == s.Table && t.mayLose && s.mayBeSame() {
		// The files of a step that is missing are read anyway.
		probed := t.removes[max(slices.IndexFunc(t.removes, func(w finished) bool { return w.step == nil }), 0)]
		add.Probe = &order{Joins: probed.Joins, In: probed.In, Files: slices.Clone(probed.Files)}
		for i := range add.Probe.Files {
			add.Probe.Files[i].Stats = ""
		}
	}
	var inserted int64
	t.adds = s.byRows(t, s.Tables[0].Staged.Rows, add, func(o *order) {
		o.In = map[string][]exchange.Section{fates: sectionsFor(found.joins, fates, o.Share), rootFates: sectionsFor(rootJoins, fates, o.Share)}
		if len(tablewrite.IdentityColumns(t.meta.Schema)) > 0 {
			o.Inserted, inserted = inserted, inserted+o.To-o.From-contentOf(o.In[fates]).Rows
		}
	})
}

func (s *Spread) mayBeSame() bool {
	return s.where == nil && !s.compares() && !s.scd2() && !s.Partial && !s.Tables[0].Clear
}

// sameRows is that of Merge. It has the rows summed up only if their counts agree, and the probe has found its row.
func (s *Spread) sameRows() bool {
	root := s.tables[s.Table]
	if !s.mayBeSame() || !root.mayLose || !slices.ContainsFunc(root.adds, func(w finished) bool { return !w.step.Differs }) {
		return false
	}
	for _, t := range s.tables {
		var balance int64
		for _, w := range slices.Concat(t.removes, t.adds) {
			balance += w.step.Metrics[plan.MetricInserted] - w.step.Metrics[plan.MetricDeleted]
		}
		if balance != 0 {
			return false
		}
	}
	same := true
	for _, table := range s.Tables {
		t := s.tables[table.Name]
		var sides [2]digestSum
		for i, steps := range [][]finished{t.removes, t.adds} {
			for _, w := range steps {
				o := *w.order
				if o.OnlySum, o.Probe = true, nil; t.staged.Columns == nil {
					continue
				}
				if step := s.need(t, o).step; step != nil {
					d := digestOf(step.Sum)
					sides[i].join(digestSum{hi: d.Hi, lo: d.Lo})
				}
			}
		}
		same = same && sides[0] == sides[1]
	}
	return same && s.missing == nil
}

// byRows has a step for each share of that many rows. complete may be nil.
func (s *Spread) byRows(t *spreadTable, rows int64, o order, complete func(*order)) (steps []finished) {
	shares := min(int64(s.scene.Shares), rows)
	for i := range shares {
		o.From, o.To = rows/shares*i+min(i, rows%shares), rows/shares*(i+1)+min(i+1, rows%shares)
		if o.Share = o.From; complete != nil {
			complete(&o)
		}
		steps = append(steps, s.need(t, o))
	}
	return steps
}

// byFiles has a step for each share of the table's files. Shares that are done stay as they are, if all their files do.
func (s *Spread) byFiles(t *spreadTable, o order) (steps []finished) {
	left := map[string]txlog.File{}
	for _, f := range t.files {
		left[fileDigest(f)] = f
	}
	keys := slices.SortedFunc(maps.Keys(s.done), func(a, b string) int {
		return cmp.Or(len(s.done[b][0].Files)-len(s.done[a][0].Files), cmp.Compare(a, b))
	})
	for _, key := range keys {
		digests := s.done[key][0].Files
		o.Files = nil
		for _, d := range digests {
			if f, ok := left[d]; ok {
				o.Files = append(o.Files, f)
			}
		}
		if len(digests) == 0 || len(o.Files) < len(digests) || s.keyOf(t, &o) != key {
			continue
		}
		steps = append(steps, s.need(t, o))
		for _, d := range digests {
			delete(left, d)
		}
	}
	// The largest files go first, each to the share that has the least.
	files := slices.SortedFunc(maps.Values(left), func(a, b txlog.File) int { return cmp.Or(cmp.Compare(b.Size, a.Size), cmp.Compare(a.Path, b.Path)) })
	fair := plan.TotalSize(t.files)/int64(s.scene.Shares) + 1
	shares := make([][]txlog.File, min(int(plan.TotalSize(files)/fair)+1, s.scene.Shares, len(files)))
	sizes := make([]int64, len(shares))
	for _, f := range files {
		i := slices.Index(sizes, slices.Min(sizes))
		shares[i], sizes[i] = append(shares[i], f), sizes[i]+f.Size+1
	}
	for _, o.Files = range shares {
		steps = append(steps, s.need(t, o))
	}
	for _, w := range steps {
		w.Share = int64(xxh3.HashString(w.Key))
	}
	// The order decides which of two stored rows with one key counts as updated, and must not depend on what is done.
	slices.SortFunc(steps, func(a, b finished) int { return cmp.Compare(a.Key, b.Key) })
	return steps
}

// need returns the outcome of an order, or lists it as missing.
func (s *Spread) need(t *spreadTable, o order) finished {
	o.Table, o.Key = t.name, s.keyOf(t, &o)
	for _, step := range s.done[o.Key] {
		if t.fits(&o, step) {
			return finished{&o, step}
		}
	}
	s.missing = append(s.missing, &o)
	return finished{order: &o}
}

// keyOf stands for all that decides what comes of an order, but for the metadata of the files that it writes.
func (s *Spread) keyOf(t *spreadTable, o *order) string {
	own := *o
	own.Key, own.Table, own.Files, own.In, own.Probe, own.Loaded, own.Seen = "", t.name, nil, nil, nil, "", nil
	inputs := map[string]content{}
	for stream, sections := range o.In {
		inputs[stream] = contentOf(sections)
	}
	var about []string
	tables := []*spreadTable{t}
	for _, name := range o.Children {
		tables = append(tables, s.tables[name])
	}
	for _, table := range tables {
		if o.To > 0 {
			about = append(about, table.stagedDigest())
		}
		if table != t {
			about = append(about, typesOf(table.meta.Schema, child{meta: table.meta, staged: table.staged}.compared())...)
		}
	}
	if k := s.newKept(s.Tables[0], t.meta); k != nil && t.name == s.Table {
		about = append(about, k.columns()...)
	}
	if o.OnlySum {
		about = append(about, t.layout.Schema)
	}
	about = append(about, typesOf(t.meta.Schema, needed(o.Sends, t.meta.Schema))...)
	return digest(own, fileDigests(o.Files), inputs, about, s.Record.Merge, s.Record.Rules, s.scene.Shares)
}

// stagedDigest stands for the load's files for the table.
func (t *spreadTable) stagedDigest() string {
	if t.stagedFiles == "" {
		t.stagedFiles = digest(t.staged.Table)
	}
	return t.stagedFiles
}

func typesOf(schema *arrow.Schema, names []string) (types []string) {
	for _, name := range names {
		f := schema.Field(columns.Index(schema, name))
		types = append(types, fmt.Sprint(name, deltaschema.PhysicalName(f, true), deltaschema.TypeName(f.Type), duration.Recorded(f)))
	}
	return types
}

func digest(parts ...any) string {
	text, _ := json.Marshal(parts) // They are all plain data.
	return fmt.Sprintf("%x", xxh3.Hash128(text).Bytes())
}

func fileDigest(f txlog.File) string {
	return fmt.Sprintf("%x", xxh3.HashString128(family.Identity(f)).Bytes())
}

func fileDigests(files []txlog.File) (digests []string) {
	for _, f := range files {
		digests = append(digests, fileDigest(f))
	}
	return digests
}

// content stands for the rows of some sections, however they are divided.
type content struct {
	Rows   int64
	Digest uint64
}

func contentOf(sections []exchange.Section) (c content) {
	for _, s := range sections {
		c.Rows, c.Digest = c.Rows+s.Rows, c.Digest+s.Digest
	}
	return c
}

// sectionsFor lists what finished steps have for one reader of a stream.
func sectionsFor(steps []finished, stream string, reader int64) (sections []exchange.Section) {
	for _, w := range steps {
		if s, ok := w.step.Streams[stream][reader]; ok {
			s.File = w.step.Exchange
			sections = append(sections, s)
		}
	}
	return sections
}

func allDone(steps []finished) bool {
	return !slices.ContainsFunc(steps, func(w finished) bool { return w.step == nil })
}
