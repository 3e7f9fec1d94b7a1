package normalize

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/silt/silt/internal/format/charset"
	"github.com/silt/silt/internal/format/csvscan"
)

// CSVRows opens some whole records of a file, and names them. lineEnds counts the bytes \r and \n before its first row,
// and last says that they end the file.
type CSVRows func(d csvscan.Dialect, lineEnds int) (name string, rows io.Reader, last bool, err error)

// ReadCSVPart reads some records of a file whose encoding extends ASCII. Its layout comes from head, which starts where it does.
func (n *Normalizer) ReadCSVPart(ctx context.Context, name string, head io.Reader, open CSVRows, o CSVOptions) error {
	if err := o.Check(); err != nil {
		return err
	}
	assumed := false
	o.Reject = n.opts.Reject
	head, err := charset.Decode(head, o.Encoding, func() {
		assumed = true
		n.warnOfEncoding(name)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	layout, _, err := n.readLayout(name, head, o)
	if err != nil || layout.Names == nil {
		return err
	}
	if assumed {
		o.Encoding = "windows-1252"
	} else if o.Encoding == "" && slices.Max(n.sample) >= utf8.RuneSelf {
		o.Encoding = "utf-8"
	}
	above := n.sample[:layout.Body]
	partName, rows, last, err := open(layout.Dialect, bytes.Count(above, []byte{'\n'})+bytes.Count(above, []byte{'\r'}))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	// The blank line keeps a row's first bytes from being taken for a byte order mark.
	rows, err = charset.Decode(io.MultiReader(strings.NewReader(string(layout.Newline)), rows), o.Encoding, func() { n.warnOfEncoding(name) })
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return n.readRows(ctx, rows, layout, o, segment{name: partName, line: -1}, last)
}
