// Package files reads JSON, CSV, Parquet, Avro and Excel files, plain, compressed or in archives,
// from the local disk or any store.
package files

import (
	"context"
	"slices"

	"github.com/silt/silt/source"

	"github.com/silt/silt/internal/load/extract"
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
	return s.readAll(ctx, run, n, found, options)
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
	if found, err = s.settled(ctx, run, found); err != nil || !s.once || run.Exports || run.Mirrors {
		return found, options, err
	}
	found, err = unloaded(ctx, run, found)
	return found, options, err
}
