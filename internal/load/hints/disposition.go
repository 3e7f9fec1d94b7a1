package hints

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/sql/expr"
	"github.com/silt/silt/merge"
)

func (p *parser) readDisposition() {
	d := p.Expand("write_disposition", "disposition")
	d.Only(append([]string{"disposition", "strategy", "row_version_column_name"}, scd2Keys...)...)
	strategies := []string{string(merge.Upsert), string(merge.InsertOnly), string(merge.DeleteInsert), string(merge.SCD2), string(merge.Mirror)}
	strategy := cmp.Or(p.Choice("strategy", strategies...), d.Choice("strategy", strategies...))
	p.Disposition = journal.Disposition(d.Choice("disposition", "append", "replace", "merge"))
	switch {
	case p.Disposition == "" && strategy != "":
		p.Disposition = journal.Merge
	case p.Disposition == "" && p.Has("replace_where"):
		p.Disposition = journal.Replace
	case p.Disposition == "":
		p.Disposition = journal.Append
	}
	if p.Disposition == journal.Merge {
		p.Merge.Strategy = merge.Strategy(cmp.Or(strategy, string(merge.Upsert)))
	}
	if version := d.String("row_version_column_name"); version != "" && p.Merge.Strategy == merge.SCD2 {
		p.Merge.Version = []string{p.column(version)}
	}
	if p.Has("hard_delete") {
		p.Merge.HardDelete = p.column(p.String("hard_delete"))
	}
	if text := strings.TrimSpace(p.String("dedup_sort")); text != "" {
		name, order := text, "desc"
		if at := strings.LastIndexAny(text, " :="); at > 0 && slices.Contains([]string{"asc", "desc"}, strings.ToLower(text[at+1:])) {
			name, order = text[:at], strings.ToLower(text[at+1:])
		}
		p.Merge.DedupSort, p.Merge.DedupAscending = p.column(name), order == "asc"
	}
	p.readComparison(strategy)
	p.readValidity(d)
	p.readRange()
	// A merged resource stays one under --refresh, so that its keys are unique and its deletes honoured.
	if p.Refresh && p.Disposition == journal.Append {
		p.Disposition = journal.Replace
	}
}

func (p *parser) readComparison(strategy string) {
	p.Merge.SkipUnchanged, p.AllowEmpty = p.Bool("skip_unchanged", false), p.Bool("allow_empty", false)
	switch {
	case strategy == string(merge.Mirror) && p.Disposition != journal.Merge:
		p.Fail("strategy", "mirror is a merge, and write_disposition is %s; leave one of them out", p.Disposition)
	case p.Merge.SkipUnchanged && p.Disposition != journal.Merge:
		p.Fail("skip_unchanged", `it needs write_disposition = "merge"`)
	case p.AllowEmpty && !p.Mirrors():
		p.Fail("allow_empty", `it needs strategy = "mirror"`)
	}
}

// scd2Keys may stand in write_disposition, as dlt has them, or beside it.
var scd2Keys = []string{"validity_column_names", "active_record_timestamp", "boundary_timestamp"}

func (p *parser) readValidity(disposition config.Section) {
	for _, key := range scd2Keys {
		s := p.Section
		if !s.Has(key) {
			s = disposition
		}
		switch {
		case !s.Has(key):
		case p.Merge.Strategy != merge.SCD2:
			s.Fail(key, `it needs strategy = "scd2"`)
		case key == "active_record_timestamp":
			p.Rules.Active = readTime(s, key)
		case key == "boundary_timestamp":
			p.Rules.Boundary = readTime(s, key)
		case len(s.Names(key)) != 2 || strings.EqualFold(p.column(s.Names(key)[0]), p.column(s.Names(key)[1])):
			s.Fail(key, "it takes two names, such as valid_from,valid_to")
		default:
			p.Rules.ValidFrom, p.Rules.ValidTo = p.column(s.Names(key)[0]), p.column(s.Names(key)[1])
		}
	}
}

func readTime(s config.Section, key string) time.Time {
	t, ok := expr.ParseTime(s.String(key))
	if !ok {
		s.Fail(key, "%q is not a time such as 2026-01-31T12:00:00Z, or a date", s.String(key))
	}
	return t.UTC().Truncate(time.Microsecond)
}

func (p *parser) readRange() {
	if !p.Has("replace_where") {
		return
	}
	p.Rules.Where = strings.TrimSpace(p.String("replace_where"))
	switch _, err := expr.Parse(p.Rules.Where); {
	case p.Rules.Where == "":
		p.Fail("replace_where", "it is empty; give a condition, or leave it out to replace all rows")
	case err != nil:
		p.Fail("replace_where", "%v", err)
	case p.Disposition != journal.Replace:
		p.Fail("replace_where", `it needs write_disposition = "replace"`)
	case p.Refresh:
		p.Fail("replace_where", "refresh replaces all rows, so leave one of them out")
	case p.Native:
		p.Fail("replace_where", `it needs a Delta table; leave out table_format = "native"`)
	}
}

// Replaces reports that the load takes the place of all rows, or of all in a range.
func (h Hints) Replaces() bool { return h.Refresh || h.Disposition == journal.Replace }

// Mirrors reports that the table is to equal the source.
func (h Hints) Mirrors() bool {
	return h.Disposition == journal.Merge && h.Merge.Strategy == merge.Mirror
}

// ReadsAll reports that the source must give all of its rows, whatever earlier loads have taken.
func (h Hints) ReadsAll() bool {
	return h.Replaces() || h.Mirrors() && (h.Cursor.Column == "" || h.Cursor.Whole)
}
