// Package files reads JSON, CSV and Parquet files, plain or compressed, from the local disk or any store.
package files

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/silt/silt/merge"
	"github.com/silt/silt/source"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/files/internal/fileformat"
)

// Resource returns a resource of the files that match path: a file, a folder or a glob such as
// "s3://landing/**/*.jsonl.gz". With an empty path, it takes the one in the resource's settings.
//
// Each file is loaded once, whenever it arrives. One that has changed since is loaded again
// by a merge, and skipped with a warning by an append.
func Resource(name, path string, hints ...pipeline.Hint) *pipeline.Resource {
	var paths []string
	if path != "" {
		paths = []string{path}
	}
	return pipeline.FromReader(name, reader{paths, true}, hints...)
}

// Load returns a resource that loads the given files, folders or globs every time that it is run,
// and remembers nothing of them. The path "-" is standard input.
func Load(name string, paths []string, hints ...pipeline.Hint) *pipeline.Resource {
	return pipeline.FromReader(name, reader{slices.Clone(paths), false}, hints...)
}

const kind = "files"

func init() {
	extract.Register(extract.Kind{Name: kind, Keys: keys, Declare: extract.One(reader{once: true})})
}

// reader is the files at some paths, or else at those of the settings. once makes it skip the files of earlier loads.
type reader struct {
	paths []string
	once  bool
}

func (reader) Kind() extract.KindName { return kind }
func (reader) Keys() []source.Key     { return keys }

func (s reader) Read(ctx context.Context, _ source.Positions, out source.Sink) error {
	run, n := extract.Unwrap(out)
	found, options, err := s.unread(ctx, run)
	if err != nil {
		return err
	}
	return readAll(ctx, run, n, found, options)
}

// unread returns the files to load, and how to read them.
func (s reader) unread(ctx context.Context, run *extract.Request) ([]file, fileformat.Options, error) {
	options, err := formatOptions(run)
	if err != nil {
		return nil, options, err
	}
	found, err := s.find(ctx, run)
	if err != nil {
		return nil, options, err
	}
	if found, err = s.settled(ctx, run, found); err != nil || !s.once || run.Exports {
		return found, options, err
	}
	found, err = unloaded(ctx, run, found)
	return found, options, err
}

// unloaded drops the files of earlier loads, and notes the others as loaded by this one.
func unloaded(ctx context.Context, run *extract.Request, found []file) ([]file, error) {
	const mostWarnings = 10
	wanted := journal.FileSet{}
	for _, f := range found {
		path, version := journal.FileDigests(f.url, f.version)
		wanted[path] = version
	}
	earlier, err := run.LoadedFiles(ctx, wanted)
	if err != nil {
		return nil, err
	}
	changed, all := 0, len(found)
	found = slices.DeleteFunc(found, func(f file) bool {
		if f.version == "" {
			return false
		}
		path, version := journal.FileDigests(f.url, f.version)
		loaded, seen := earlier[path]
		if seen && loaded != version && !run.Merges() {
			if changed++; changed <= mostWarnings {
				run.Warn(f.Name + " has changed or grown since it was loaded, and was skipped; put only its new rows in a new file, " +
					"or load all files again with --refresh, and set min_file_age to wait for files that are still being written")
			}
		}
		if seen && (loaded == version || !run.Merges()) {
			return true
		}
		if f.Size > 0 {
			run.Files[path] = version
		}
		return f.Size == 0 && !run.Replaces()
	})
	if spec := run.Hints.Merge; spec.Strategy == merge.SCD2 && len(spec.MergeKey) == 0 && len(found) > 0 && len(found) < all {
		run.Warn("scd2 took the new files for the whole table, and retired the rows that are only in earlier ones; " +
			"if each file is only a part, set merge_key, or use silt load, which reads them all")
	}
	if changed > mostWarnings {
		run.Warn(fmt.Sprintf("%d more files have changed, and were skipped", changed-mostWarnings))
	}
	return found, nil
}

// readAll fetches small files ahead of the parser, since each costs a round trip on an object store.
func readAll(ctx context.Context, run *extract.Request, n *normalize.Normalizer, found []file, options fileformat.Options) error {
	const inFlight = 16
	for _, f := range found {
		run.Expect(f.Size)
	}
	type fetched struct {
		file
		// whole is set for a file that has been read into memory, and checked.
		whole bool
	}
	fetch := func(ctx context.Context, f file) (fetched, error) {
		if f.At == nil || f.Size > min(run.Memory.Bytes()/(2*inFlight), 4<<20) {
			return fetched{f, false}, nil
		}
		content, err := f.readWhole(ctx)
		f.At = bytes.NewReader(content)
		f.Open = func(context.Context) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
		return fetched{f, true}, f.checkUnchanged(ctx, err)
	}
	for f, err := range ahead.Map(ctx, slices.Values(found), inFlight, fetch) {
		if err != nil {
			return err
		}
		before := n.Pieces()
		if err = fileformat.Read(ctx, n, f.File, options); !f.whole {
			err = f.checkUnchanged(ctx, err)
		}
		if err != nil {
			return err
		}
		// A file that has only a header so far is read again by the next run.
		if n.Pieces() == before {
			path, _ := journal.FileDigests(f.url, f.version)
			delete(run.Files, path)
		}
	}
	return nil
}

func (f file) readWhole(ctx context.Context) ([]byte, error) {
	r, err := f.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	content := bytes.NewBuffer(make([]byte, 0, f.Size+bytes.MinRead))
	if _, err := content.ReadFrom(io.LimitReader(r, f.Size+1)); err != nil {
		return nil, fmt.Errorf("read %s: %w", f.Name, err)
	}
	if int64(content.Len()) != f.Size {
		return nil, f.changed()
	}
	return content.Bytes(), nil
}
