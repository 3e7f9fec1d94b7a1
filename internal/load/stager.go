package load

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/stage"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/load/commit"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/partition"
	"github.com/silt/silt/txlog"
)

// stager writes one table's part of a load. An append or a replace writes final files at once.
// A merge keeps the rows as they came, in memory while they are few.
type stager struct {
	*family.Member
	load  *Load
	part  journal.Table
	files []txlog.File

	final *staging.FileWriter

	lastSeen *arrow.Schema
	// brought has the columns that the rows had.
	brought  map[string]bool
	outgrown []outgrown

	schema    *arrow.Schema
	held      []arrow.RecordBatch
	heldBytes int64
	raw       *stage.Writer
	closed    bool

	// present stages part.Present, and checker is what Screen tries rows on. Both are nil until they are needed.
	present *stager
	checker *tablewrite.Shaper
}

// newStager needs only the part's name, parent and kind.
func newStager(l *Load, m *family.Member, part journal.Table) (*stager, error) {
	s := &stager{Member: m, load: l, part: part, schema: arrow.NewSchema(nil, nil), brought: map[string]bool{}}
	if s.part.Properties = l.opts.Properties; part.Rejects {
		// Those that name columns are meant for the rows' own tables.
		s.part.Properties = maps.Clone(s.part.Properties)
		maps.DeleteFunc(s.part.Properties, func(key, _ string) bool {
			return strings.HasPrefix(key, property.ConstraintPrefix) || key == property.StatsColumns
		})
	}
	if m == l.Root {
		s.part.SetProperties = l.opts.SetProperties
		for _, spec := range l.opts.PartitionBy {
			s.part.PartitionBy = append(s.part.PartitionBy, spec.Column())
			if spec.Column() != spec.Source() {
				s.part.Transforms = append(s.part.Transforms, spec.String())
			}
		}
	}
	meta, fresh, err := s.startingMetadata()
	if err != nil {
		return nil, err
	}
	if !fresh {
		if err := checkPartitioning(meta, s.part); err != nil {
			return nil, err
		}
	}
	clears := !part.Rejects && (l.opts.Disposition == journal.Replace || l.opts.Refresh || l.opts.Truncate)
	if clears && m.Snap != nil && property.Bool(meta.Configuration, property.AppendOnly) {
		return nil, family.ErrAppendOnly
	}
	s.part.Final = (l.opts.Disposition != journal.Merge || part.Rejects) && !tablewrite.WritesLate(meta)
	if s.part.Final {
		s.final, err = staging.NewFileWriter(l.Family, m, s.part, meta, staging.FileOptions{Fresh: fresh, Partial: l.task, ClusterBy: l.opts.ClusterBy, Buffers: l.buffers})
	}
	return s, err
}

func (s *stager) startingMetadata() (meta txlog.Metadata, fresh bool, err error) {
	return staging.StartingMetadata(s.Member, s.part, s.load.opts.Refresh && !s.part.Rejects || s.IsPlaceholder())
}

func checkPartitioning(meta txlog.Metadata, part journal.Table) error {
	if len(part.PartitionBy) == 0 {
		return nil
	}
	same := len(part.PartitionBy) == len(meta.PartitionColumns)
	var has []string
	for _, name := range meta.PartitionColumns {
		same = same && slices.ContainsFunc(part.PartitionBy, func(want string) bool { return strings.EqualFold(want, name) })
		if i := columns.Index(meta.Schema, name); i >= 0 {
			if transform, ok := tablewrite.Transform(meta.Schema.Field(i)); ok {
				same = same && (slices.Contains(part.Transforms, transform) || len(part.Transforms) == 0)
				name = transform
			}
		}
		has = append(has, name)
	}
	if same {
		return nil
	}
	asked := slices.Clone(part.PartitionBy)
	for _, text := range part.Transforms {
		if spec, err := partition.ParseSpec(text); err == nil && slices.Contains(asked, spec.Column()) {
			asked[slices.Index(asked, spec.Column())] = text
		}
	}
	return fault.Configf("partition: the table is partitioned by [%s], and the load asks for [%s]; "+
		"leave partition out to keep the table's, run %s, or load everything again with --refresh",
		strings.Join(has, ", "), strings.Join(part.PartitionBy, ", "), fault.Command("alter", part.Name, "--partition", strings.Join(asked, ",")))
}

func (s *stager) write(ctx context.Context, b arrow.RecordBatch) error {
	if s.part.Rows == 0 && b.NumRows() > 0 {
		if err := s.load.markNew(ctx, s.Member); err != nil {
			return err
		}
	}
	s.part.Rows += b.NumRows()
	if err := s.follow(ctx, b.Schema()); err != nil {
		return err
	}
	if s.final != nil {
		return s.final.Write(ctx, b)
	}
	var added []arrow.Field
	for _, f := range b.Schema().Fields() {
		if !s.schema.HasField(f.Name) {
			added = append(added, arrow.Field{Name: f.Name, Type: f.Type, Nullable: f.Nullable || s.schema.NumFields() > 0, Metadata: deltaschema.HowRead(f)})
		}
	}
	if added != nil {
		s.schema = arrow.NewSchema(append(s.schema.Fields(), added...), nil)
	}
	b, err := tablewrite.Fit(b, s.schema, false)
	if err != nil {
		return err
	}
	if s.raw != nil {
		return s.raw.Write(b)
	}
	s.held, s.heldBytes = append(s.held, b), s.heldBytes+columns.Size(b)
	if s.heldBytes <= s.load.Memory.For(budget.HeldRows).Bytes()/int64(len(s.load.stagers)) {
		return nil
	}
	err = s.writeHeld(ctx)
	s.held = nil
	return err
}

func (s *stager) newRaw(ctx context.Context) *stage.Writer {
	options := stage.Options{Store: s.Store, Prefix: journal.StagedFolder, Buffers: s.load.buffers}
	if s.load.task && s.Member == s.load.Root {
		// The bounds of the keys spare the merge's tasks the files that cannot match.
		keys := s.load.opts.Merge.Keys()
		options.Indexed = func(_ int, path []string) bool { return slices.Contains(keys, path[0]) }
	}
	return stage.New(ctx, options)
}

func (s *stager) writeHeld(ctx context.Context) error {
	s.raw = s.newRaw(ctx)
	for _, b := range s.held {
		if err := s.raw.Write(b); err != nil {
			return err
		}
	}
	return nil
}

func (s *stager) finish(ctx context.Context) (journal.Table, error) {
	err := s.catchUp(ctx)
	if err != nil {
		return s.part, err
	}
	var files []txlog.File
	schema := s.schema
	if s.present != nil {
		keys, err := s.present.finish(ctx)
		if s.part.Present = &keys; err != nil {
			return s.part, err
		}
	}
	switch {
	case s.closed:
	case s.final != nil:
		files, err = s.final.Close(ctx)
		if s.final.Used() {
			meta := s.final.Shaper.Metadata()
			schema, s.part.PartitionBy, s.part.Properties = meta.Schema, meta.PartitionColumns, meta.Configuration
			if s.Snap != nil && !s.load.task && !s.part.Rejects {
				table := s.Snap.Metadata().Schema
				s.part.Absent = slices.DeleteFunc(staging.FieldNames(schema), func(name string) bool {
					return s.brought[name] || !table.HasField(name)
				})
			}
		}
	case s.raw != nil:
		files, err = s.raw.Close()
		s.closed = true
	}
	if err != nil {
		return s.part, err
	}
	s.files = append(files, s.files...)
	s.part.Files = staging.JournalFiles(s.files)
	if schema.NumFields() > 0 {
		s.part.Schema, err = deltaschema.Format(schema)
	}
	return s.part, err
}

// persist writes the rows that are only in memory, so that another machine can finish the load.
func (s *stager) persist(ctx context.Context) (journal.Table, error) {
	if s.present != nil {
		keys, err := s.present.persist(ctx)
		if s.part.Present = &keys; err != nil {
			return s.part, err
		}
	}
	if s.held == nil || s.raw != nil {
		return s.part, nil
	}
	if err := s.writeHeld(ctx); err != nil {
		return s.part, err
	}
	return s.finish(ctx)
}

func (s *stager) abort(ctx context.Context) {
	if s.present != nil {
		s.present.abort(ctx)
	}
	if s.final != nil {
		s.final.Abort()
	}
	if s.raw != nil {
		s.raw.Abort()
	}
	for _, old := range s.outgrown {
		stage.Discard(ctx, s.Store, old.files)
	}
	stage.Discard(ctx, s.Store, s.files)
}

// stagers are the tables of a load, the root first. They are its commit.Staging.
type stagers []*stager

func (all *stagers) Held() commit.HeldRows {
	held := commit.HeldRows{}
	for _, s := range *all {
		rows := staging.Held{Rows: s.held}
		if s.present != nil {
			rows.Present = s.present.held
		}
		held[s.Name] = rows
	}
	return held
}

func (all *stagers) Persist(ctx context.Context) ([]journal.Table, error) {
	parts := make([]journal.Table, len(*all))
	for i, s := range *all {
		var err error
		if parts[i], err = s.persist(ctx); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

func (all *stagers) Keep() { *all = nil }

func (all *stagers) emptyPartitionValues() (count int64) {
	for _, s := range *all {
		if s.final != nil {
			count += s.final.Shaper.EmptyPartitionValues
		}
	}
	return count
}
