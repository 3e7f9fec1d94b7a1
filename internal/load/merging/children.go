package merging

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/spill"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/txlog"
)

// childSums has, for each row with children, the sum of their digests. A child's digest covers its table, its place
// in its list, its values and its own children, but no id, since ids may be random. A nil childSums has no children.
type childSums struct{ *spill.Sums }

func (c *childSums) close() {
	if c != nil {
		c.Close()
	}
}

// rowKey names a row of a table. Rows of the load also bring the number of their root, since two of them can share an id.
func rowKey(scratch *[]byte, table string, ids arrow.Array, row int, root int64) xxh3.Uint128 {
	*scratch = binary.LittleEndian.AppendUint64(append(append((*scratch)[:0], table...), 0), uint64(root))
	*scratch = columns.AppendKey(*scratch, ids, row)
	return xxh3.Hash128(*scratch)
}

// attach adds childrenColumn to root rows. first is the number of the first of them in the load, or -1 for stored rows.
func (c *childSums) attach(b arrow.RecordBatch, first int64) (arrow.RecordBatch, error) {
	ids := columns.Named(b, normalize.ColumnID)
	if c == nil || ids == nil {
		return b, nil
	}
	sums := array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary)
	var scratch []byte
	for row := range ids.Len() {
		root := first
		if first >= 0 {
			root += int64(row)
		}
		switch sum, found, err := c.Get(rowKey(&scratch, "", ids, row, root)); {
		case err != nil:
			return nil, err
		case found:
			bytes := sum.Bytes()
			sums.Append(bytes[:])
		default:
			sums.AppendNull()
		}
	}
	return columns.With(b, arrow.Field{Name: childrenColumn, Nullable: true}, sums.NewArray()), nil
}

// add takes rows of a child table, after those of its own children. parent is "" for the root.
func (c *childSums) add(table, parent string, names []string, rows staging.Batches) error {
	var scratch []byte
	for b, err := range rows {
		if err != nil {
			return err
		}
		ids, parents := columns.Named(b, normalize.ColumnID), columns.Named(b, normalize.ColumnParentID)
		digests, roots := columns.NewDigester(b, names), columns.Named(b, staging.RootRowColumn)
		for row := 0; parents != nil && row < parents.Len(); row++ {
			root, own := int64(-1), digests.Row(row).Bytes()
			if roots != nil {
				root = columns.Int(roots, row)
			}
			whole, err := c.whole(&scratch, table, own[:], ids, row, root)
			if err != nil {
				return err
			}
			if err := c.Add(rowKey(&scratch, parent, parents, row, root), whole); err != nil {
				return err
			}
		}
	}
	return nil
}

// whole returns the digest of a child row, from that of its own values and the sum of its children. ids may be nil.
func (c *childSums) whole(scratch *[]byte, table string, own []byte, ids arrow.Array, row int, root int64) (_ xxh3.Uint128, err error) {
	var below xxh3.Uint128
	if ids != nil && c != nil {
		below, _, err = c.Get(rowKey(scratch, table, ids, row, root))
	}
	*scratch = append(append((*scratch)[:0], table...), own...)
	if ids != nil {
		*scratch = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(*scratch, below.Hi), below.Lo)
	}
	return xxh3.Hash128(*scratch), err
}

// child is a child table as it was before the record, with the load's rows for it.
type child struct {
	name, parent string
	meta         txlog.Metadata
	stored       scan.Table
	files        []txlog.File
	staged       *staging.Reader
}

func (c child) compared() []string { return comparedColumns(c.meta.Schema, c.staged.Columns, nil) }

// addLoaded is add for the load's rows.
func (c *childSums) addLoaded(ctx context.Context, table child) error {
	return c.add(table.name, table.parent, table.compared(), Fitted(ctx, table.staged, table.meta, nil)(nil))
}

// sumChildren reads the children of the load's root rows, and of the stored ones. It returns nil if there is nothing to compare.
func (m *Merge) sumChildren(ctx context.Context, root *Table) (loaded, stored *childSums, err error) {
	if root.Snap == nil || root.Clear || root.Staged.Rows == 0 {
		return nil, nil, nil
	}
	children, err := m.childrenBefore(ctx)
	if err != nil || len(children) == 0 {
		return nil, nil, err
	}
	memory := m.Memory.For(budget.ChildSums).Bytes() / 2
	loaded, stored = &childSums{spill.NewSums(memory)}, &childSums{spill.NewSums(memory)}
	for _, c := range slices.Backward(children) {
		if err := loaded.addLoaded(ctx, c); err != nil {
			return loaded, stored, fmt.Errorf("table %s: %w", c.name, err)
		}
		if err := stored.add(c.name, c.parent, c.compared(), liveRows(ctx, c.stored, c.files)); err != nil {
			return loaded, stored, fmt.Errorf("table %s: %w", c.name, err)
		}
	}
	return loaded, stored, nil
}

func liveRows(ctx context.Context, table scan.Table, files []txlog.File) staging.Batches {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for _, f := range files {
			for b, err := range table.ReadFile(ctx, f, scan.FileOptions{}) {
				if !yield(b.RecordBatch, err) || err != nil {
					return
				}
			}
		}
	}
}

// childrenBefore lists parents first. It includes the tables that have committed the record already, as they were before that,
// so that whoever finishes a load comes to the same decision as its own writer did.
func (m *Merge) childrenBefore(ctx context.Context) ([]child, error) {
	planned, parts := map[string]*Table{}, map[string]journal.Table{}
	for _, t := range m.Tables[1:] {
		planned[t.Name], parts[t.Name] = t, t.Staged.Table
	}
	if m.Partial {
		parents, err := m.Children(ctx)
		if err != nil {
			return nil, err
		}
		for name, parent := range parents {
			parts[name] = journal.Table{Name: name, Parent: parent}
		}
		for _, part := range m.Record.Tables[1:] {
			if !part.Rejects {
				parts[part.Name] = part
			}
		}
	}
	var children []child
	for _, name := range family.ByDepth(parts) {
		c, err := m.childBefore(ctx, parts[name], planned[name])
		if err != nil {
			return nil, fmt.Errorf("table %s: %w", name, err)
		}
		children = append(children, c)
	}
	return children, nil
}

// parentName is "" for a child of the root.
func (m *Merge) parentName(part journal.Table) string {
	if part.Parent == m.Table {
		return ""
	}
	return part.Parent
}

// childBefore takes a nil t for a table that has committed the record.
func (m *Merge) childBefore(ctx context.Context, part journal.Table, t *Table) (child, error) {
	c := child{name: part.Name, parent: m.parentName(part)}
	member, err := m.Member(ctx, part.Name)
	if err != nil {
		return c, err
	}
	snap := member.Snap
	if t != nil {
		c.staged = t.Staged
		c.meta, err = t.MatchMetadata()
	} else if c.staged, err = staging.NewReader(m.Family, member, part, staging.Held{}); err == nil {
		c.meta = snap.Metadata()
		snap, err = m.versionBefore(ctx, member)
	}
	if c.stored = m.ReaderOf(member, c.meta); err != nil || snap == nil {
		return c, err
	}
	files, err := family.FilesOf(ctx, snap)
	c.files = files.Without(nil)
	return c, err
}

// versionBefore returns nil for a table that the record has created.
func (m *Merge) versionBefore(ctx context.Context, member *family.Member) (*txlog.Snapshot, error) {
	switch commit, err := member.FindCommit(ctx, m.Record); {
	case err != nil:
		return nil, err
	case commit == nil:
		return nil, family.Impossible(errors.New("log cleanup has deleted the load's commit"))
	case commit.Version == 0:
		return nil, nil
	default:
		return family.AtRetainedVersion(ctx, member, commit.Version-1)
	}
}
