package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/source/files/internal/fileformat"
)

// reading is one load's pass over its files.
type reading struct {
	reader
	run     *extract.Request
	rows    *normalize.Normalizer
	options fileformat.Options
	places  *places
}

// fetched is a file that is ready to be read.
type fetched struct {
	file
	// whole is set for one that has been read into memory, and checked.
	whole bool
}

// readAll fetches small files ahead of the parser, since each costs a round trip on an object store.
func (s reader) readAll(ctx context.Context, run *extract.Request, n *normalize.Normalizer, found []file, options fileformat.Options) error {
	const inFlight = 16
	for _, f := range found {
		run.Expect(f.Size)
	}
	places, err := newPlaces(run, n, found)
	if err != nil {
		return err
	}
	r := reading{s, run, n, options, places}
	run.Rereadable = !slices.ContainsFunc(found, func(f file) bool { return f.version == "" })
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
		if err := r.load(ctx, f); err != nil {
			return err
		}
	}
	return nil
}

// load hands over the rows of one file, or rejects it.
func (r reading) load(ctx context.Context, f fetched) error {
	rejecting := r.run.Hints.Rejects.On()
	if rejecting && r.run.Careful && f.version != "" {
		if err := r.try(ctx, f); err != nil {
			return r.reject(f.file, err)
		}
	}
	before := r.rows.Pieces()
	parts, err := r.read(ctx, r.rows, f, r.options)
	switch gaveRows := r.rows.Pieces() > before; {
	case err != nil && rejecting && !gaveRows && r.rows.Err() == nil:
		return r.reject(f.file, err)
	case err != nil:
		return err
	case !gaveRows:
		// A file that has only a header so far is read again by the next run.
		f.forget(r.run)
		return r.checkRowless(f.file, parts)
	case rejecting:
		// Its content must not be held until then.
		listed := file{File: fileformat.File{Name: f.Name}, url: f.url, version: f.version}
		r.run.AtEnd(func() error { return r.review(listed, parts) })
	}
	return nil
}

// checkRowless tells of a file without rows, where that is not plainly harmless.
func (r reading) checkRowless(f file, parts []*normalize.SourceFile) error {
	foreign := slices.ContainsFunc(parts, (*normalize.SourceFile).Foreign)
	switch {
	case foreign && needsAll(r.run):
		return fault.Dataf("%s has one line, which names no column of the table, and this load would remove the rows that it should hold; "+
			"mend it, or take it away", f.Name)
	case foreign:
		r.run.Warn(f.Name + " has one line, which names no column of the table, so nothing of it was loaded")
	case needsAll(r.run) && len(r.run.Hints.Merge.MergeKey) == 0 && !r.run.Hints.AllowEmpty:
		r.rows.WarnOfEmpty(f.Name)
	}
	return nil
}

// review treats a file without a good row like one that could not be read.
func (r reading) review(f file, parts []*normalize.SourceFile) error {
	switch {
	case slices.ContainsFunc(parts, (*normalize.SourceFile).HadGoodRows):
	case !slices.ContainsFunc(parts, (*normalize.SourceFile).HadBadRows):
		f.forget(r.run)
	case r.run.AbsenceRemoves && !slices.ContainsFunc(parts, (*normalize.SourceFile).Parsed):
		return fault.Dataf("no row of %s can be read, and this load would remove the rows that it should hold; mend it, or take it away", f.Name)
	default:
		r.noteRejected(r.run, f)
	}
	return nil
}

// read returns what it has told the normalizer of the file, and of each member if it is an archive.
func (r reading) read(ctx context.Context, n *normalize.Normalizer, f fetched, o fileformat.Options) (parts []*normalize.SourceFile, err error) {
	o.EnterMember = func(member string) error {
		part, err := r.places.describe(f.file, member)
		parts = append(parts, part)
		n.Enter(part)
		return err
	}
	if err := o.EnterMember(""); err != nil {
		return nil, err
	}
	if err = fileformat.Read(ctx, n, f.File, o); !f.whole {
		err = f.checkUnchanged(ctx, err)
	}
	return parts, err
}

// try reads a file to its end, and keeps nothing of it.
func (r reading) try(ctx context.Context, f fetched) error {
	trial, quiet := r.rows.Trial(ctx), r.options
	defer trial.Abort()
	quiet.Progress = nil
	if _, err := r.read(ctx, trial, f, quiet); err != nil {
		return err
	}
	_, err := trial.Close()
	return err
}

// reject sets a file aside, unless its content is not to blame.
func (r reading) reject(f file, problem error) error {
	if !normalize.IsBadInput(problem) || errors.Is(problem, errChanged) {
		return problem
	}
	r.noteRejected(r.run, f)
	return r.rows.RejectFile(f.Name, problem)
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
