package cursor

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io/fs"
	"iter"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/google/uuid"
	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/delta/tablepath"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/storage"
)

// A load knows the rows that it reads a second time by looking at the table. Those that a delete or an update has taken
// out of it are remembered in removedFolder instead, or else the next load would bring them back.
const (
	removedFolder = tablepath.JournalFolder + "removed/"
	removedFormat = 1
	// RemovedTxn is the appId of a txn action that tells a load to look there.
	RemovedTxn = "silt-removed-rows"
)

// removed is the rows that one edit took from the part of a table that is read again.
type removed struct {
	Format int `json:"format"`
	// Highest is the highest value among the rows in the cursor's Column.
	Column  string `json:"column"`
	Highest string `json:"highest"`
	// Schema, in Delta's JSON, has the columns that the Digests, of 16 bytes each, cover.
	Schema  string `json:"schema"`
	Digests []byte `json:"digests"`

	name   string
	schema *arrow.Schema
	counts map[xxh3.Uint128]int32
}

// rereadFrom returns, as keys by column, the lowest values that the next loads read.
func rereadFrom(schema *arrow.Schema, cursors []journal.Cursor) map[string][]byte {
	lowest := map[string][]byte{}
	for _, c := range cursors {
		at := deltaschema.Locate(schema, c.Column)
		if at < 0 {
			continue
		}
		f := schema.Field(at)
		t := Tracker{opts: Options{Lag: c.Lag}, stored: Stored{Last: &c.Last}}
		// A cursor that cannot be read stops its own load.
		if w, err := t.Window(f.Type); err == nil && (lowest[f.Name] == nil || bytes.Compare(keyOf(w.From), lowest[f.Name]) < 0) {
			lowest[f.Name] = keyOf(w.From)
		}
	}
	return lowest
}

// Leaving yields some columns of the rows that an edit takes out of a table. It may skip files and row groups that pick refuses.
type Leaving func(names []string, pick func(scan.Bounds) bool) iter.Seq2[arrow.RecordBatch, error]

// NoteRemoved stores the leaving rows that a cursor reads again, and returns the names of what it has written, even with an error.
func NoteRemoved(ctx context.Context, store storage.Store, schema *arrow.Schema, cursors []journal.Cursor, leaving Leaving) (names []string, err error) {
	for column, from := range rereadFrom(schema, cursors) {
		r, err := digestFrom(schema, column, from, leaving)
		if err != nil {
			return names, err
		}
		if r.Digests == nil {
			continue
		}
		text, err := json.Marshal(r)
		if err != nil {
			return names, err
		}
		names = append(names, removedFolder+uuid.NewString()+".json")
		if err := storage.Put(ctx, store, names[len(names)-1], text); err != nil {
			return names, err
		}
	}
	return names, nil
}

func digestFrom(schema *arrow.Schema, column string, from []byte, leaving Leaving) (r removed, err error) {
	r = removed{Format: removedFormat, Column: column}
	names := (&Tracker{opts: Options{Column: column}}).comparedColumns(schema)
	var fields []arrow.Field
	for _, name := range names {
		fields = append(fields, arrow.Field{Name: name, Type: schema.Field(columns.Index(schema, name)).Type, Nullable: true})
	}
	if r.Schema, err = deltaschema.Format(arrow.NewSchema(fields, nil)); err != nil {
		return r, err
	}
	reaches := func(b scan.Bounds) bool {
		_, hi := b.Range(column)
		return hi == nil || bytes.Compare(keyOf(hi), from) >= 0
	}
	var key, highest []byte
	for b, err := range leaving(names, reaches) {
		if err != nil {
			return r, err
		}
		values, digests := columns.Named(b, column), columns.NewDigester(b, names)
		for row := range values.Len() {
			if key = columns.AppendKey(key[:0], values, row); values.IsNull(row) || bytes.Compare(key, from) < 0 {
				continue
			}
			digest := digests.Row(row).Bytes()
			if r.Digests = append(r.Digests, digest[:]...); bytes.Compare(key, highest) <= 0 {
				continue
			}
			highest = bytes.Clone(key)
			if r.Highest, err = Text(columns.Take(values, []int32{int32(row)})); err != nil {
				return r, err
			}
		}
	}
	return r, nil
}

func readRemoved(ctx context.Context, store storage.Store) iter.Seq2[*removed, error] {
	return ahead.Try(func(yield func(*removed) bool) error {
		for o, err := range store.List(ctx, removedFolder, "") {
			if err != nil {
				return err
			}
			text, err := storage.ReadAll(ctx, store, o.Name)
			if errors.Is(err, fs.ErrNotExist) || !strings.HasSuffix(o.Name, ".json") {
				continue
			} else if err != nil {
				return err
			}
			r := &removed{name: o.Name}
			if err = json.Unmarshal(text, r); r.Format > removedFormat {
				return fault.Unsupportedf("%s/%s has format %d, and this silt reads up to %d; upgrade silt", store.URL(), o.Name, r.Format, removedFormat)
			} else if err == nil {
				r.schema, err = deltaschema.Parse(r.Schema)
			}
			if err != nil || len(r.Digests)%16 != 0 {
				return fault.Dataf("%s/%s is damaged; delete it, after which the next load may bring back rows that were deleted or updated", store.URL(), o.Name)
			}
			if !yield(r) {
				return nil
			}
		}
		return nil
	})
}

// reaches reports that some of the rows lie at or above the key that from has for their column.
func (r *removed) reaches(schema *arrow.Schema, from map[string][]byte) bool {
	at := deltaschema.Locate(schema, r.Column)
	if at < 0 || from[schema.Field(at).Name] == nil {
		return false
	}
	highest, err := Parse(r.Highest, schema.Field(at).Type)
	return err == nil && bytes.Compare(keyOf(highest), from[schema.Field(at).Name]) >= 0
}

// ForgetRemoved deletes the notes of rows that all cursors have passed.
func ForgetRemoved(ctx context.Context, store storage.Store, schema *arrow.Schema, cursors []journal.Cursor) error {
	from := rereadFrom(schema, cursors)
	for r, err := range readRemoved(ctx, store) {
		if err == nil && !r.reaches(schema, from) {
			err = store.Delete(ctx, r.name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readRemovedFrom adds to the known rows those that edits have removed, at or above a key.
func (t *Tracker) readRemovedFrom(ctx context.Context, column string, from []byte) error {
	if t.opts.Ties == Never || t.opts.Snapshot.Txns()[RemovedTxn] == 0 {
		return nil
	}
	for r, err := range readRemoved(ctx, t.opts.Reader.Store) {
		if err != nil {
			return err
		}
		if !r.reaches(t.opts.Reader.Metadata.Schema, map[string][]byte{column: from}) {
			continue
		}
		r.counts = map[xxh3.Uint128]int32{}
		for digest := range slices.Chunk(r.Digests, 16) {
			r.counts[xxh3.Uint128{Hi: binary.BigEndian.Uint64(digest), Lo: binary.BigEndian.Uint64(digest[8:])}]++
			t.known.rows++
		}
		r.Digests, t.known.removed = nil, append(t.known.removed, r)
	}
	return nil
}

// digester sees the rows of b with the names and the types that the table had at the edit.
func (r *removed) digester(b arrow.RecordBatch, table *arrow.Schema) *columns.Digester {
	var names []string
	var cols []arrow.Array
	for _, f := range r.schema.Fields() {
		values := columns.Named(b, f.Name)
		if at := deltaschema.Locate(table, f.Name); at >= 0 {
			values = columns.Named(b, table.Field(at).Name)
		}
		if values != nil {
			values, _ = (&cast.Converter{Misfit: func(int) {}}).Array(values, f.Type) // A misfit becomes null.
		} else {
			values = columns.Nulls(f.Type, int(b.NumRows()))
		}
		names, cols = append(names, f.Name), append(cols, values)
	}
	return columns.NewDigester(array.NewRecordBatch(r.schema, cols, b.NumRows()), names)
}

// wasRemoved reports that a row was loaded before, and has been deleted or updated since.
func (c *tieCheck) wasRemoved(row int) bool {
	for i, r := range c.known.removed {
		if digest := c.removedDigests[i].Row(row); r.counts[digest] > 0 {
			// Without a key, two equal rows in the source are two rows.
			if len(c.opts.Key) == 0 {
				r.counts[digest]--
			}
			return true
		}
	}
	return false
}
