package fileformat

import (
	"context"
	"io"

	"github.com/silt/silt/internal/dlt/normalize"
)

// checkText reports a setting of JSON or CSV that has no meaning.
func (o Options) checkText() error { return o.CSV.Check() }

// allowsCuts reports that the settings let a file of text be read in parts.
func (o Options) allowsCuts(chosen format) bool {
	return o.Selector == "" && (chosen != csvText && chosen != tsvText || o.CSV.AllowsCuts())
}

func readJSON(ctx context.Context, n *normalize.Normalizer, name string, r io.Reader, _ Options) error {
	return n.ReadJSON(ctx, name, r)
}
