package txlog

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/format/parquetread"
	"github.com/silt/silt/storage"
)

const (
	partsInFlight = 4
	partMemory    = 32 << 20
)

// checkpoint is a complete checkpoint of any kind.
type checkpoint struct {
	version int64
	parts   []*part
}

// part is a file of a checkpoint, or a sidecar.
type part struct {
	storage.Object
	// content is kept for a small checkpoint, which is read once for its header and once for its files.
	content atomic.Pointer[[]byte]
	small   bool
	// skip lists the row groups that are not to be read.
	skip []int
}

func newCheckpoint(version int64, objects ...storage.Object) *checkpoint {
	c := &checkpoint{version: version}
	for _, o := range objects {
		c.parts = append(c.parts, &part{Object: o, small: o.Size*int64(len(objects)) <= parquetread.SmallFile})
	}
	return c
}

func (c *checkpoint) name() string { return c.parts[0].Name }

func (p *part) isJSON() bool { return strings.HasSuffix(p.Name, ".json") }

func (l *Log) openPart(ctx context.Context, p *part) (*parquetread.File, error) {
	source, size, err := l.partBytes(ctx, p)
	if err != nil {
		return nil, err
	}
	return parquetread.Open(source, size, l.url(p.Name), 0)
}

func (l *Log) partBytes(ctx context.Context, p *part) (io.ReaderAt, int64, error) {
	if !p.small {
		return parquetread.At(ctx, l.store, p.Name, p.Size), p.Size, nil
	}
	data := p.content.Load()
	if data == nil {
		body, err := l.store.Get(ctx, p.Name, 0, -1)
		if err != nil {
			return nil, 0, fmt.Errorf("read %s: %w", l.url(p.Name), err)
		}
		defer func() { _ = body.Close() }()
		read := bytes.NewBuffer(make([]byte, 0, max(p.Size, 0)+bytes.MinRead))
		if _, err := read.ReadFrom(body); err != nil {
			return nil, 0, fmt.Errorf("read %s: %w", l.url(p.Name), err)
		}
		data = new(read.Bytes())
		p.content.Store(data)
	}
	return bytes.NewReader(*data), int64(len(*data)), nil
}

// batches reads some actions of a Parquet part, skipping the row groups that have none.
func (l *Log) batches(ctx context.Context, p *part, actions ...string) iter.Seq2[arrow.RecordBatch, error] {
	return ahead.Try(func(yield func(arrow.RecordBatch) bool) error {
		f, err := l.openPart(ctx, p)
		if err != nil {
			return err
		}
		o := parquetread.Options{Columns: []int{}, RowGroups: []int{}, Memory: partMemory}
		for _, name := range actions {
			o.Columns = append(o.Columns, f.Schema().FieldIndices(name)...)
		}
		for group := range f.NumRowGroups() {
			if !slices.Contains(p.skip, group) && slices.ContainsFunc(o.Columns, func(c int) bool { return !f.Blank(group, c) }) {
				o.RowGroups = append(o.RowGroups, group)
			}
		}
		if slices.Equal(actions, []string{"add"}) && len(o.Columns) == 1 {
			o.Without = needlessFields(f, o.Columns[0], o.RowGroups)
		}
		for batch, err := range f.Batches(ctx, o) {
			if err != nil || !yield(batch) {
				return err
			}
		}
		return nil
	})
}

// needlessFields names the fields of add that no file has, and the parsed statistics if all files have them as text.
func needlessFields(f *parquetread.File, column int, groups []int) []string {
	needless := []string{"partitionValues", "stats_parsed", "tags", "deletionVector", "clusteringProvider", "baseRowId", "defaultRowCommitVersion"}
	for _, group := range groups {
		present := f.Present(group, column)
		if _, sound := present["path"]; !sound {
			return nil
		} else if present["path"] >= 0 && present["stats"] == present["path"] {
			present["stats_parsed"] = 0
		}
		needless = slices.DeleteFunc(needless, func(name string) bool { return present[name] != 0 })
	}
	return append(needless, "partitionValues_parsed")
}

// header reads the named actions of a part. A JSON part gives all that are not about files.
func (l *Log) header(ctx context.Context, p *part, names ...string) ([]action, error) {
	if p.isJSON() {
		seg, err := l.readSegment(ctx, &segment{object: p.Object})
		if err != nil {
			return nil, err
		}
		return seg.header, nil
	}
	var actions []action
	for batch, err := range l.batches(ctx, p, names...) {
		if err != nil {
			return nil, err
		}
		for c, column := range batch.Columns() {
			for i := range column.Len() {
				if column.IsNull(i) {
					continue
				}
				var a action
				text := append(appendJSON([]byte(`{"`+batch.ColumnName(c)+`":`), column, i), '}')
				if err := json.Unmarshal(text, &a); err != nil {
					return nil, fault.Dataf("%s has a damaged %s action: %v", l.url(p.Name), batch.ColumnName(c), err)
				}
				actions = append(actions, a)
			}
		}
	}
	return actions, nil
}

func (l *Log) loadCheckpoint(ctx context.Context, c *checkpoint) (*Snapshot, error) {
	s := emptySnapshot(l)
	s.version, s.checkpoint = c.version, c
	read := func(ctx context.Context, p *part) ([]action, error) {
		return l.header(ctx, p, "protocol", "metaData", "txn", "domainMetadata")
	}
	for actions, err := range ahead.Map(ctx, slices.Values(c.parts), partsInFlight, read) {
		if err != nil {
			return nil, err
		}
		for _, a := range actions {
			s.applyAction(a)
		}
	}
	if s.protocol == nil || s.logged == nil {
		return nil, fault.Dataf("%s has no protocol or no metaData action", l.url(c.name()))
	}
	return s, nil
}

func (l *Log) sidecars(ctx context.Context, c *checkpoint) ([]*part, error) {
	if len(c.parts) > 1 {
		return nil, nil
	}
	actions, err := l.header(ctx, c.parts[0], "sidecar")
	var sidecars []*part
	for _, a := range actions {
		if a.Sidecar != nil {
			name := sidecarDir + path.Base(decodePath(a.Sidecar.Path))
			sidecars = append(sidecars, &part{Object: storage.Object{Name: name, Size: max(a.Sidecar.SizeInBytes, 0)}})
		}
	}
	return sidecars, err
}

func (l *Log) checkpointFiles(ctx context.Context, c *checkpoint, kinds fileKinds) iter.Seq2[fileAction, error] {
	return ahead.Try(func(yield func(fileAction) bool) error {
		if c == nil {
			return nil
		}
		parts, err := l.sidecars(ctx, c)
		if err != nil {
			return err
		}
		read := func(ctx context.Context, p *part) iter.Seq2[[]fileAction, error] { return l.partFiles(ctx, p, kinds) }
		for actions, err := range ahead.Chain(ctx, slices.Values(append(parts, c.parts...)), partsInFlight, 1, read) {
			if err != nil {
				return err
			}
			for _, a := range actions {
				if kinds.has(a) && !yield(a) {
					return nil
				}
			}
		}
		return nil
	})
}

func (l *Log) partFiles(ctx context.Context, p *part, kinds fileKinds) iter.Seq2[[]fileAction, error] {
	return ahead.Try(func(yield func([]fileAction) bool) error {
		if p.isJSON() {
			for a, err := range l.fileActions(ctx, &segment{object: p.Object}) {
				if err != nil || !yield([]fileAction{a.fileAction}) {
					return err
				}
			}
			return nil
		}
		var names []string
		if kinds.adds {
			names = append(names, "add")
		}
		if kinds.removes {
			names = append(names, "remove")
		}
		for batch, err := range l.batches(ctx, p, names...) {
			if err != nil {
				return err
			}
			for c, column := range batch.Columns() {
				actions, err := decodeFiles(column, batch.ColumnName(c) == "remove")
				if err != nil {
					return fault.Dataf("%s is damaged: %v", l.url(p.Name), err)
				}
				if !yield(actions) {
					return nil
				}
			}
		}
		return nil
	})
}
