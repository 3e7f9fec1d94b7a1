// Package plan holds the commits that a load is about to make, one for each table, and describes their results.
package plan

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/stage"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/txlog"
)

// Plan is the commits that apply a record to the family as it stands, with their files written.
type Plan struct {
	*family.Family
	Record  *journal.Record
	Buffers *stage.Buffers
	Started time.Time
	// Tables lists parents before children and the rejects last, and leaves out those that have committed the record.
	Tables []*Table
	// Partial is set when some table has.
	Partial bool
}

// Table is the commit of one table.
type Table struct {
	*family.Member
	Parent *Table
	Staged *staging.Reader
	Meta   txlog.Metadata
	// Fresh starts the columns anew, and Clear removes all rows.
	Fresh, Clear bool
	// Rewrites is set if Meta has wider types than the files that stay, and Rechecks if their rows must pass its rules again.
	Rewrites, Rechecks bool
	// HasOwnTxn is set for a commit that is needed for the writer's txn action alone.
	HasOwnTxn bool

	Tx txlog.Transaction
	// Written is the files that only this plan refers to.
	Written              []txlog.File
	EmptyPartitionValues int64
	// Declared says that the table gets new columns even if it gets no row.
	Declared bool
}

// New returns a plan with no tables yet.
func New(ctx context.Context, f *family.Family, r *journal.Record) *Plan {
	return &Plan{Family: f, Record: r, Buffers: stage.NewBuffers(f.Memory.For(budget.Writing)), Started: clock.Now(ctx).Round(0)}
}

// NewTable returns an empty commit for m. held has the staged rows if they are still in memory.
func (p *Plan) NewTable(m *family.Member, part journal.Table, held staging.Held) (*Table, error) {
	r := p.Record
	staged, err := staging.NewReader(p.Family, m, part, held)
	if err != nil {
		return nil, err
	}
	if r.Edit != nil && m.Snap != nil {
		// A rule that silt cannot evaluate stops only those edits that need it.
		return &Table{Member: m, Staged: staged, Meta: m.Snap.Metadata()}, m.Snap.CheckWrite()
	}
	meta, fresh, err := staging.StartingMetadata(m, part, (r.Refresh && !part.Rejects || m.IsPlaceholder()) && part.Schema != "")
	if err != nil {
		return nil, err
	}
	if !fresh {
		staged.Follow(meta.Schema)
	}
	if m == p.Root && !fresh {
		followRenames(r, meta.Schema)
	}
	if m == p.Root {
		meta = withClusterBy(meta, r.ClusterBy)
	}
	return &Table{Member: m, Staged: staged, Meta: meta, Fresh: fresh, Clear: !part.Rejects && (r.Replaces() || p.Root.Snap == nil)}, nil
}

// NewFileWriter returns a writer that knows the staged columns. CloseFiles or its Abort must follow.
func (p *Plan) NewFileWriter(t *Table) (*staging.FileWriter, error) {
	w, err := staging.NewFileWriter(p.Family, t.Member, t.Staged.Table, t.Meta,
		staging.FileOptions{Fresh: t.Fresh, Variants: p.Record.Variants, ClusterBy: p.Record.ClusterBy, Buffers: p.Buffers})
	if err != nil || t.Staged.Columns == nil {
		return w, err
	}
	if err := w.Shaper.Learn(t.Staged.TableSchema()); err != nil {
		return nil, err
	}
	return w, w.Shaper.CheckPartitions()
}

// CloseFiles adds the writer's files and columns to the commit.
func (t *Table) CloseFiles(ctx context.Context, w *staging.FileWriter) error {
	files, err := w.Close(ctx)
	t.Written, t.Tx.Adds = append(t.Written, files...), append(t.Tx.Adds, files...)
	t.Meta, t.EmptyPartitionValues = w.Shaper.Metadata(), w.Shaper.EmptyPartitionValues
	return err
}

// Added counts the files that the commit adds.
func (t *Table) Added() int64 {
	if t.Tx.MoreAdds != nil {
		return int64(len(t.Tx.Adds)) + t.Staged.List.Count
	}
	return int64(len(t.Tx.Adds))
}

// Changes reports that the table needs a commit.
func (t *Table) Changes() bool {
	return t.Added()+int64(len(t.Tx.Removes)) > 0 || t.Tx.Metadata != nil || t.HasOwnTxn
}

// Changes reports that some table does.
func (p *Plan) Changes() bool { return slices.ContainsFunc(p.Tables, (*Table).Changes) }

// Discard deletes the files of the tables that have not been committed.
func (p *Plan) Discard(ctx context.Context) {
	for _, t := range p.Tables {
		stage.Discard(ctx, t.Store, t.Written)
		t.Written = nil
	}
}

// followRenames has a load that began before an alter name the root's columns as they are called now.
func followRenames(r *journal.Record, table *arrow.Schema) {
	current := func(names []string) []string {
		names = slices.Clone(names)
		for i, name := range names {
			names[i] = deltaschema.Current(table, name)
		}
		return names
	}
	if r.ClusterBy = current(r.ClusterBy); r.Merge != nil {
		spec := *r.Merge
		spec.PrimaryKey, spec.MergeKey, spec.Version = current(spec.PrimaryKey), current(spec.MergeKey), current(spec.Version)
		spec.HardDelete, spec.DedupSort = deltaschema.Current(table, spec.HardDelete), deltaschema.Current(table, spec.DedupSort)
		r.Merge = &spec
	}
}

func withClusterBy(meta txlog.Metadata, names []string) txlog.Metadata {
	if len(names) > 0 {
		configuration := map[string]string{}
		maps.Copy(configuration, meta.Configuration)
		configuration[property.ClusterBy] = JSONList(names)
		meta.Configuration = configuration
	}
	return meta
}
