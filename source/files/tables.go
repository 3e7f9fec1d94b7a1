package files

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/bmatcuk/doublestar/v4"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/store/connect"
	"github.com/silt/silt/source/files/internal/fileformat"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

// A table's folder also holds the files of deleted rows, so only its metadata can say what its rows are.

const deltaLog = "_delta_log/"

// folderBefore returns the folder, empty or with its slash, in which a name goes on with marker.
func folderBefore(name, marker string) (folder string, ok bool) {
	i := strings.Index("/"+name, "/"+marker)
	return name[:max(i, 0)], i >= 0
}

// commitOf recognises a commit of a Delta table.
func commitOf(name string) (root string, version int64, ok bool) {
	if root, ok = folderBefore(name, deltaLog); !ok {
		return "", 0, false
	}
	digits, isJSON := strings.CutSuffix(name[len(root+deltaLog):], ".json")
	version, err := strconv.ParseInt(digits, 10, 64)
	return root, version, isJSON && len(digits) == 20 && err == nil
}

func isParquet(name string) bool { return strings.HasSuffix(name, ".parquet") }

// tableFolder is what a listing shows of a table.
type tableFolder struct {
	// format is Delta, Iceberg or Hudi.
	format string
	// commit is a Delta table's last.
	commit storage.Object
	// data has the Parquet files that the glob matches, and partly says that it leaves out others.
	data   []file
	partly bool
	whole  bool
}

// tableFolders holds the tables of one listing, by their folders.
type tableFolders map[string]*tableFolder

// notice looks at every name of a listing, in order.
func (t tableFolders) notice(o storage.Object) {
	mark := func(root, format string) {
		if t[root] == nil || format == "Delta" && t[root].format != format {
			t[root] = &tableFolder{format: format}
		}
	}
	if root, _, ok := commitOf(o.Name); ok {
		mark(root, "Delta")
		t[root].commit = o
	} else if root, ok := folderBefore(o.Name, deltaLog); ok && strings.Contains(o.Name[len(root):], ".checkpoint.") {
		mark(root, "Delta")
	} else if root, ok := folderBefore(o.Name, ".hoodie/hoodie.properties"); ok {
		mark(root, "Hudi")
	} else if root, ok := strings.CutSuffix("/"+path.Dir(o.Name), "/metadata"); ok && strings.HasSuffix(o.Name, ".metadata.json") {
		mark((root + "/")[1:], "Iceberg")
	}
}

// around returns the innermost table that a name lies in, or nil.
func (t tableFolders) around(name string) *tableFolder {
	for len(t) > 0 && name != "" {
		if name, _ = path.Split(strings.TrimSuffix(name, "/")); t[name] != nil {
			return t[name]
		}
	}
	return nil
}

// withTables puts one file in place of those of each Delta table. passed names the Parquet files that the glob left out.
func (l lister) withTables(ctx context.Context, found []file, passed []string, tables tableFolders, folder, glob string) ([]file, error) {
	for _, f := range found {
		if t := tables.around(f.name); t != nil && isParquet(f.name) {
			t.data = append(t.data, f)
		}
	}
	for _, name := range passed {
		if t := tables.around(name); t != nil {
			t.partly = true
		}
	}
	var whole []file
	for _, root := range slices.Sorted(maps.Keys(tables)) {
		// A table that is empty, or a shallow clone, has no files to match.
		t, example := tables[root], strings.TrimPrefix(root, folder)+"part.parquet"
		switch shown := l.show(root); {
		case len(t.data) == 0 && (t.partly || t.format != "Delta" || !doublestar.MatchUnvalidated(glob, example) || fileformat.Hidden(example, glob)):
		case t.format == "Iceberg":
			return nil, fault.Configf(`path: %s is an Iceberg table, whose files also hold deleted rows; read it with source = "iceberg"`, shown)
		case t.format == "Hudi":
			l.run.Warn(shown + " is a Hudi table, and all of its files were loaded, with any rows that it has replaced or deleted; narrow the path to its live files")
		case t.partly:
			return nil, errPartOfTable(shown)
		case t.commit.Name == "":
			return nil, fault.Configf(`path: the log of the Delta table %s has only a checkpoint; read it with source = "delta"`, shown)
		default:
			f := l.file(ctx, t.commit)
			f.parts, t.whole = t.data, true
			for _, part := range t.data {
				f.Size += part.Size
			}
			whole = append(whole, f)
		}
	}
	if len(whole) == 0 {
		return found, nil
	}
	found = append(slices.DeleteFunc(found, func(f file) bool { t := tables.around(f.name); return t != nil && t.whole }), whole...)
	slices.SortFunc(found, func(a, b file) int { return strings.Compare(a.name, b.name) })
	return found, nil
}

func errPartOfTable(table string) error {
	return fault.Configf(`path: it takes only some files of the Delta table %s, and those may hold deleted rows; `+
		`give the table's folder, or read a part of it with source = "delta" and a query`, table)
}

// deltaTable is one file whose name in the store, and so whose version, is that of a commit.
func (l lister) deltaTable(f file, root string, version int64) file {
	store := l.store
	if root != "" {
		store = storage.Sub(store, strings.TrimSuffix(root, "/"))
	}
	f.url, f.File = store.URL(), fileformat.File{Name: l.show(root), Size: f.Size}
	f.Table = func(ctx context.Context, memory int64) iter.Seq2[arrow.RecordBatch, error] {
		return func(yield func(arrow.RecordBatch, error) bool) {
			snapshot, err := txlog.Open(store).AtVersion(ctx, version)
			if err != nil {
				yield(nil, err)
				return
			}
			empty := true
			for batch, err := range (scan.Table{Store: store, Resolve: connect.Resolver(l.settings), Memory: memory}).Scan(ctx, snapshot, scan.Options{}) {
				if empty = false; !yield(batch, err) {
					return
				}
			}
			if empty {
				yield(columns.Align(array.NewRecordBatch(arrow.NewSchema(nil, nil), nil, 0), snapshot.Metadata().Schema), nil)
			}
		}
	}
	return f
}

// tableAbove returns the Delta table that l's folder is, or is a partition of, and how many folders up that lies.
func (l lister) tableAbove(ctx context.Context) (url string, up int, err error) {
	location, store := l.location, l.store
	if !strings.Contains(location, "://") {
		if absolute, err := filepath.Abs(location); err == nil {
			location = filepath.ToSlash(absolute)
		}
	}
	for ; ; up++ {
		isTable, known := l.isTable[location]
		if !known {
			for _, err := range store.List(ctx, deltaLog, "") {
				// A user may be allowed to list no more than the path.
				if isTable = err == nil; err != nil && !errors.Is(err, fs.ErrPermission) {
					return "", 0, err
				}
				break
			}
			l.isTable[location] = isTable
		}
		parent, name := connect.Split(location)
		if isTable {
			return store.URL(), up, nil
		} else if !strings.Contains(name, "=") {
			return "", 0, nil
		}
		location = parent
		if store, err = l.run.Open(ctx, location, l.settings); err != nil {
			return "", 0, err
		}
	}
}

// checkNotLoadedAsFiles keeps an append from repeating the rows that it once took from a table's data files.
func checkNotLoadedAsFiles(ctx context.Context, run *extract.Request, table file) error {
	wanted := journal.FileSet{}
	for _, f := range table.parts {
		path, version := journal.FileDigests(f.url, f.version)
		wanted[path] = version
	}
	earlier, err := run.LoadedFiles(ctx, wanted)
	for path := range wanted {
		if _, loaded := earlier[path]; loaded {
			return fault.Configf("%s is a Delta table, and earlier loads took its files with their deleted rows; "+
				`load its live rows with --refresh, or follow it with source = "delta"`, table.Name)
		}
	}
	return err
}
