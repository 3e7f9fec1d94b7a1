package fileformat

import (
	"archive/zip"
	"cmp"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"unicode/utf8"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/charmap"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/normalize"
)

// zipReader is an archive or a workbook.
type zipReader struct {
	*zip.Reader
	stored *window
}

// readZip reports progress beyond the bytes that have been reported already.
func readZip(ctx context.Context, n *normalize.Normalizer, f File, o Options, reported int64) error {
	advance := func(bytes int64) {
		if bytes = min(bytes, f.Size-reported); bytes > 0 {
			o.Progress(bytes)
			reported += bytes
		}
	}
	z, err := openZip(&window{File: f, largest: min(o.Memory.Bytes()/4, 8<<20), fetched: advance})
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", f.Name, err)
	case z.find("[Content_Types].xml") != nil && z.find("_rels/.rels") != nil:
		err = readWorkbook(ctx, n, f.Name, z, o)
	case z.find("mimetype") != nil && z.find("content.xml") != nil:
		return fault.Dataf("%s: this is an OpenDocument file, such as .ods; save it as .xlsx or CSV", f.Name)
	default:
		err = z.readMembers(ctx, n, f, o)
	}
	if err == nil {
		advance(f.Size)
	}
	return err
}

func openZip(stored *window) (z zipReader, err error) {
	const bzip2Method = 12
	z.stored = stored
	// No name is used as a path, so none is insecure.
	if z.Reader, err = zip.NewReader(stored, stored.Size); err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return z, cmp.Or(stored.failed(), fault.Dataf("the ZIP archive or workbook has no sound list of its members; it may have been cut short"))
	}
	room := uint64(stored.Size)
	for _, f := range z.File {
		if f.CompressedSize64 > room {
			return z, fault.Dataf("the members of the ZIP archive overlap; it is damaged, or made to unpack without end")
		}
		room -= f.CompressedSize64
	}
	z.RegisterDecompressor(zip.Deflate, flate.NewReader)
	z.RegisterDecompressor(bzip2Method, func(r io.Reader) io.ReadCloser { return io.NopCloser(bzip2.NewReader(r)) })
	z.RegisterDecompressor(zstd.ZipMethodWinZip, func(r io.Reader) io.ReadCloser {
		d, _ := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow)) // Only options fail.
		return io.NopCloser(d)
	})
	return z, nil
}

func partName(name string) string {
	return strings.ToLower(strings.TrimPrefix(strings.ReplaceAll(name, `\`, "/"), "/"))
}

func (z zipReader) find(name string) *zip.File {
	for _, f := range z.File {
		if len(f.Name)-len(name) <= 1 && len(f.Name) >= len(name) && partName(f.Name) == partName(name) {
			return f
		}
	}
	return nil
}

// open returns a member whose errors tell a fault of the data from one of the store.
func (z zipReader) open(f *zip.File) (io.ReadCloser, error) {
	const encrypted = 1
	if f.Flags&encrypted != 0 {
		return nil, fault.Dataf("it has a password; pack it again without one")
	}
	explain := func(err error) error {
		if errors.Is(err, zip.ErrAlgorithm) {
			return fault.Dataf("it is packed with ZIP's method %d; pack it again with deflate", f.Method)
		}
		return cmp.Or(z.stored.failed(), fault.Dataf("the ZIP data is corrupt: %v", err))
	}
	r, err := f.Open()
	if err != nil {
		return nil, explain(err)
	}
	// It is not closed, since a decompressor that runs ahead may still be reading it, and it holds only memory.
	return io.NopCloser(explained{r, explain}), nil
}

func (z zipReader) readMembers(ctx context.Context, n *normalize.Normalizer, f File, o Options) error {
	a, err := newArchive(f.Name, func() int64 { return f.Size }, o)
	if err != nil {
		return err
	}
	for _, member := range z.File {
		name := member.Name
		if !utf8.ValidString(name) {
			name, _ = charmap.CodePage437.NewDecoder().String(name) // The format's own encoding, in which any byte is valid.
		}
		// Some programs for Windows write its separator.
		if name = strings.ReplaceAll(name, `\`, "/"); member.Mode().IsDir() || member.Mode()&fs.ModeSymlink != 0 || strings.HasSuffix(name, "/") {
			continue
		}
		if err := a.read(ctx, n, name, func() (io.Reader, error) { return z.open(member) }); err != nil {
			return err
		}
	}
	return a.finish(n)
}

// explained rewords the errors of a reader.
type explained struct {
	r       io.Reader
	explain func(error) error
}

func (e explained) Read(p []byte) (int, error) {
	n, err := e.r.Read(p)
	if err != nil && err != io.EOF {
		err = e.explain(err)
	}
	return n, err
}
