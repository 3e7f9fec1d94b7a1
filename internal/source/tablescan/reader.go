package tablescan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/delta/query"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/extract"
)

// Reader is one run of a resource, once the schema of its table is known.
type Reader struct {
	Plan *query.Plan

	settings Settings
	run      *extract.Request
	// name is the table, for messages.
	name string
}

// Bind checks the settings against the table's schema.
func (s Settings) Bind(run *extract.Request, name string, table *arrow.Schema) (*Reader, error) {
	unused := slices.Clone(s.exclude)
	var names []string
	plan, err := query.Bind(s.Query, table, func(name string) bool {
		means := func(given string) bool { return sameColumn(given, name) }
		unused, names = slices.DeleteFunc(unused, means), append(names, name)
		return slices.ContainsFunc(s.exclude, means)
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("source_table: %w", err)
	case len(unused) > 0:
		// A misspelt name would load the very column that was to stay out.
		return nil, fault.Configf("sql_exclude_columns: the source has no column %q%s", unused[0], config.Suggest(unused[0], names))
	case plan.Schema.NumFields() == 0:
		return nil, fault.Configf("sql_exclude_columns leaves no column to load")
	}
	return &Reader{plan, s, run, name}, nil
}

func sameColumn(a, b string) bool {
	return strings.EqualFold(a, b) || naming.Normalize(a) == naming.Normalize(b)
}

// Send hands the batches to the load, or else their schema alone.
func (r *Reader) Send(ctx context.Context, n *normalize.Normalizer, schema *arrow.Schema, batches query.Batches) error {
	page, sent := cmp.Or(r.settings.pageSize, math.MaxInt32), false
	for b, err := range batches {
		if err != nil {
			return Explain(r.name, err)
		}
		for from, to := int64(0), int64(0); from < b.NumRows(); from = to {
			to, sent = from+min(page, b.NumRows()-from), true
			if err := n.AddBatch(ctx, r.name, b.NewSlice(from, to), false); err != nil {
				return err
			}
		}
	}
	if sent {
		return nil
	}
	return n.AddSchema(ctx, r.name, schema)
}

// Explain says what to set when a store refused the read of a table.
func Explain(table string, err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("no permission to read the source table %s; set connection to one whose credentials may list and read it: %w", table, err)
	}
	return err
}
