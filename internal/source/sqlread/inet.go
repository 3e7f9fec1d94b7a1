package sqlread

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/load/extract"
)

// keepMask has an inet column go on as the table spells it. Earlier releases wrote a host as 192.0.2.7/32.
func keepMask(ctx context.Context, run *extract.Request, c *column) error {
	// One such key is enough, since it would be loaded twice. Of other columns, the first host decides.
	isKey := slices.ContainsFunc(slices.Concat(run.Hints.Merge.PrimaryKey, run.Hints.Merge.MergeKey), func(name string) bool { return sameName(name, c.name) })
	for b, err := range run.Stored.StoredColumn(ctx, c.name, naming.Normalize(c.name), naming.Legacy(c.name)) {
		if err != nil {
			return err
		}
		texts, isText := b.Column(0).(*array.String)
		if !isText {
			return nil
		}
		for i := range texts.Len() {
			if text := texts.Value(i); strings.HasSuffix(text, "/32") && !strings.Contains(text, ":") || strings.HasSuffix(text, "/128") {
				c.withMask = true
				run.Warn(fmt.Sprintf("the table spells the hosts in %q with /32 or /128, and so do the new rows; "+
					"--refresh loads them as the server prints them", c.name))
				return nil
			} else if !isKey && text != "" && !strings.Contains(text, "/") {
				return nil
			}
		}
	}
	return nil
}
