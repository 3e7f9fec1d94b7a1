package parquetread

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"
)

const (
	// worthSkipping is the gap between two column chunks above which they are fetched apart.
	worthSkipping = 128 << 10
	requestSize   = 8 << 20
	requestsAhead = 8
)

type span struct {
	start, end int64
	data       []byte
}

func (f *File) chunkSpan(group, leaf int) span {
	m := f.footer.RowGroups[group].Columns[leaf].MetaData
	start := m.DataPageOffset
	if dictionary := m.GetDictionaryPageOffset(); dictionary > 0 && dictionary < start {
		start = dictionary
	}
	return span{start: start, end: start + m.TotalCompressedSize}
}

// spans returns the byte ranges that hold some leaves of a row group, close ones joined.
func (f *File) spans(group int, leaves []int) ([]span, error) {
	var chunks, joined []span
	for _, leaf := range leaves {
		c := f.chunkSpan(group, leaf)
		if c.start < 0 || c.end < c.start || c.end > f.size {
			return nil, errors.New("a column lies outside the file")
		}
		chunks = append(chunks, c)
	}
	slices.SortFunc(chunks, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	for _, c := range chunks {
		if last := len(joined) - 1; last >= 0 && c.start-joined[last].end <= worthSkipping {
			joined[last].end = max(joined[last].end, c.end)
		} else {
			joined = append(joined, c)
		}
	}
	return joined, nil
}

// prefetched serves reads from ranges that were fetched in a few large requests.
type prefetched struct {
	source io.ReaderAt
	spans  []span
}

func prefetch(source *watchedReader, spans []span) (prefetched, error) {
	var requests errgroup.Group
	requests.SetLimit(requestsAhead)
	for i, s := range spans {
		if o, ok := source.r.(*object); ok {
			if spans[i].data = o.fetched(s); spans[i].data != nil {
				continue
			}
		}
		data := make([]byte, s.end-s.start)
		spans[i].data = data
		for from := 0; from < len(data); from += requestSize {
			requests.Go(func() error {
				part := data[from:min(from+requestSize, len(data))]
				if n, err := source.ReadAt(part, s.start+int64(from)); n < len(part) {
					return err
				}
				return nil
			})
		}
	}
	return prefetched{source, spans}, requests.Wait()
}

// held returns the bytes of a range, or nil if they were not fetched.
func (p prefetched) held(want span) []byte {
	for _, s := range p.spans {
		if want.start >= s.start && want.end <= s.end {
			return s.data[want.start-s.start : want.end-s.start]
		}
	}
	return nil
}

func (p prefetched) ReadAt(dst []byte, offset int64) (int, error) {
	if data := p.held(span{start: offset, end: offset + int64(len(dst))}); data != nil {
		return copy(dst, data), nil
	}
	return p.source.ReadAt(dst, offset)
}
