package dltmeta

import (
	"context"
	"crypto/sha3"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/storage"
)

// FileCursor is how far dlt's incremental filesystem source has come.
type FileCursor struct {
	// Field is the one of a file that dlt follows, and Last its highest value.
	Field, Last string
	resource    string
	initial     string
	// hashes stand for the URLs of the loaded files that tie with Last.
	hashes []string
}

// File is a source file. Its URL is a plain path on the local disk.
type File struct {
	URL      string
	Modified time.Time
}

const modifiedField = "modification_date"

// FileCursorOf returns the cursor of the files that dlt has loaded into a table, or nil. resources are the names that it may have.
func FileCursorOf(ctx context.Context, dataset storage.Store, table string, resources []string) (*FileCursor, error) {
	schemas, err := schemas(ctx, dataset)
	if err != nil || len(schemas) == 0 {
		return nil, err
	}
	states, err := entries(ctx, dataset, statesFolder)
	if err != nil {
		return nil, err
	}
	var all []FileCursor
	read := map[string]bool{}
	for _, e := range states {
		if read[e.owner] {
			continue
		}
		read[e.owner] = true
		state, err := readState(ctx, dataset, e)
		if err != nil {
			return nil, err
		}
		for _, schema := range state.SchemaNames {
			if stored, has := schemas[schema][table]; has {
				resources = append(slices.Clip(resources), stored.Resource)
				all = append(all, state.fileCursors(schemas[schema], table)...)
				break
			}
		}
	}
	named := slices.DeleteFunc(slices.Clone(all), func(c FileCursor) bool { return !slices.ContainsFunc(resources, c.feeds) })
	switch {
	case len(named) == 1:
		return &named[0], nil
	case len(all) == 0:
		return nil, nil
	case len(all) == 1:
		return &all[0], nil
	}
	var names []string
	for _, c := range all {
		names = append(names, c.resource)
	}
	slices.Sort(names)
	return nil, fault.Configf("dlt wrote the table %s, and silt cannot tell which of its cursors on files belongs to it; "+
		"give the resource the name of one of [%s], or load all files anew with --refresh", table, strings.Join(names, ", "))
}

// feeds reports that the cursor is that of a resource. dlt names the lister of files after the reader that it is piped into.
func (c FileCursor) feeds(resource string) bool {
	name := naming.Normalize(c.resource)
	return resource != "" && (name == naming.Normalize(resource) || name == naming.Normalize("filesystem_"+resource))
}

// fileCursors leaves out those that are named after another table of the schema.
func (s pipelineState) fileCursors(tables map[string]storedTable, table string) (cursors []FileCursor) {
	for _, source := range s.Sources {
		for name, resource := range source.Resources {
			for field, stored := range resource.Incremental {
				c := FileCursor{Field: field, resource: name, hashes: stored.UniqueHashes}
				c.initial, _ = plainText(stored.InitialValue)
				var usable bool
				c.Last, usable = plainText(stored.LastValue)
				usable = usable && slices.Contains([]string{modifiedField, "file_name", "file_url"}, field)
				for other, t := range tables {
					usable = usable && (other == table || t.Resource == tables[table].Resource || !c.feeds(t.Resource))
				}
				if usable {
					cursors = append(cursors, c)
				}
			}
		}
	}
	return cursors
}

// Loaded tells for each file whether dlt has loaded it.
func (c FileCursor) Loaded(files []File) ([]bool, error) {
	loaded := make([]bool, len(files))
	var ties []int
	known := false
	for i, f := range files {
		switch order := c.compare(f, c.Last); {
		case order == 0:
			loaded[i] = c.hasHashOf(f)
			ties, known = append(ties, i), known || loaded[i]
		case order < 0:
			loaded[i] = c.initial == "" || c.compare(f, c.initial) >= 0
		}
	}
	if known || len(c.hashes) == 0 && c.Last == c.initial {
		return loaded, nil
	}
	// dlt knew these files by other URLs, so only their number can tell.
	if len(c.hashes) > 0 && len(ties) > len(c.hashes) {
		return nil, fault.Configf("%d files have the %s %s, and dlt has loaded %d of them under other URLs; "+
			"spell path as dlt's bucket_url was, or load all files anew with --refresh", len(ties), c.Field, c.Last, len(c.hashes))
	}
	for _, i := range ties {
		loaded[i] = true
	}
	return loaded, nil
}

func (c FileCursor) compare(f File, value string) int {
	switch c.Field {
	case "file_name":
		return strings.Compare(path.Base(f.URL), value)
	case "file_url":
		return strings.Compare(f.dltURL(), value)
	}
	at, _ := time.Parse(time.RFC3339Nano, value) // Every file is later than a value that is no time, and so is loaded.
	// Python rounds a time to the microsecond.
	if f.Modified.Sub(at).Abs() <= time.Microsecond {
		return 0
	}
	return f.Modified.Compare(at)
}

func (c FileCursor) hasHashOf(f File) bool {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(f.dltURL()) // A text always has a spelling.
	// dlt keeps 15 bytes, or 9 since 1.29.
	hash := base64.RawStdEncoding.EncodeToString(sha3.SumSHAKE128([]byte(strings.TrimSpace(text.String())), 15))
	return slices.Contains(c.hashes, hash) || slices.Contains(c.hashes, hash[:12])
}

// dltURL spells a local file as Python's Path.as_uri does.
func (f File) dltURL() string {
	if strings.Contains(f.URL, "://") {
		return f.URL
	}
	name := f.URL
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		name = filepath.ToSlash(resolved)
	}
	return "file:///" + strings.NewReplacer("%2F", "/", "+", "%20").Replace(url.QueryEscape(strings.TrimPrefix(name, "/")))
}
