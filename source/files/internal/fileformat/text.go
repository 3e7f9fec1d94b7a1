package fileformat

import (
	"context"
	"fmt"
	"io"

	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/format/charset"
	"github.com/silt/silt/internal/format/jsonselect"
)

// checkText reports a setting of JSON or CSV that has no meaning.
func (o Options) checkText() error {
	if o.Selector != "" {
		if _, err := jsonselect.Parse(o.Selector); err != nil {
			return err
		}
	}
	return o.CSV.Check()
}

// allowsCuts reports that the settings let a file of text be read in parts.
func (o Options) allowsCuts(chosen format) bool {
	return o.Selector == "" && (chosen != csvText && chosen != tsvText || o.CSV.AllowsCuts())
}

func readJSON(ctx context.Context, n *normalize.Normalizer, name string, r io.Reader, o Options) error {
	if o.Selector == "" {
		return n.ReadJSON(ctx, name, r)
	}
	path, err := jsonselect.Parse(o.Selector)
	if err != nil {
		return err
	}
	if r, _, err = charset.Unicode(r); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	rows := path.Rows(r)
	defer func() { _ = rows.Close() }()
	return n.ReadJSON(ctx, name, rows)
}
