package fileformat

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/format/avroread"
)

func readAvro(ctx context.Context, n *normalize.Normalizer, c content, o Options) error {
	limits := avroread.Limits{
		Batch: min(max(o.Memory.Bytes()/4, 256<<10), 4<<20),
		Row:   o.rowLimit(),
		Block: min(8*o.rowLimit(), 1<<30), // as for a page of Parquet
	}
	return avroread.ReadContainer(c.Name, c.r, limits, func(batch arrow.RecordBatch) error {
		return n.AddBatch(ctx, c.Name, batch, false)
	})
}

func readTable(ctx context.Context, n *normalize.Normalizer, f File, o Options) error {
	o.remarkOnUnused(n, unknown)
	for batch, err := range f.Table(ctx, o.Memory.Bytes()) {
		if err != nil {
			return fmt.Errorf("%s: %w", f.Name, err)
		}
		if err := n.AddBatch(ctx, f.Name, batch, false); err != nil {
			return err
		}
	}
	o.Progress(f.Size)
	return nil
}
