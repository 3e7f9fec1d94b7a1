package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/stream"
)

// Diff is how a table differs from its source. It prints as a short summary.
type Diff struct {
	Resource string `json:"resource"`
	Table    string `json:"table_name"`
	// Version is the table's, or -1 if there is none.
	Version    int64 `json:"version"`
	SourceRows int64 `json:"source_rows"`
	// Missing rows are only in the source, and Extra ones only in the table. Without a primary key no row is Changed.
	Missing int64 `json:"missing"`
	Extra   int64 `json:"extra"`
	Changed int64 `json:"changed"`
	// Rejected counts the source's bad rows, which [RejectBadRows] keeps out of the table. They are not compared.
	Rejected int64 `json:"rejected"`
	// These name the first few rows of each kind by their key, or else by their values.
	MissingKeys []string `json:"missing_keys,omitempty"`
	ExtraKeys   []string `json:"extra_keys,omitempty"`
	ChangedKeys []string `json:"changed_keys,omitempty"`
	// Columns are those that differ in any changed row. ChildRows is set if the children of one do.
	Columns   []string `json:"columns,omitempty"`
	ChildRows bool     `json:"child_rows,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
}

// Equal reports that the table has just the rows of its source.
func (d Diff) Equal() bool { return d.Missing+d.Extra+d.Changed+d.Rejected == 0 }

func (d Diff) String() string {
	version := fmt.Sprint("version ", d.Version)
	if d.Version < 0 {
		version = "there is no table"
	}
	lines := []string{fmt.Sprintf("%s: %s missing, %s extra, %s changed; %s in the source; %s", d.Table,
		units.Number(d.Missing), units.Number(d.Extra), units.Number(d.Changed), units.Count(d.SourceRows, "row"), version)}
	list := func(label string, items []string, separator string, all int64) {
		if all > int64(len(items)) {
			items = append(slices.Clip(items), "...")
		}
		if len(items) > 0 {
			lines = append(lines, "  "+label+": "+strings.Join(items, separator))
		}
	}
	list("missing", d.MissingKeys, "; ", d.Missing)
	list("extra", d.ExtraKeys, "; ", d.Extra)
	list("changed", d.ChangedKeys, "; ", d.Changed)
	list("columns that differ", d.Columns, ", ", 0)
	if d.ChildRows {
		lines = append(lines, "  rows of child tables differ")
	}
	if d.Rejected > 0 {
		lines = append(lines, "  rejected: "+units.Count(d.Rejected, "bad row")+" of the source, which the table cannot hold")
	}
	for _, warning := range d.Warnings {
		lines = append(lines, "  note: "+warning)
	}
	return strings.Join(lines, "\n")
}

// Diff reads the whole of each resource, whatever its cursor, and compares it with its table. It writes nothing, and keeps
// the source's rows in the temporary directory meanwhile. A resource that fails has no Diff, and does not stop the others.
func (p *Pipeline) Diff(ctx context.Context, source Source, overrides ...Hint) ([]Diff, error) {
	if source == nil {
		return nil, fault.Configf("there is no source to compare")
	}
	diffs, pool := []Diff{}, budget.NewPool(p.project.Memory)
	var errs []error
	for _, resource := range source.resources() {
		run := p.newRun(resource, overrides, pool)
		names, err := run.comparedTables(ctx)
		if err != nil {
			errs = append(errs, fmt.Errorf("resource %s: %w", resource.name, err))
		}
		for _, name := range names {
			if d, err := run.diff(ctx, name); err != nil {
				errs = append(errs, fmt.Errorf("resource %s: %w", strings.TrimSpace(resource.name+" "+name), err))
			} else {
				diffs = append(diffs, d)
			}
		}
	}
	return diffs, errors.Join(errs...)
}

// comparedTables returns the source's names for them.
func (r *resourceRun) comparedTables(ctx context.Context) ([]string, error) {
	if err := r.check(ctx); err != nil {
		return nil, err
	}
	if r.endless() {
		return nil, fault.Configf("a channel cannot be read again, so it cannot be compared")
	}
	if _, ok := r.reader.(stream.Partitioned); ok {
		return nil, fault.Configf("a topic forgets its old records, so a table cannot be compared with it")
	}
	if replicator, ok := r.reader.(stream.Replicator); ok {
		return replicator.Tables(ctx, &r.env)
	}
	return []string{""}, nil
}

func (r *resourceRun) readWhole(ctx context.Context, name string, request *extract.Request, rows *normalize.Normalizer) error {
	if replicator, ok := r.reader.(stream.Replicator); ok {
		return replicator.ReadTable(ctx, name, request, rows)
	}
	out := request.Sink(ctx, rows)
	return cmp.Or(r.reader.Read(ctx, extract.NoPositions{}, out), extract.Refusal(out))
}

func (r *resourceRun) diff(ctx context.Context, name string) (Diff, error) {
	t, err := r.table(ctx, name)
	if err != nil {
		return Diff{}, err
	}
	l, err := t.Writer.BeginDiff(ctx)
	if err != nil {
		return Diff{}, err
	}
	defer l.Abort(ctx)
	rows, err := l.Rows(ctx)
	if err != nil {
		return Diff{}, err
	}
	if err := r.readWhole(ctx, name, r.request(t, l, true), rows); err != nil {
		return Diff{}, err
	}
	d, err := l.Diff(ctx, r.replicates())
	notes, _ := r.summary.next(nil)
	return Diff{
		Resource: r.env.Resource, Table: t.Hints.Table, Version: d.Version, SourceRows: d.Rows + d.Bad,
		Missing: d.Missing.Count, Extra: d.Extra.Count, Changed: d.Changed.Count, Rejected: d.Bad,
		MissingKeys: d.Missing.Examples, ExtraKeys: d.Extra.Examples, ChangedKeys: d.Changed.Examples,
		Columns: d.Columns, ChildRows: d.Children, Warnings: append(notes.Warnings, d.Warnings...),
	}, err
}
