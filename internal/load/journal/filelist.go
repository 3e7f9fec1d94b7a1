package journal

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/spill"
	"github.com/silt/silt/storage"
)

const listMagic = "siltlst1"

// FileList is a list of final files that is too long for memory. It lies on the local disk and, once its record is claimed, in the root's folder.
type FileList struct {
	Name  string `json:"name"`
	Count int64  `json:"count"`
	Bytes int64  `json:"bytes"`
	// Oldest is known once the files have been looked for.
	Oldest File `json:"-"`

	disk   *spill.File
	blocks []spill.Extent
	store  storage.Store
}

// SpillFiles moves some files to the disk.
func SpillFiles(disk *spill.File, files []File) (*FileList, error) {
	l := &FileList{Count: int64(len(files)), disk: disk}
	var block []byte
	for _, f := range files {
		block, l.Bytes = appendFile(block, f), l.Bytes+f.Size
	}
	at, err := disk.Append(block)
	l.blocks = []spill.Extent{at}
	return l, err
}

// Append adds a list that lies on the same disk.
func (l *FileList) Append(more *FileList) {
	l.Count, l.Bytes, l.disk, l.blocks = l.Count+more.Count, l.Bytes+more.Bytes, more.disk, append(l.blocks, more.blocks...)
}

// An entry is a file's size, path and statistics, and its partition values. A text has its length, plus one, before it. Null has 0.
func appendFile(dst []byte, f File) []byte {
	text := func(s *string) {
		if s == nil {
			dst = append(dst, 0)
		} else {
			dst = append(binary.AppendUvarint(dst, uint64(len(*s))+1), *s...)
		}
	}
	dst = binary.AppendUvarint(dst, uint64(f.Size))
	text(&f.Path)
	text(&f.Stats)
	dst = binary.AppendUvarint(dst, uint64(len(f.PartitionValues)))
	for name, value := range f.PartitionValues {
		text(&name)
		text(value)
	}
	return dst
}

// entryReader keeps its first error.
type entryReader struct {
	*bufio.Reader
	scratch bytes.Buffer
	err     error
}

func (r *entryReader) number() (n uint64) {
	if r.err == nil {
		n, r.err = binary.ReadUvarint(r)
	}
	return n
}

func (r *entryReader) text() (text string, null bool) {
	size := r.number()
	if r.scratch.Reset(); size > 0 && r.err == nil {
		_, r.err = io.CopyN(&r.scratch, r.Reader, int64(size-1))
	}
	return r.scratch.String(), size == 0
}

func (r *entryReader) file() (f File) {
	f.Size = int64(r.number())
	f.Path, _ = r.text()
	f.Stats, _ = r.text()
	for n := r.number(); n > 0 && r.err == nil; n-- {
		if f.PartitionValues == nil {
			f.PartitionValues = map[string]*string{}
		}
		name, _ := r.text()
		f.PartitionValues[name] = nil
		if value, null := r.text(); !null {
			f.PartitionValues[name] = &value
		}
	}
	return f
}

// spilled reads the blocks of a list in turn.
type spilled struct {
	disk        *spill.File
	blocks      []spill.Extent
	block, rest []byte
}

func (s *spilled) Read(p []byte) (n int, err error) {
	for len(s.rest) == 0 {
		if len(s.blocks) == 0 {
			return 0, io.EOF
		}
		if s.block, err = s.disk.Read(s.blocks[0], s.block); err != nil {
			return 0, err
		}
		s.blocks, s.rest = s.blocks[1:], s.block
	}
	n = copy(p, s.rest)
	s.rest = s.rest[n:]
	return n, nil
}

// All yields the files in order. l may be nil.
func (l *FileList) All(ctx context.Context) iter.Seq2[File, error] {
	return ahead.Try(func(yield func(File) bool) error {
		if l == nil {
			return nil
		}
		if l.disk != nil {
			return l.decode(ctx, &spilled{disk: l.disk, blocks: l.blocks}, yield)
		}
		stored, err := l.store.Get(ctx, l.Name, 0, -1)
		if err != nil {
			return err
		}
		defer func() { _ = stored.Close() }()
		magic := make([]byte, len(listMagic))
		if _, err := io.ReadFull(stored, magic); err != nil || string(magic) != listMagic {
			return fault.Dataf("%s/%s is no list of files that this silt reads: %v", l.store.URL(), l.Name, err)
		}
		entries, err := zstd.NewReader(stored, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return err
		}
		defer entries.Close()
		if err := l.decode(ctx, entries, yield); err != nil {
			return fmt.Errorf("read %s/%s: %w", l.store.URL(), l.Name, err)
		}
		return nil
	})
}

func (l *FileList) decode(ctx context.Context, from io.Reader, yield func(File) bool) error {
	r := &entryReader{Reader: bufio.NewReader(from)}
	for range l.Count {
		f := r.file()
		if err := cmp.Or(r.err, ctx.Err()); err != nil || !yield(f) {
			return err
		}
	}
	// The checksum comes last.
	if _, err := r.ReadByte(); err != io.EOF {
		return cmp.Or(err, errors.New("the list has more files than its record says"))
	}
	return nil
}

// upload stores a list that is only on the disk. l may be nil.
func (l *FileList) upload(ctx context.Context, store storage.Store) error {
	if l == nil || l.Name != "" {
		return nil
	}
	name := StagedFolder + uuid.NewString() + ".files"
	file, err := store.Upload(ctx, name)
	if err != nil {
		return err
	}
	defer file.Abort()
	if _, err := io.WriteString(file, listMagic); err != nil {
		return err
	}
	w, err := zstd.NewWriter(file, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return err
	}
	_, err = io.Copy(w, &spilled{disk: l.disk, blocks: l.blocks})
	if err := errors.Join(err, w.Close()); err != nil {
		return err
	}
	l.Name = name
	return file.Close()
}

// Unlist returns t with the files of its List in Files.
func (t Table) Unlist(ctx context.Context) (Table, error) {
	t.Files = slices.Clip(t.Files)
	for f, err := range t.List.All(ctx) {
		if err != nil {
			return t, err
		}
		t.Files = append(t.Files, f)
	}
	t.List = nil
	return t, nil
}

// Passing lists the files in the root's folder that only the record needs.
func (r *Record) Passing() []File {
	files := r.Spread.passing()
	for _, part := range r.Tables {
		if part.List != nil && part.List.Name != "" {
			files = append(files, File{Path: part.List.Name})
		}
	}
	return files
}
