package pipeline

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/internal/load/writer"
)

// Export publishes a resource as a table that keeps one row for each primary key, marks what has changed,
// and maintains itself. It lies at <bucket_url>/<domain>/deltalake/data/<resource>, and keeps its history
// for retention. An empty domain and a zero retention come from the [export] section; retention defaults to 72 hours.
func Export(domain string, retention time.Duration) Hint {
	return Hint{export: &exportSettings{domain, retention}}
}

type exportSettings struct {
	domain    string
	retention time.Duration
}

func validDomain(domain string) bool {
	return fs.ValidPath(domain) && domain != "." && !strings.ContainsAny(domain, `/\`) && !strings.ContainsFunc(domain, unicode.IsControl)
}

// tablesFolder is where tables are looked for by name.
func (p *Pipeline) tablesFolder() string {
	if domain := p.project.Root.Over().Sub("export").String("domain"); validDomain(domain) {
		return domain + "/deltalake/data"
	}
	return p.project.Dataset
}

// complete fills in what the [export] section says, and checks it.
func (e exportSettings) complete(project *config.Project) (exportSettings, error) {
	s := project.Root.Over().Sub("export")
	s.Only("domain", "retention")
	e = exportSettings{cmp.Or(e.domain, s.String("domain")), cmp.Or(e.retention, s.Duration("retention", 72*time.Hour))}
	switch {
	case s.Err() != nil:
		return e, s.Err()
	case e.domain == "":
		return e, s.Missing("domain", "an export needs the name of its folder")
	case !validDomain(e.domain):
		return e, fault.Configf("export.domain: %q must be the name of one folder", e.domain)
	case e.retention < time.Hour || e.retention%time.Hour != 0:
		return e, fault.Configf("export.retention: it must be a whole number of hours, from 1h up")
	}
	return e, nil
}

func (s *setup) exportPolicy(ctx context.Context, t *table) (*writer.Export, error) {
	// An append parses without a key, whose absence has a message of its own here.
	h, err := hints.Parse(s.settingsOf(t).Over(config.Tree{"write_disposition": "append"}), s.env.Resource, nil)
	if err != nil {
		return nil, err
	}
	e, err := s.export.complete(s.project)
	switch {
	case err != nil:
		return nil, err
	case h.TableURL != "":
		return nil, fault.Configf("an export has a place of its own, so it does not go with table_url")
	case len(h.Merge.PrimaryKey) == 0:
		return nil, fault.Configf("an export keeps one row for each key, and the resource %s has none; set primary_key", s.env.Resource)
	}
	schemas, err := s.Pipeline.folder(ctx, e.domain+"/deltalake/schema")
	return &writer.Export{Retention: e.retention, Shape: s.exportShape, Schemas: schemas}, err
}

// exportShape is a digest of the settings that decide which rows and columns there are. No credential is among them.
func (s *setup) exportShape(h hints.Hints) string {
	digest, settings := sha256.New(), s.env.Settings
	_, _ = fmt.Fprintln(digest, s.kind(), h.Merge.PrimaryKey, h.Merge.HardDelete, h.Merge.DedupSort, h.Merge.DedupAscending,
		h.PartitionBy, h.Cursor.Column, h.Cursor.Initial)
	for _, name := range slices.Sorted(maps.Keys(h.Columns)) {
		if hint := h.Columns[name]; hint.Type != nil {
			_, _ = fmt.Fprintln(digest, name, cast.TypeName(hint.Type), hint.JSON, hint.Time)
		}
	}
	_, _ = fmt.Fprintln(digest, settings.String("source_table"), slices.Sorted(slices.Values(settings.Names("sql_exclude_columns"))))
	if h.Direct {
		_, _ = fmt.Fprintln(digest, "direct")
	}
	_, _ = fmt.Fprint(digest, h.Shaping.String())
	return fmt.Sprintf("%.16x", digest.Sum(nil))
}
