package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/silt/silt/internal/delta/maintain"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/rejects"
	"github.com/silt/silt/storage"
)

// Maintenance returns target's table, which may be a child, for one operation of package maintain.
func Maintenance(target Target) maintain.Target {
	return maintain.Target{
		Dataset: target.Dataset, Table: target.Table, Resolve: target.Resolve, Memory: target.Memory,
		Loads: &journals{dataset: target.Dataset, table: target.Table, done: map[string]int64{}},
	}
}

// Dependents picks, from some folders of the dataset, the descendants of target's table, parents first, and its table of rejects.
// One whose log cannot be read goes by its name alone.
func Dependents(ctx context.Context, target Target, folders []string) (names []string, err error) {
	rejectsName := naming.Shorten(target.Table + rejects.Suffix)
	folders = slices.DeleteFunc(slices.Clone(folders), func(name string) bool { return name != rejectsName && !naming.IsChild(name, target.Table) })
	slices.SortFunc(folders, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	f := &family.Family{Target: target, Members: map[string]*family.Member{}}
	for _, name := range folders {
		m, unreadable := f.Member(ctx, name)
		if unreadable != nil {
			names = append(names, name)
			continue
		}
		parent, err := f.ParentOf(ctx, m)
		if err != nil {
			return nil, err
		}
		if parent == target.Table || slices.Contains(names, parent) || name == rejectsName && m.Snap != nil && rejects.IsTable(m.Snap.Metadata().Schema) {
			names = append(names, name)
		}
	}
	return names, ctx.Err()
}

// journals tells a vacuum of the load records that concern one table.
type journals struct {
	dataset storage.Store
	table   string
	// done is the newest finished record in the journal of each table that may be this one's root.
	done map[string]int64
}

func (j *journals) of(root string) journal.Journal {
	return journal.Journal{Store: storage.Sub(j.dataset, root)}
}

func (j *journals) InFamily(table string) bool {
	return table == j.table || naming.IsChild(table, j.table)
}

func (j *journals) Busy(ctx context.Context) (bool, error) {
	head, err := j.of(j.table).Head(ctx, 0)
	return head.Claimed > head.Done, err
}

// Unfinished asks every table that could be the root, since a child's records lie with its root, whose name starts its own.
func (j *journals) Unfinished(ctx context.Context, isChild bool) ([]maintain.UnfinishedLoad, error) {
	var all []maintain.UnfinishedLoad
	for end := range len(j.table) + 1 {
		root := j.table[:end]
		own := root == j.table
		if rest := j.table[end:]; !own && (!strings.HasPrefix(rest, "__") && rest != rejects.Suffix || strings.Trim(root, ".") == "") {
			continue
		}
		loads, err := j.unfinishedIn(ctx, root)
		if err != nil && (own || isChild || !errors.Is(err, fs.ErrPermission)) {
			return nil, fmt.Errorf("read the load records of %s: %w", root, err)
		}
		all = append(all, loads...)
	}
	return all, nil
}

func (j *journals) unfinishedIn(ctx context.Context, root string) (loads []maintain.UnfinishedLoad, err error) {
	head, err := j.of(root).Head(ctx, j.done[root])
	if err != nil {
		return nil, err
	}
	j.done[root] = head.Done
	for number := head.Done + 1; number <= head.Claimed; number++ {
		record, err := j.of(root).Record(ctx, number)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return loads, err
		}
		load := maintain.UnfinishedLoad{AppID: record.AppID(), Number: number, Started: record.Started}
		written := record.Spread.Written(j.table)
		if load.Final = len(written) > 0; root == j.table {
			written = append(written, record.Passing()...)
		}
		for _, f := range written {
			load.Paths = append(load.Paths, f.Path)
		}
		for i, part := range record.Tables {
			if part.Name != j.table && (root != j.table || i > 0) {
				continue
			}
			// A list goes once its record is finished, and the log has its files then.
			if part, err = part.Unlist(ctx); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return loads, err
			}
			load.Final = load.Final || part.Final
			for _, f := range part.Files {
				load.Paths = append(load.Paths, f.Path)
			}
			if part.Present != nil {
				for _, f := range part.Present.Files {
					load.Paths = append(load.Paths, f.Path)
				}
			}
			if record.Disposition == journal.Restore && part.Version >= 0 {
				load.Restores = &part.Version
			}
		}
		loads = append(loads, load)
	}
	return loads, nil
}
