package load

import (
	"context"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/merging"
)

// ErrSieve ends a mirror that has dropped rows as unchanged, and now needs them. It must be made again without UseSieve.
var ErrSieve = merging.ErrSieve

// UseSieve lets a mirror drop its unchanged rows as they come, where the table allows that. It is for a source of typed rows
// that can be read again, and must precede the first row.
func (l *Load) UseSieve(ctx context.Context) error {
	spec := l.opts.Merge
	if l.Root.Snap == nil || l.opts.Refresh || len(spec.PrimaryKey) == 0 || spec.HardDelete != "" {
		return nil
	}
	children, err := l.Children(ctx)
	if err != nil || len(children) > 0 {
		return err
	}
	reader := l.Reader()
	reader.Memory = l.Memory.For(budget.KeySearch).Bytes()
	if l.sieve, err = merging.NewSieve(ctx, reader, l.Root.Snap, spec.PrimaryKey, l.Memory.For(budget.MergeKeys).Bytes()); l.sieve != nil {
		l.opts.Rules.Sieved, l.opts.Rules.Since = true, l.Root.Version()
	}
	return err
}

func (l *Load) sift(ctx context.Context, chunk normalize.Chunk) (normalize.Chunk, error) {
	if l.sieve == nil {
		return chunk, nil
	}
	rows, err := l.sieve.Changed(ctx, chunk.Root)
	if err != nil {
		return chunk, err
	}
	return chunk.Select(rows), nil
}

// endSieve stages the keys that the source no longer has, and frees the memory for the merge.
func (l *Load) endSieve(ctx context.Context) error {
	sieve := l.sieve
	if l.sieve = nil; sieve == nil {
		return nil
	}
	for keys, err := range sieve.Absent(ctx) {
		if err == nil && keys.NumRows() > 0 {
			err = l.WritePresent(ctx, keys)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
