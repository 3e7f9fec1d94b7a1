// Package entry is what the catalogs share: how an entry spells a table, whose it is, and how a request is repeated.
package entry

import (
	"cmp"
	"maps"
	"net/url"
	"strings"

	"github.com/silt/silt/catalog"
	"github.com/silt/silt/internal/base/fault"
)

// What Spark and Trino write for a Delta table in Hive and Glue. With these formats, an engine that knows nothing of Delta
// fails on the table. With Parquet's it would return rows that were deleted.
const (
	External     = "EXTERNAL_TABLE"
	InputFormat  = "org.apache.hadoop.mapred.SequenceFileInputFormat"
	OutputFormat = "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat"
	SerDe        = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"
)

const provider = "spark.sql.sources.provider"

// Parameters returns those of an entry in Hive or Glue, on top of the ones that it has.
func Parameters(present map[string]string) map[string]string {
	// Without EXTERNAL, dropping the entry would delete the table's files.
	all := map[string]string{"EXTERNAL": "TRUE", "table_type": "DELTA", provider: "delta"}
	maps.Copy(all, present)
	// Another engine's copy of the schema would be out of date.
	maps.DeleteFunc(all, func(key, _ string) bool { return strings.HasPrefix(key, "spark.sql.sources.schema") })
	return all
}

// CheckHive returns an error unless an entry of Hive or Glue is that of t. path is the SerDe's parameter, which engines
// go by: the location of an entry that Spark has made is a placeholder.
func CheckHive(t catalog.Table, parameters map[string]string, path, location string) error {
	isDelta := strings.EqualFold(parameters[provider], "delta") || strings.EqualFold(parameters["table_type"], "delta")
	return Check(t, isDelta, cmp.Or(path, location))
}

// Check returns an error unless an entry is that of t.
func Check(t catalog.Table, isDelta bool, location string) error {
	const advice = "it was left as it is: drop it, or set another database in catalog"
	switch {
	case location != "" && !sameLocation(location, t.Location):
		return fault.Newf(catalog.ErrTaken, "the entry %s.%s points to %s, and not to %s; %s", t.Database, t.Name, withoutSecrets(location), t.Location, advice)
	case location == "" || !isDelta:
		return fault.Newf(catalog.ErrTaken, "the entry %s.%s is no external Delta table; %s", t.Database, t.Name, advice)
	}
	return nil
}

func sameLocation(theirs, ours string) bool {
	unescaped, err := url.PathUnescape(theirs)
	return canonical(theirs) == canonical(ours) || err == nil && canonical(unescaped) == canonical(ours)
}

func canonical(location string) string {
	location = strings.TrimRight(location, "/")
	if path, local := strings.CutPrefix(location, "file:"); local {
		return "/" + strings.TrimLeft(path, "/")
	}
	if rest, plain := strings.CutPrefix(location, "abfs://"); plain {
		return "abfss://" + rest
	}
	return WithS3Scheme(location)
}

// WithS3Scheme replaces Hadoop's own schemes for S3, which Athena and Unity refuse.
func WithS3Scheme(location string) string {
	if scheme, rest, _ := strings.Cut(location, "://"); scheme == "s3a" || scheme == "s3n" {
		return "s3://" + rest
	}
	return location
}

// withoutSecrets drops the keys that Hadoop once allowed in a URL, and any query.
func withoutSecrets(location string) string {
	location, _, _ = strings.Cut(location, "?")
	scheme, rest, _ := strings.Cut(location, "://")
	if at := strings.LastIndexByte(rest, '@'); at >= 0 && strings.Contains(rest[:at], ":") {
		return scheme + "://" + rest[at+1:]
	}
	return location
}
