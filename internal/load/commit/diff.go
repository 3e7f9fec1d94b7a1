package commit

import (
	"context"

	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/merging"
	"github.com/silt/silt/internal/load/plan"
)

// Diff compares a staged load with its tables. It commits nothing.
func Diff(ctx context.Context, f *family.Family, r *journal.Record, held HeldRows, c merging.Comparison) (merging.Difference, error) {
	p := plan.New(ctx, f, r)
	if err := gather(ctx, p, held); err != nil {
		return merging.Difference{}, err
	}
	return merging.New(p).Diff(ctx, c)
}
