package files

import (
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/extract"
)

// places turns where a file lies into columns: its key=value folders, and the file's metadata.
type places struct {
	run  *extract.Request
	rows *normalize.Normalizer
	// hive is false if folders are ignored, and forced adds their columns even to a table that exists.
	hive, forced, metadata bool
	// home is the working directory, whose own folders say nothing of a file.
	home string
	// values has all that each key takes in the load, which choose its type together.
	values map[string][]string
	// types has nil for a key that is left out.
	types map[string]arrow.DataType
}

const hiveNull = "__HIVE_DEFAULT_PARTITION__"

func newPlaces(run *extract.Request, n *normalize.Normalizer, found []file) (*places, error) {
	s := run.Settings
	p := &places{
		run: run, rows: n, hive: s.Bool("hive_partitioning", true), forced: s.Has("hive_partitioning"), metadata: s.Bool("file_metadata", false),
		values: map[string][]string{}, types: map[string]arrow.DataType{},
	}
	if home, err := os.Getwd(); err == nil {
		p.home = filepath.ToSlash(home) + "/"
	}
	for _, f := range found {
		for _, g := range p.folders(f, "") {
			if !g.Null {
				p.values[g.Name] = append(p.values[g.Name], g.Text)
			}
		}
	}
	return p, s.Err()
}

// folders returns the key=value folders above a file, or above a member of it. Of two with one key, the inner one counts.
func (p *places) folders(f file, member string) (given []normalize.Given) {
	if !p.hive || f.version == "" {
		return nil
	}
	for folder := range strings.SplitSeq(path.Dir(strings.TrimPrefix(f.Name, p.home))+"/"+path.Dir(member), "/") {
		if key, value, ok := strings.Cut(folder, "="); ok && key != "" {
			key = unescape(key)
			given = slices.DeleteFunc(given, func(g normalize.Given) bool { return strings.EqualFold(g.Name, key) })
			given = append(given, normalize.Given{Name: key, Text: unescape(value), Null: value == hiveNull || value == ""})
		}
	}
	return given
}

// unescape leaves a name alone that its writer did not escape, such as 50%.
func unescape(name string) string {
	if text, err := url.PathUnescape(name); err == nil && utf8.ValidString(text) {
		return text
	}
	return strings.ToValidUTF8(name, string(utf8.RuneError))
}

// describe returns the columns for a file, or for a member of it.
func (p *places) describe(f file, member string) (*normalize.SourceFile, error) {
	place := &normalize.SourceFile{Numbered: p.metadata}
	for _, g := range p.folders(f, member) {
		var err error
		if g.Type, err = p.typeOf(g); err != nil {
			return place, err
		}
		if g.Type == nil {
			continue
		}
		// A table that began with month=12 goes on with month=01.
		if number, err := strconv.ParseInt(g.Text, 10, 64); err == nil && arrow.IsInteger(g.Type.ID()) {
			g.Text = strconv.FormatInt(number, 10)
		}
		place.Given = append(place.Given, g)
	}
	if !p.metadata {
		return place, nil
	}
	location := strings.TrimSuffix(f.url+"/"+member, "/")
	if f.version != "" && !strings.Contains(f.url, "://") {
		location = "file:///" + strings.TrimPrefix(filepath.ToSlash(location), "/")
	}
	place.Given = append(place.Given,
		normalize.Given{Name: normalize.ColumnFileURL, Text: strings.ToValidUTF8(location, string(utf8.RuneError)), Type: arrow.BinaryTypes.String},
		normalize.Given{
			Name: normalize.ColumnFileModified, Text: f.modified.UTC().Truncate(time.Microsecond).Format(time.RFC3339Nano),
			Null: f.modified.IsZero(), Type: cast.TimestampType,
		})
	return place, nil
}

func (p *places) typeOf(g normalize.Given) (arrow.DataType, error) {
	if typ, known := p.types[g.Name]; known {
		return typ, nil
	}
	typ, missing, err := p.rows.Lookup(g.Name)
	switch {
	case missing && !p.forced:
		typ = nil
		p.run.Warn(fmt.Sprintf("the table has no column for the folders %s=..., so their values were left out; "+
			"set hive_partitioning to true to add it, or to false to ignore such folders", g.Name))
	case typ == nil && g.Null:
		typ = normalize.FieldType(p.values[g.Name])
	case typ == nil:
		typ = normalize.FieldType(append(p.values[g.Name], g.Text))
	}
	p.types[g.Name] = typ
	return typ, err
}
