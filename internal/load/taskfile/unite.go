package taskfile

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/batch/duration"
	"github.com/silt/silt/internal/load/journal"
)

// mostHeldFiles is the longest list of final files that a commit has in memory.
const mostHeldFiles = 4096

// union is one table's share of all tasks.
type union struct {
	journal.Table
	fields []arrow.Field
	at     map[string]int
	// merged holds the schemas that are in fields already.
	merged map[string]bool
	// columns has the types of all tasks together. mixed is set once some files have others.
	columns map[columnID]arrow.Field
	mixed   bool
	// list has the final files.
	list journal.FileList
}

// Unite joins the shares of tasks that have no disputes, in their order, with the root table first.
// Many final files stay on the disk, as a List that lasts until Close.
func (rs *Results) Unite(ctx context.Context) ([]journal.Table, error) {
	var order []*union
	unions, parsed := map[string]*union{}, schemas{}
	united, _, err := rs.columns(parsed)
	if err != nil {
		return nil, err
	}
	paths := map[xxh3.Uint128]struct{}{}
	var rootRows int64
	for _, r := range rs.All {
		for i, share := range r.Staged.Tables {
			u := unions[share.Name]
			if u == nil {
				u = &union{at: map[string]int{}, merged: map[string]bool{}, columns: united}
				unions[share.Name], order = u, append(order, u)
			}
			if err := u.add(share, parsed); err != nil {
				return nil, err
			}
			listed := share.List != nil
			if listed {
				u.list.Append(share.List)
			}
			if share, err = share.Unlist(ctx); err != nil {
				return nil, err
			}
			for _, f := range share.Files {
				digest := xxh3.HashString128(f.Path)
				if _, twice := paths[digest]; twice {
					return nil, fault.Dataf("the result of task %d is damaged: another has %s too; stage the task again", r.Number, f.Path)
				}
				if paths[digest], f.RootOffset = struct{}{}, 0; i > 0 && rs.Plan.Merges() {
					f.RootOffset = rootRows
				}
				if !listed {
					u.Files = append(u.Files, f)
				}
			}
		}
		rootRows += r.Staged.Tables[0].Rows
	}
	shares := make([]journal.Table, len(order))
	for i, u := range order {
		var err error
		if shares[i], err = u.finish(ctx, rs.Plan.Order[u.Name]); err != nil {
			return nil, err
		}
	}
	shares[0].Present, err = rs.present(parsed)
	return shares, err
}

// present joins the tasks' present keys. It is nil if they have none.
func (rs *Results) present(parsed schemas) (all *journal.Table, err error) {
	keys := arrow.DataType(arrow.Null)
	for _, r := range rs.All {
		if own := r.Staged.Tables[0].Present; own != nil {
			fields, err := parsed.fields(own.Schema)
			if err != nil {
				return nil, err
			}
			keys, _ = cast.Wider(keys, arrow.StructOf(fields...))
			all = cmp.Or(all, &journal.Table{})
			all.Files, all.Rows = append(all.Files, own.Files...), all.Rows+own.Rows
		}
	}
	if fields := deltaschema.Children(keys); len(fields) > 0 {
		all.Schema, err = deltaschema.Format(arrow.NewSchema(fields, nil))
	}
	return all, err
}

func (u *union) add(share journal.Table, parsed schemas) error {
	// Only a task that has met the table's columns knows how it is laid out.
	switch {
	case len(u.merged) == 0:
		u.Table = journal.Table{
			Name: share.Name, Parent: share.Parent, Rejects: share.Rejects, PartitionBy: share.PartitionBy, Transforms: share.Transforms,
			Properties: maps.Clone(share.Properties), Final: share.Final, Files: u.Files,
		}
	case share.Schema == "":
	case share.Final != u.Final || !slices.Equal(share.PartitionBy, u.PartitionBy):
		return fault.Conflictf("the layout of the table %s changed while the tasks ran; nothing was changed, so stage them all again", u.Name)
	default:
		// Files are checked again for a constraint that some task did not know.
		maps.DeleteFunc(u.Properties, func(key, value string) bool { return share.Properties[key] != value })
	}
	if u.Rows += share.Rows; share.Schema == "" || u.merged[share.Schema] {
		return nil
	}
	fields, err := parsed.fields(share.Schema)
	required := map[string]bool{}
	for _, f := range fields {
		required[f.Name] = !f.Nullable
		column := u.columns[columnID{u.Name, strings.ToLower(f.Name)}]
		if typ := cast.Closed(column.Type); !arrow.TypeEqual(typ, f.Type) {
			f.Type, u.mixed = typ, true
		}
		f = duration.Recorded(column).Record(f)
		if i, known := u.at[f.Name]; !known {
			f.Nullable = f.Nullable || len(u.merged) > 0
			u.at[f.Name], u.fields = len(u.fields), append(u.fields, f)
		} else if !f.Metadata.Equal(u.fields[i].Metadata) {
			u.fields[i].Metadata = duration.Recorded(column).Record(arrow.Field{}).Metadata
		}
	}
	for i, f := range u.fields {
		u.fields[i].Nullable = f.Nullable || !required[f.Name]
	}
	u.merged[share.Schema] = true
	return err
}

// finish puts the columns of the load's first rows first, as one long read would.
func (u *union) finish(ctx context.Context, order []string) (_ journal.Table, err error) {
	// Files of other types are only read, and the commit writes their rows anew.
	u.Final = u.Final && !u.mixed
	if u.List = &u.list; u.list.Count == 0 {
		u.List = nil
	} else if !u.Final || u.list.Count <= mostHeldFiles {
		if u.Table, err = u.Unlist(ctx); err != nil {
			return u.Table, err
		}
	}
	rank := map[string]int{}
	for i, name := range order {
		rank[name] = i - len(order)
	}
	slices.SortStableFunc(u.fields, func(a, b arrow.Field) int { return cmp.Compare(rank[a.Name], rank[b.Name]) })
	if len(u.fields) > 0 {
		u.Schema, err = deltaschema.Format(arrow.NewSchema(u.fields, nil))
	}
	return u.Table, err
}
