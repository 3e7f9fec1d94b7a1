// Package altering works out what an alter makes of a table's metadata, and checks or rewrites the rows where it must.
package altering

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/partition"
	"github.com/silt/silt/txlog"
)

// Change is an alter, as it applies to one version of a table.
type Change struct {
	// Meta is the table's afterwards, and Protocol too.
	Meta     txlog.Metadata
	Protocol txlog.Protocol
	// Changes is false if the table is as asked already.
	Changes bool
	// Rewrites is set if the files cannot stay.
	Rewrites bool

	*journal.Alter
	cursors []journal.Cursor
	snap    *txlog.Snapshot
	old     txlog.Metadata
	domains map[string]string
	// read has the columns of Meta that are not derived anew, with the types and the names that the old files have.
	read txlog.Metadata
	// derived are the partition transforms that the old files lack.
	derived []partition.Spec
	// names has, by the old name of a column in lower case, its new one, or "" if it is dropped.
	names map[string]string
	// retyped names the columns with another type at any depth, and touched also those that are new or have other fields.
	retyped, touched []string
	repartitions     bool
}

// Plan refuses an alter that the metadata rules out. It reads no row.
func Plan(snap *txlog.Snapshot, e *journal.Edit) (*Change, error) {
	if err := snap.CheckWrite(); err != nil {
		return nil, err
	}
	c := &Change{Alter: e.Alter, cursors: e.Cursors, snap: snap, old: snap.Metadata(), Meta: snap.Metadata(), names: map[string]string{}}
	for _, step := range []func() error{c.setProperties, c.setColumns, c.setConstraints, c.setClustering, c.checkLoads} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if c.Comment != nil {
		c.Meta.Description = *c.Comment
	}
	var err error
	if c.Meta, err = txlog.PrepareMetadata(c.Meta); err != nil {
		return nil, err
	}
	c.Protocol = snap.ProtocolFor(c.Meta)
	stored := c.Meta
	stored.Configuration = maps.Clone(stored.Configuration)
	maps.DeleteFunc(stored.Configuration, func(name, _ string) bool { return property.AsksProtocol(name) })
	c.Changes = c.Rewrites || c.domains != nil || !tablewrite.SameMetadata(c.old, stored) || !reflect.DeepEqual(c.Protocol, snap.Protocol())
	return c, nil
}

// Prepare fills in t's commit.
func Prepare(ctx context.Context, p *plan.Plan, t *plan.Table) error {
	c, err := Plan(t.Snap, p.Record.Edit)
	if err != nil {
		return family.Impossible(err)
	}
	if !c.Changes {
		return nil
	}
	t.Meta, t.Tx.Metadata, t.Tx.Domains, t.Tx.NoDataChange = c.Meta, &c.Meta, c.domains, true
	t.Tx.Operation, t.Tx.Parameters = "ALTER TABLE", c.parameters()
	how, checks, err := c.conversion()
	if err != nil {
		return family.Impossible(err)
	}
	numbers := property.Bool(c.Meta.Configuration, property.RowTracking) && !property.Bool(c.old.Configuration, property.RowTracking)
	if !c.Rewrites && !checks && !numbers {
		return nil
	}
	live, err := family.FilesOf(ctx, t.Snap)
	if err != nil {
		return err
	}
	files := live.Without(nil)
	if t.Tx.Reads = func(txlog.File) bool { return true }; c.Rewrites {
		slices.SortStableFunc(files, func(a, b txlog.File) int { return cmp.Compare(a.ModificationTime, b.ModificationTime) })
		return p.Replace(ctx, t, files, how)
	}
	if numbers {
		// A file gets its row ids by being added again.
		t.Tx.Adds = slices.DeleteFunc(slices.Clone(files), func(f txlog.File) bool { return f.BaseRowID != nil })
	}
	if !checks {
		return nil
	}
	return plan.EachFile(ctx, files, func(ctx context.Context, f txlog.File) error {
		return p.Convert(ctx, t, f, how, func(arrow.RecordBatch, []arrow.Array) error { return nil })
	})
}

// parameters describes the alter in the table's history.
func (c *Change) parameters() map[string]string {
	asked := *c.Alter
	asked.Keys = nil
	var parts map[string]json.RawMessage
	text, _ := deltaschema.Marshal(asked) // Strings always marshal.
	_ = json.Unmarshal(text, &parts)
	parameters := map[string]string{}
	for name, part := range parts {
		parameters[name] = string(part)
	}
	return parameters
}
