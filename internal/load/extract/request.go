package extract

import (
	"bytes"
	"context"
	"iter"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/seal"
	"github.com/silt/silt/internal/dlt/dltmeta"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/cursor"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/source"
)

// Direct is a Reader of one table, without checkpoints. Its Sink comes from Request.Sink.
type Direct interface {
	source.Reader
	// Kind is the resource's "source" setting, or empty for rows from Go.
	Kind() KindName
}

// KindName is a type that no outside Reader can return, so none is taken for a Direct.
type KindName string

// Request is one load, as its source sees it.
type Request struct {
	*Env
	Hints hints.Hints
	// Exports is set for a managed export, which compares all files with its table each time.
	Exports bool
	// AbsenceRemoves is set if a stored row can go because the load lacks it.
	AbsenceRemoves bool
	// Mirrors is set if the table is to equal the source. Keys, unless it is nil, then returns what takes the primary key of
	// every row that the source has, beside the rows from the cursor on. A source that has sent them all sets ListedKeys.
	Mirrors, ListedKeys bool
	Keys                func(ctx context.Context) (*normalize.Normalizer, error)
	// Cursor is nil without an incremental_key. It filters the rows whether or not the source does.
	Cursor *cursor.Tracker
	// Values and Files, the source files of this load, are kept for the next once it has committed.
	Values *cursor.Values
	Files  journal.FileSet
	// LoadedFiles returns the versions in which earlier loads took the wanted files.
	LoadedFiles func(ctx context.Context, wanted journal.FileSet) (journal.FileSet, error)
	// Stored is what the table has already.
	Stored Stored
	// Forget takes a file out of Files, and AtEnd calls a function once all rows have been read and staged.
	Forget func(path [16]byte)
	AtEnd  func(call func() error)
	// Careful asks for each file to be tried before its rows are handed over, since one has broken off.
	// A source that can be read again in that way sets Rereadable.
	Careful, Rereadable bool
	// Memory is what the source may hold.
	Memory budget.Allowance
	// Expect adds to the number of bytes that the source will read, and Progress to those that it has.
	Expect, Progress func(bytes int64)
	// Hold is nil unless a plan stays while its tasks run. It takes what ends a snapshot that they share.
	Hold func(release func())
	// Sample is how a plan reads the source from its start, to choose the types. Split sets it to nil if they are exact.
	Sample func(ctx context.Context, n *normalize.Normalizer) error
}

// Stored lets a source carry on where dlt, or an earlier release, has stopped.
type Stored interface {
	StoredColumn(ctx context.Context, names ...string) iter.Seq2[arrow.RecordBatch, error]
	DltFiles(ctx context.Context) (*dltmeta.FileCursor, error)
	DltPlace(ctx context.Context, resource, column string) (*dltmeta.Place, error)
}

// Merges reports that the rows are merged.
func (r *Request) Merges() bool { return r.Hints.Disposition == journal.Merge }

// Replaces reports that the table will hold only what is read now, so that the source must give all of its rows.
func (r *Request) Replaces() bool { return r.Hints.ReadsAll() }

// Public returns the settings in the form that a source.Splitter takes.
func (r *Request) Public() source.Settings {
	return settings{Section: r.Settings, env: r.Env, request: r}
}

// RequestOf undoes Request.Public.
func RequestOf(s source.Settings) *Request { return s.(settings).request }

// Sink returns a sink that hands its rows straight to n.
func (r *Request) Sink(ctx context.Context, n *normalize.Normalizer) source.Sink {
	return &sink{ctx: ctx, request: r, rows: n}
}

// Unwrap undoes Request.Sink.
func Unwrap(out source.Sink) (*Request, *normalize.Normalizer) {
	s := out.(*sink)
	return s.request, s.rows
}

// Refusal returns the first call that a sink from Request.Sink has refused, which stands even if the source ignored it.
func Refusal(out source.Sink) error { return out.(*sink).err }

// NoPositions is what a source without checkpoints starts from.
type NoPositions struct{ seal.Type }

// Lowest implements source.Positions.
func (NoPositions) Lowest(string) (source.Position, bool) { return source.Position{}, false }

// Of implements source.Positions.
func (NoPositions) Of(_, _ string) (source.Position, bool) { return source.Position{}, false }

type sink struct {
	seal.Type
	ctx     context.Context
	request *Request
	lock    sync.Mutex
	rows    *normalize.Normalizer
	err     error
}

func (s *sink) do(call func() error) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.err == nil {
		s.err = call()
	}
	return s.err
}

func (s *sink) refuse(what string) error {
	return s.do(func() error {
		return fault.Configf("the source of %s %s, so it can be run, but neither cut into tasks nor compared", s.request.Resource, what)
	})
}

func (s *sink) name() string { return "resource " + s.request.Resource }

func (s *sink) Table(name string) source.TableSink {
	if name != "" {
		_ = s.refuse("names its tables") // Every later call reports it.
	}
	return s
}

func (s *sink) Checkpoint(source.Position) error { return s.refuse("has checkpoints") }
func (s *sink) Delete(any) error                 { return s.refuse("deletes rows") }
func (s *sink) Truncate() error                  { return s.refuse("truncates its table") }
func (s *sink) Following() bool                  { return false }
func (s *sink) Settings() source.Settings        { return s.request.Public() }
func (s *sink) Warn(message string)              { s.request.Warn(message) }

func (s *sink) Row(row any) error {
	return s.do(func() error {
		return normalize.Values(s.ctx, s.rows, s.name(), func(yield func(any, error) bool) { yield(row, nil) })
	})
}

func (s *sink) JSON(text []byte) error {
	return s.do(func() error { return s.rows.ReadJSON(s.ctx, s.name(), bytes.NewReader(text)) })
}

func (s *sink) Batch(rows arrow.RecordBatch) error {
	return s.do(func() error { return s.rows.AddBatch(s.ctx, s.name(), rows, false) })
}
