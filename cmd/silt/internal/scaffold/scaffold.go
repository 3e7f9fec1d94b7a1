// Package scaffold writes a new project that runs.
package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/source/sqlread"
)

const (
	filesKind   = "files"
	replicaKind = "pg_replication"
	kafkaKind   = "kafka"
)

// Options say what to write. Only Source is needed.
type Options struct {
	Source, Destination string
	// URL is the database to read in place of a sample.
	URL                                     string
	ConfigDir, Pipeline, Dataset, BucketURL string
}

// Result is what was written.
type Result struct {
	Files     []string `json:"files"`
	Resources []string `json:"resources"`
	// Note says what a try of the source has found.
	Note string `json:"note,omitempty"`
}

type file struct {
	path, text string
	mode       fs.FileMode
	// fill, which may be nil, completes the file once it exists.
	fill func(path string) error
}

// project is what a source adds to the settings.
type project struct {
	config, secrets string
	// destination has more keys for [destination.delta].
	destination string
	note        string
	resources   []string
	samples     []file
}

// Write makes a project in the working folder. If one of its files is there already, it writes none.
func Write(ctx context.Context, o Options) (Result, error) {
	if !slices.Contains([]string{"", "delta", "filesystem"}, o.Destination) {
		return Result{}, fault.Configf("the destination is delta, not %q", o.Destination)
	}
	p, err := describe(ctx, o)
	if err != nil {
		return Result{}, err
	}
	files := slices.Concat(settingsFiles(o, p), p.samples)
	inTheWay := []string{}
	if o.ConfigDir == "" && !exists(".dlt") {
		// A new .dlt would hide these.
		inTheWay = []string{"config.toml", "secrets.toml"}
	}
	for _, f := range files {
		inTheWay = append(inTheWay, f.path)
	}
	if i := slices.IndexFunc(inTheWay, exists); i >= 0 {
		return Result{}, fault.Configf("%s is there already, so nothing was written; add [resources.NAME] to your config.toml, "+
			"or start in an empty folder", inTheWay[i])
	}
	result := Result{Resources: p.resources, Note: p.note}
	for _, f := range files {
		if err := create(f); err != nil {
			return result, err
		}
		result.Files = append(result.Files, f.path)
	}
	return result, nil
}

func describe(ctx context.Context, o Options) (project, error) {
	switch {
	case o.Source == sqlread.Kind && o.URL != "":
		return fromDatabase(ctx, o.URL)
	case o.Source == sqlread.Kind:
		return sampleDatabase(), nil
	case o.Source == replicaKind:
		return replicaOf(ctx, o.URL)
	case o.Source == apiKind:
		return fromAPI(ctx, o.URL)
	case o.Source == kafkaKind:
		return topicOf(o.URL)
	case o.Source != filesKind:
		return project{}, fault.Configf("silt init starts from %s, %s, %s, %s or %s, not from %q", filesKind, sqlread.Kind, replicaKind, kafkaKind, apiKind, o.Source)
	case o.URL != "":
		return project{}, fault.Configf("--url is for %s; for files, set path in the config.toml that silt init writes", sqlread.Kind)
	}
	return sampleFiles(), nil
}

func settingsFiles(o Options, p project) []file {
	dir := cmp.Or(o.ConfigDir, ".dlt")
	top := "pipeline_name = " + quote(cmp.Or(o.Pipeline, "silt")) + "\n"
	if o.Dataset != "" {
		top += "dataset_name = " + quote(o.Dataset) + "\n"
	}
	bucket := "\n[destination.delta]\nbucket_url = " + quote(cmp.Or(o.BucketURL, "lake")) + "\n"
	if strings.Contains(o.BucketURL, "://") && strings.ContainsAny(o.BucketURL, "@?") {
		// It may hold a password or a token.
		p.secrets, bucket = p.secrets+bucket, ""
	}
	if p.destination != "" {
		bucket = cmp.Or(bucket, "\n[destination.delta]\n") + p.destination
	}
	var files []file
	if !exists(".gitignore") {
		files = append(files, file{path: ".gitignore", text: "secrets.toml\n/lake/\n", mode: 0o644})
	} else if own := filepath.Join(dir, ".gitignore"); !exists(own) {
		files = append(files, file{path: own, text: "secrets.toml\n", mode: 0o644})
	}
	return append(files,
		file{path: filepath.Join(dir, "config.toml"), text: top + bucket + p.config, mode: 0o644},
		file{path: filepath.Join(dir, "secrets.toml"), text: secretsHead + p.secrets + secretsTail, mode: 0o600})
}

const (
	secretsHead = "# Keep this file out of version control.\n"
	secretsTail = `
# For a bucket_url on S3:
# [destination.delta.credentials]
# aws_access_key_id = "..."
# aws_secret_access_key = "..."
`
)

func fromDatabase(ctx context.Context, url string) (project, error) {
	address, err := sqlread.ParseURL(url)
	if err != nil {
		return project{}, err
	}
	tables, err := sqlread.Tables(ctx, address, "")
	if err != nil {
		return project{}, err
	}
	p := project{secrets: "\n[connections.db]\nurl = " + quote(url) + "\n"}
	p.config = "\n# A mirror keeps a table equal to its source, and reads all of it in each run. If the table has a primary key,\n" +
		"# a line such as this has it read only the changed rows, and the keys of the others:\n# incremental_key = \"updated_at\"\n"
	for _, t := range tables {
		name := naming.Normalize(t.Name)
		for n := 2; slices.Contains(p.resources, name); n++ {
			name = fmt.Sprintf("%s_%d", naming.Normalize(t.Name), n)
		}
		key := name
		if name != naming.Legacy(name) {
			key = quote(name)
		}
		p.resources = append(p.resources, name)
		p.config += fmt.Sprintf("\n[resources.%s]\nsource = %q\nconnection = \"db\"\nsource_table = %s\nstrategy = \"mirror\"\n",
			key, sqlread.Kind, quote(t.String()))
	}
	return p, nil
}

func replicaOf(ctx context.Context, url string) (project, error) {
	if url == "" {
		return project{}, fault.Configf("%s has no sample; give the database as --url postgresql://user:password@host/name", replicaKind)
	}
	address, err := sqlread.ParseURL(url)
	if err != nil {
		return project{}, err
	}
	conn, err := sqlread.ConnectPostgres(ctx, address, false)
	if err != nil {
		return project{}, err
	}
	_ = conn.Close(ctx) // It has only shown that this is PostgreSQL.
	schema, err := sqlread.OwnSchema(ctx, address)
	tables := strings.TrimSuffix(sqlread.Table{Schema: schema, Name: "all"}.String(), "all") + "*"
	return project{
		resources: []string{"db"}, secrets: "\n[connections.db]\nurl = " + quote(url) + "\n",
		destination: "# Deletion vectors spare a change the rewriting of its file. Readers must know them, as Spark with Delta 2.3 or later, DuckDB\n" +
			"# and the QueryBuilder of deltalake 1.6.6 or later do. For others, remove this line before the first run.\n" +
			`deltalake_configuration = { "delta.enableDeletionVectors" = "true" }` + "\n",
		config: "\n# The first run makes a replication slot, which keeps WAL on the server until silt has read it. Run silt often, or with --follow,\n" +
			"# and end the replica with: silt drop-slot db\n" +
			fmt.Sprintf("[resources.db]\nsource = %q\nconnection = \"db\"\nsource_table = %s\n", replicaKind, quote(tables)),
	}, err
}

func quote(text string) string {
	line, _ := toml.Marshal(map[string]string{"k": text}) // A text always has a spelling.
	return strings.TrimSuffix(strings.TrimPrefix(string(line), "k = "), "\n")
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func create(f file) error {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o755); err != nil {
		return err
	}
	out, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.mode)
	if err != nil {
		return err
	}
	_, err = out.WriteString(f.text)
	if err = errors.Join(err, out.Close()); err != nil || f.fill == nil {
		return err
	}
	return f.fill(f.path)
}
