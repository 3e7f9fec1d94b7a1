package commit

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/txlog"
)

// rewriteRest writes, in the wider types of t.Meta, the files that the commit would leave in the table.
// Their rows are the same, so readers of changes pass over them.
func rewriteRest(ctx context.Context, p *plan.Plan, t *plan.Table) error {
	tx := &t.Tx
	removed := map[string]bool{}
	for _, f := range tx.Removes {
		removed[f.Name()] = true
	}
	// A file that gets a deletion vector is removed and added again.
	var old []txlog.File
	tx.Adds = slices.DeleteFunc(tx.Adds, func(f txlog.File) bool {
		if removed[f.Name()] {
			old = append(old, f)
		}
		return removed[f.Name()]
	})
	if marked := int64(len(old)); marked > 0 {
		tx.Metrics[plan.MetricFiles] += marked
		tx.Metrics[plan.MetricRemovedFiles] += marked
		tx.Metrics[plan.MetricVectors] = 0
	}
	tx.RowIDsPreserved = tx.RowIDsPreserved || len(removed) == 0
	tx.Reads, tx.Rearranged = func(txlog.File) bool { return true }, map[string]bool{}
	for f, err := range t.Snap.Files(ctx) {
		if err != nil {
			return err
		}
		if !removed[f.Name()] {
			old, tx.Removes, tx.Rearranged[f.Path] = append(old, f), append(tx.Removes, f), true
		}
	}
	verify := func(arrow.RecordBatch) error { return nil }
	if t.Rechecks {
		var err error
		if verify, err = tablewrite.Verifier(t.Meta); err != nil {
			return err
		}
	}
	how := plan.Rewrite{From: t.Meta, Convert: func(b arrow.RecordBatch) (arrow.RecordBatch, error) {
		if err := verify(b); err != nil {
			return nil, fmt.Errorf("a column must widen, and then the table's own rows break its rules: %w; "+
				"drop the rule with silt alter --drop-constraint or --drop-column, or load everything again with --refresh", err)
		}
		return b, nil
	}}
	return p.Rewrite(ctx, t, old, how, func(f txlog.File, copies []txlog.File) {
		for _, c := range copies {
			tx.Rearranged[c.Path] = !removed[f.Name()]
		}
	})
}
