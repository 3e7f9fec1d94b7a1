package txlog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/storage"
)

const (
	defaultCheckpointInterval = 10
	// checkpointGroupBytes is roughly how much of a checkpoint is held before it is written out.
	checkpointGroupBytes = 32 << 20
	// actionBytes is about what a file action takes, less its statistics.
	actionBytes = 256
	rowsAtOnce  = 256
)

// Checkpoint writes the state of s in one place, so that readers need not replay the commits up to it.
// It is a V2 checkpoint with a sidecar if the table's delta.checkpointPolicy is v2.
func (l *Log) Checkpoint(ctx context.Context, s *Snapshot) error {
	_, err := l.writeCheckpoint(ctx, s)
	return err
}

func (l *Log) writeCheckpoint(ctx context.Context, s *Snapshot) (*checkpoint, error) {
	if err := s.protocol.checkWrite(); err != nil {
		return nil, fmt.Errorf("cannot checkpoint %s: %w", l.store.URL(), err)
	}
	began := clock.Now(ctx).Round(0)
	// Replacing a checkpoint would pull the bytes from under those who are reading it.
	found, err := l.list(ctx, s.version, newest)
	if err != nil {
		return nil, err
	}
	for _, c := range found.checkpoints {
		if c.version == s.version {
			if _, err := l.loadCheckpoint(ctx, c); err == nil || !unreadable(err) {
				return c, err
			}
		}
	}
	hint := checkpointHint{Version: s.version}
	header, files := s.headerRows(), s.fileWriter(ctx, &hint)
	name := versionPrefix(s.version) + ".checkpoint.parquet"
	v2 := s.protocol.Supports(v2Checkpoint) && strings.EqualFold(s.metadata.Configuration[property.CheckpointPolicy], "v2")
	var parts []string
	if v2 {
		sidecar := uuid.NewString() + ".parquet"
		parts = append(parts, sidecarDir+sidecar)
		written, err := l.writeParquet(ctx, sidecarDir+sidecar, newLayout(s.metadata, "add", "remove"), nil, files)
		if err != nil {
			return nil, err
		}
		header = append(header, row{Checkpoint: &checkpointAction{s.version}},
			row{Sidecar: &sidecarAction{sidecar, written.Size, clock.Now(ctx).UnixMilli()}})
		name, files = versionPrefix(s.version)+".checkpoint."+uuid.NewString()+".parquet", func(*rowWriter) error { return nil }
	}
	actions := []string{"txn", "add", "remove", "metaData", "protocol", "domainMetadata"}
	if v2 {
		actions = append(actions, "checkpointMetadata", "sidecar")
	}
	written, err := l.writeParquet(ctx, name, newLayout(s.metadata, actions...), header, files)
	if err != nil {
		return nil, err
	}
	if clock.Now(ctx).Sub(began) >= promptCommit {
		if err := l.dropIfPurged(ctx, s, append(parts, name)); err != nil {
			return nil, err
		}
	}
	hint.Size += int64(len(header))
	if len(found.checkpoints) == 0 || found.checkpoints[0].version <= s.version {
		text, _ := json.Marshal(hint)
		err = storage.Put(ctx, l.store, lastCheckpointName, text)
	}
	return newCheckpoint(s.version, written), err
}

// headerRows keeps every txn, however old: a cursor depends on it.
func (s *Snapshot) headerRows() []row {
	rows := []row{{Protocol: s.protocol}, {Metadata: s.logged}}
	for _, app := range slices.Sorted(maps.Keys(s.txns)) {
		rows = append(rows, row{Txn: new(s.txns[app])})
	}
	for _, domain := range slices.Sorted(maps.Keys(s.domains)) {
		rows = append(rows, row{Domain: &domainAction{Domain: domain, Configuration: s.domains[domain]}})
	}
	return rows
}

// fileWriter returns what writes the live files and the tombstones that have not expired, and counts them.
func (s *Snapshot) fileWriter(ctx context.Context, count *checkpointHint) func(*rowWriter) error {
	return func(w *rowWriter) error {
		// With a retention that cannot be read, nothing expires.
		expired := int64(-1)
		if retention, err := property.Duration(s.metadata.Configuration, property.DeletedFileRetention,
			property.DefaultDeletedFileRetention); err == nil {
			expired = clock.Now(ctx).Add(-retention).UnixMilli()
		}
		var settled []parquet.RowGroup
		rest := s
		if expired = max(expired, s.purgedTombstones()); !s.behindPurge() {
			settled, rest = s.settledGroups(ctx, w.shape.schema, expired)
		}
		for _, group := range settled {
			count.Size += group.NumRows()
			if _, err := w.file.WriteRowGroup(group); err != nil {
				return err
			}
		}
		var tombstones []row
		for a, err := range rest.state(ctx, fileKinds{adds: true, removes: true}) {
			switch {
			case err != nil:
				return err
			case !a.removed:
				count.Size, count.AddFiles = count.Size+1, count.AddFiles+1
				err = w.write(row{Add: addOf(a.File, false)})
			case a.DeletionTimestamp > expired:
				count.Size++
				tombstones = append(tombstones, row{Remove: removeOf(a.File, a.DeletionTimestamp, false)})
			}
			if len(tombstones) == fullGroup {
				err, tombstones = errors.Join(err, w.writeGroup(tombstones)), nil
			}
			if err != nil {
				return err
			}
		}
		if len(tombstones) > mostMixed {
			return w.writeGroup(tombstones)
		}
		return w.write(tombstones...)
	}
}

func (l *Log) writeParquet(ctx context.Context, name string, shape *layout, header []row, files func(*rowWriter) error) (storage.Object, error) {
	failed := func(err error) (storage.Object, error) {
		return storage.Object{}, fmt.Errorf("write %s: %w", l.url(name), err)
	}
	upload, err := l.store.Upload(ctx, name)
	if err != nil {
		return failed(err)
	}
	defer upload.Abort()
	out := &countingWriter{w: upload}
	if err := encodeRows(out, shape, header, files); err != nil {
		return failed(err)
	}
	if err := upload.Close(); err != nil {
		return failed(err)
	}
	return storage.Object{Name: name, Size: out.size}, nil
}

// encodeRows gives the header a row group of its own, so that opening a table decodes no file.
func encodeRows(out io.Writer, shape *layout, header []row, files func(*rowWriter) error) error {
	w := parquet.NewGenericWriter[any](out, shape.schema, parquet.Compression(&parquet.Snappy), parquet.DataPageVersion(1),
		parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain),
		parquet.SkipPageBounds("add", "stats"), parquet.SkipPageBounds("metaData", "schemaString"))
	rows := &rowWriter{file: w, shape: shape}
	if err := rows.writeGroup(header); err != nil {
		return err
	}
	if err := files(rows); err != nil {
		return err
	}
	return errors.Join(shape.drain(w), w.Close())
}

// rowWriter cuts the rows of a checkpoint into row groups.
type rowWriter struct {
	file       *parquet.GenericWriter[any]
	shape      *layout
	rows, held int
}

func (w *rowWriter) write(rows ...row) error {
	for _, r := range rows {
		w.shape.add(r)
		w.rows, w.held = w.rows+1, w.held+actionBytes
		if r.Add != nil {
			w.held += len(r.Add.Stats)
		}
		var err error
		if w.held > checkpointGroupBytes {
			err = w.flush()
		} else if w.rows%rowsAtOnce == 0 {
			err = w.shape.drain(w.file)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// writeGroup gives rows a row group of their own.
func (w *rowWriter) writeGroup(rows []row) error {
	return errors.Join(w.flush(), w.write(rows...), w.flush())
}

func (w *rowWriter) flush() error {
	w.held = 0
	return errors.Join(w.shape.drain(w.file), w.file.Flush())
}

type countingWriter struct {
	w    io.Writer
	size int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	c.size += int64(n)
	return n, err
}
