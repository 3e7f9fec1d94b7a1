package csvscan

import (
	"cmp"
	"strings"

	"github.com/silt/silt/internal/base/fault"
)

// Options are the user's settings, all optional.
type Options struct {
	Delimiter, Encoding, Decimal string
	// Quote is a character or none, and Escape is a character.
	Quote, Escape string
	// Comment is what a line to skip starts with.
	Comment string
	// DateOrder is dmy or mdy.
	DateOrder string
	// Header is the line that holds the header: 0 to detect it, and -1 if there is none.
	Header int
	// SkipFooter is the number of lines to leave out at the end.
	SkipFooter int
	// Null lists the unquoted fields that mean null.
	Null []string
	// Tabs says that the file's name suggests tabs, which settles a doubt about the delimiter.
	Tabs bool
	// Reject says that bad rows are set aside, so they have no say in the layout.
	Reject bool
}

var delimiterNames = map[string]string{"tab": "\t", `\t`: "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}

// Check reports a setting that has no meaning.
func (o Options) Check() error {
	switch d, quote, escape := o.delimiter(), o.quote(), o.escape(); {
	case quote != "" && !punctuation(quote):
		return fault.Configf(`csv_quote: %q is not one punctuation character or "none"`, o.Quote)
	case escape != "" && !punctuation(escape):
		return fault.Configf(`csv_escape: %q is not one punctuation character, such as \`, o.Escape)
	case d != "" && (d == o.Quote || d == escape):
		return fault.Configf("csv_delimiter: %q is also csv_quote or csv_escape", o.Delimiter)
	case d != "" && (!usable(d) || d == quote):
		return fault.Configf(`csv_delimiter: %q is not one punctuation character or "tab"`, o.Delimiter)
	case o.Comment != "" && (strings.TrimSpace(o.Comment) == "" || strings.ContainsAny(o.Comment, "\r\n") || o.Comment == quote || o.Comment == d):
		return fault.Configf("csv_comment: %q could start a row; give what a comment starts with, such as #", o.Comment)
	case o.Decimal != "" && o.Decimal != "." && o.Decimal != ",":
		return fault.Configf(`csv_decimal: %q is neither "." nor ","`, o.Decimal)
	case o.DateOrder != "" && !strings.EqualFold(o.DateOrder, "dmy") && !strings.EqualFold(o.DateOrder, "mdy"):
		return fault.Configf("csv_date_order: %q is neither dmy nor mdy", o.DateOrder)
	case o.Header < -1:
		return fault.Configf("csv_header: %d is not a line number", o.Header)
	case o.SkipFooter < 0:
		return fault.Configf("csv_skip_footer: %d is not a number of lines", o.SkipFooter)
	}
	return nil
}

// AllowsCuts reports that the quotes near a line end are enough to tell whether a row starts there.
func (o Options) AllowsCuts() bool {
	return o.escape() == "" && o.Comment == "" && o.SkipFooter == 0 && !o.Reject
}

func usable(d string) bool { return len(d) == 1 && d[0] < 0x80 && d != "\r" && d != "\n" }

func punctuation(s string) bool { return len(s) == 1 && s[0] > ' ' && !isWordByte(s[0]) }

func isWordByte(c byte) bool { return c|0x20-'a' < 26 || c-'0' < 10 || c >= 0x80 }

func (o Options) delimiter() string {
	return cmp.Or(delimiterNames[strings.ToLower(o.Delimiter)], o.Delimiter)
}

func (o Options) quote() string {
	if strings.EqualFold(o.Quote, "none") {
		return ""
	}
	return cmp.Or(o.Quote, `"`)
}

// escape is empty for the quote itself, which may always be doubled.
func (o Options) escape() string {
	if o.Escape == o.quote() || strings.EqualFold(o.Escape, "none") {
		return ""
	}
	return o.Escape
}

func (o Options) dialect(delimiter byte) Dialect {
	d := Dialect{Delimiter: delimiter, Comment: o.Comment}
	if quote := o.quote(); quote != "" {
		d.Quote = quote[0]
	}
	if escape := o.escape(); escape != "" {
		d.Escape = escape[0]
	}
	return d
}
