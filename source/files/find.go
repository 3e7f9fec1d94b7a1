package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/format/parquetread"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/store/connect"
	"github.com/silt/silt/source/files/internal/fileformat"
	"github.com/silt/silt/storage"
)

type file struct {
	fileformat.File
	url string
	// version is empty for a stream, which cannot be known again.
	version  string
	modified time.Time
	// path is the index of the path that found the file, and name its name in the store of that.
	path  int
	store storage.Store
	name  string
	// parts are the data files in the folder of a Delta table.
	parts []file
}

// patterns returns the paths in full, and the settings to open them with.
func (s reader) patterns(run *extract.Request) ([]string, storage.Config, error) {
	paths := s.paths
	if len(paths) == 0 {
		if paths = run.Settings.Locations("path"); len(paths) == 0 {
			return nil, storage.Config{}, cmp.Or(run.Settings.Err(), run.Settings.Missing("path", "give a file, a folder or a glob"))
		}
	}
	settings, err := run.StoreSettings()
	if err != nil {
		return nil, settings, err
	}
	base := ""
	if connection, named, _ := run.Connection(); named {
		base = connection.Location("url")
	}
	patterns := slices.Clone(paths)
	for i, pattern := range paths {
		if base != "" && !strings.Contains(pattern, "://") && !filepath.IsAbs(pattern) {
			patterns[i] = strings.TrimSuffix(base, "/") + "/" + pattern
		}
	}
	return patterns, settings, nil
}

// find lists the files of each path in order of their names, and each file once.
func (s reader) find(ctx context.Context, run *extract.Request) ([]file, error) {
	patterns, settings, err := s.patterns(run)
	if err != nil {
		return nil, err
	}
	var all []file
	seen, look := map[string]bool{}, search{run, settings, map[string]bool{}, map[string]bool{}}
	for i, pattern := range patterns {
		found, err := look.match(ctx, pattern)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			// An empty landing folder is normal. But a replace would empty the table over a typing mistake.
			if needed := !s.once || run.Replaces() || run.Exports; needed && !run.Hints.AllowEmpty || !isGlob(pattern) && path.Ext(pattern) != "" {
				return nil, fault.Configf("no file matches %s", connect.Redact(pattern))
			}
			run.Warn("no file matches " + connect.Redact(pattern))
		}
		found = s.withoutPartial(run, pattern, found)
		for _, f := range found {
			if len(f.parts) > 0 && s.once && !run.Exports && !run.Merges() && !run.Replaces() {
				if err := checkNotLoadedAsFiles(ctx, run, f); err != nil {
					return nil, err
				}
			}
			if f.path = i; !seen[f.url] {
				seen[f.url], all = true, append(all, f)
			}
		}
	}
	return all, nil
}

func isGlob(pattern string) bool { return strings.ContainsAny(pattern, "*?[{") }

// search is what the paths of one load share.
type search struct {
	run      *extract.Request
	settings storage.Config
	// isTable remembers, of the folders that have been looked at, which are Delta tables.
	isTable map[string]bool
	warned  map[string]bool
}

func (s search) match(ctx context.Context, pattern string) ([]file, error) {
	if pattern == "-" {
		return []file{stream("standard input", func() (io.ReadCloser, error) { return io.NopCloser(os.Stdin), nil })}, nil
	}
	if info, err := os.Stat(pattern); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return []file{stream(pattern, func() (io.ReadCloser, error) { return os.Open(pattern) })}, nil
	}
	l, rest, literal, err := locate(ctx, s.run.Env, pattern, s.settings)
	if err != nil {
		return nil, err
	}
	if l.search = s; !literal {
		if !doublestar.ValidatePattern(rest) {
			return nil, fault.Configf("path: %s is not a glob; close its brackets", connect.Redact(pattern))
		}
		return l.list(ctx, "", rest[:strings.IndexAny(rest, "*?[{")], rest)
	}
	if rest == "" {
		return l.list(ctx, "", "", "**")
	}
	o, err := l.store.Stat(ctx, rest)
	if errors.Is(err, fs.ErrNotExist) {
		return l.list(ctx, rest+"/", "", "**")
	}
	if err == nil && l.tables && isParquet(rest) {
		var table string
		if table, _, err = l.tableAbove(ctx); table != "" && !s.warned[table] {
			s.warned[table] = true
			s.run.Warn("files of the Delta table " + table + " were loaded as they are, with any deleted rows; for its live rows, give its folder")
		}
	}
	return []file{l.file(ctx, o)}, err
}

// locate opens the folder in which a pattern starts, and returns the rest of it.
func locate(ctx context.Context, env *extract.Env, pattern string, settings storage.Config) (l lister, rest string, literal bool, err error) {
	literal, local := !isGlob(pattern), !strings.Contains(pattern, "://")
	if local {
		_, err := os.Stat(pattern)
		literal = literal || err == nil
		if pattern = filepath.ToSlash(filepath.Clean(pattern)); !strings.Contains(pattern, "/") {
			pattern = "./" + pattern
		}
	}
	folder, rest := connect.Split(pattern)
	for !literal && isGlob(folder) {
		parent, name := connect.Split(folder)
		if _, err := os.Stat(folder); name == "" || local && err == nil {
			break
		}
		if folder, rest = parent, name+"/"+rest; local && !strings.Contains(folder, "/") && isGlob(folder) {
			folder = "./" + folder
		}
	}
	if literal && (rest == "." || rest == "..") {
		folder, rest = pattern, ""
	}
	if l.store, err = env.Open(ctx, folder, settings); err != nil {
		return l, "", false, err
	}
	l.location, l.settings, l.tables = folder, settings, !strings.Contains(pattern, strings.TrimSuffix(deltaLog, "/"))
	if l.shown = l.store.URL(); local {
		l.shown = folder
	}
	return l, rest, literal, nil
}

type lister struct {
	search
	store storage.Store
	// location is the folder as it was given, and shown as messages name it.
	location, shown string
	// tables is false for a path that asks for the files of a Delta log themselves.
	tables bool
}

// list matches the names inside folder, which is empty or ends in a slash.
func (l lister) list(ctx context.Context, folder, prefix, glob string) ([]file, error) {
	var found []file
	var passed []string
	tables := tableFolders{}
	for o, err := range l.store.List(ctx, folder+prefix, "") {
		if err != nil {
			return nil, err
		}
		if l.tables {
			tables.notice(o)
		}
		switch name := o.Name[len(folder):]; {
		case fileformat.Hidden(name, glob), l.tables && strings.Contains("/"+name, "/"+deltaLog):
		case doublestar.MatchUnvalidated(glob, name):
			found = append(found, l.file(ctx, o))
		case isParquet(name):
			passed = append(passed, o.Name)
		}
	}
	// The log of a table may lie outside the listing.
	loose := func(f file) bool { return isParquet(f.name) && tables.around(f.name) == nil }
	if l.tables && (folder == "" || strings.Contains(folder, "=")) && slices.ContainsFunc(found, loose) {
		switch table, up, err := l.tableAbove(ctx); {
		case err != nil:
			return nil, err
		case table != "" && up == 0 && prefix != "":
			return l.list(ctx, folder, "", glob)
		case table != "" && (up > 0 || folder != ""):
			return nil, errPartOfTable(table)
		}
	}
	return l.withTables(ctx, found, passed, tables, folder, glob)
}

// show names a file or a folder of the store for a message.
func (l lister) show(name string) string {
	return strings.TrimPrefix(strings.TrimSuffix(strings.TrimSuffix(l.shown, "/")+"/"+name, "/"), "./")
}

func (l lister) file(ctx context.Context, o storage.Object) file {
	f := file{
		File: fileformat.File{
			Name: l.show(o.Name), Size: o.Size,
			Open: func(ctx context.Context) (io.ReadCloser, error) { return l.store.Get(ctx, o.Name, 0, -1) },
			At:   parquetread.At(ctx, l.store, o.Name, o.Size),
		},
		store: l.store, name: o.Name,
		url:     l.store.URL() + "/" + o.Name,
		version: versionOf(o), modified: o.Modified,
	}
	if root, version, ok := commitOf(o.Name); ok && l.tables {
		return l.deltaTable(f, root, version)
	}
	return f
}

func versionOf(o storage.Object) string {
	return fmt.Sprintf("%d %s", o.Size, cmp.Or(o.ETag, fmt.Sprint(o.Modified.UnixNano())))
}

// stream reads through a pipe, so that an interrupt does not wait for a producer that has gone quiet.
func stream(name string, open func() (io.ReadCloser, error)) file {
	return file{url: name, File: fileformat.File{Name: name, Open: func(ctx context.Context) (io.ReadCloser, error) {
		r, w := io.Pipe()
		stop := context.AfterFunc(ctx, func() { _ = w.CloseWithError(ctx.Err()) })
		go func() {
			defer stop()
			in, err := open()
			if err == nil {
				_, err = io.CopyBuffer(w, struct{ io.Reader }{in}, make([]byte, 1<<20))
				_ = in.Close()
			}
			_ = w.CloseWithError(err)
		}()
		return r, nil
	}}}
}
