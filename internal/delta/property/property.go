// Package property names Delta's table properties, and reads and checks their values.
package property

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/silt/silt/internal/base/fault"
)

// silt's own table properties.
const (
	// ParentTable is where a child table names its parent.
	ParentTable = "silt.parentTable"
	// ClusterBy holds cluster_by as a JSON list, for later compactions.
	ClusterBy = "silt.clusterBy"
	// AnnotateVariants is turned off for Spark 4.0, which cannot open a file that has Parquet's annotation of a variant.
	AnnotateVariants = "silt.annotateVariants"
)

// Names of table properties.
const (
	AppendOnly           = "delta.appendOnly"
	ChangeDataFeed       = "delta.enableChangeDataFeed"
	DeletionVectors      = "delta.enableDeletionVectors"
	RowTracking          = "delta.enableRowTracking"
	RowTrackingSuspended = "delta.rowTrackingSuspended"
	RowIDColumn          = "delta.rowTracking.materializedRowIdColumnName"
	RowVersionColumn     = "delta.rowTracking.materializedRowCommitVersionColumnName"
	TypeWidening         = "delta.enableTypeWidening"
	InCommitTimestamps   = "delta.enableInCommitTimestamps"
	InCommitSinceVersion = "delta.inCommitTimestampEnablementVersion"
	InCommitSinceTime    = "delta.inCommitTimestampEnablementTimestamp"
	ColumnMapping        = "delta.columnMapping.mode"
	MaxColumnID          = "delta.columnMapping.maxColumnId"
	CheckpointInterval   = "delta.checkpointInterval"
	CheckpointPolicy     = "delta.checkpointPolicy"
	StatsAsJSON          = "delta.checkpoint.writeStatsAsJson"
	StatsAsStruct        = "delta.checkpoint.writeStatsAsStruct"
	LogRetention         = "delta.logRetentionDuration"
	LogCleanup           = "delta.enableExpiredLogCleanup"
	DeletedFileRetention = "delta.deletedFileRetentionDuration"
	TransactionRetention = "delta.setTransactionRetentionDuration"
	Codec                = "delta.parquet.compression.codec"
	IndexedColumns       = "delta.dataSkippingNumIndexedCols"
	StatsColumns         = "delta.dataSkippingStatsColumns"
	MinReaderVersion     = "delta.minReaderVersion"
	MinWriterVersion     = "delta.minWriterVersion"
	IcebergCompatV1      = "delta.enableIcebergCompatV1"
	IcebergCompatV2      = "delta.enableIcebergCompatV2"
	IcebergCompatV3      = "delta.enableIcebergCompatV3"
	VariantShredding     = "delta.enableVariantShredding"
	ConstraintPrefix     = "delta.constraints."
	FeaturePrefix        = "delta.feature."
)

// What Delta keeps when a table does not say.
const (
	DefaultLogRetention         = 30 * 24 * time.Hour
	DefaultDeletedFileRetention = 7 * 24 * time.Hour
)

// Bool reports whether a property is true.
func Bool(config map[string]string, name string) bool { return strings.EqualFold(config[name], "true") }

// Off reports whether a property that is on by default is false.
func Off(config map[string]string, name string) bool { return strings.EqualFold(config[name], "false") }

// Int reads a whole number, or gives fallback if there is none.
func Int(config map[string]string, name string, fallback int64) int64 {
	if n, err := strconv.ParseInt(config[name], 10, 64); err == nil {
		return n
	}
	return fallback
}

// Mapping returns the column mapping mode: "name", "id", or "" for none.
func Mapping(config map[string]string) string {
	if mode := strings.ToLower(config[ColumnMapping]); mode == "name" || mode == "id" {
		return mode
	}
	return ""
}

var units = map[string]time.Duration{
	"nanosecond": time.Nanosecond, "microsecond": time.Microsecond, "millisecond": time.Millisecond,
	"second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": 24 * time.Hour, "week": 7 * 24 * time.Hour,
}

// Duration reads an interval such as "interval 1 week 2 days". An unreadable one is an error and not
// the fallback, because these properties say what may be deleted.
func Duration(config map[string]string, name string, fallback time.Duration) (time.Duration, error) {
	text, ok := config[name]
	if !ok {
		return fallback, nil
	}
	total, ok := parseInterval(text)
	if !ok {
		return 0, fault.Configf("the table property %s is %q; it must be %s", name, text, interval.wanted)
	}
	return total, nil
}

func parseInterval(text string) (total time.Duration, ok bool) {
	words := strings.Fields(strings.ToLower(text))
	if len(words) > 0 && words[0] == "interval" {
		words = words[1:]
	}
	if len(words) == 0 || len(words)%2 != 0 {
		return 0, false
	}
	for pair := range slices.Chunk(words, 2) {
		n, err := strconv.ParseUint(pair[0], 10, 63)
		unit := units[strings.TrimSuffix(pair[1], "s")]
		if err != nil || unit == 0 {
			return 0, false
		}
		if time.Duration(n) > (math.MaxInt64-total)/unit {
			total = math.MaxInt64
		} else {
			total += time.Duration(n) * unit
		}
	}
	return total, true
}

type rule struct {
	wanted string
	allows func(string) bool
}

func oneOf(values ...string) rule {
	return rule{strings.Join(values, " or "), func(v string) bool { return slices.Contains(values, strings.ToLower(v)) }}
}

func between(lo, hi int64) rule {
	wanted := "a whole number from " + strconv.FormatInt(lo, 10) + " to " + strconv.FormatInt(hi, 10)
	return rule{wanted, func(v string) bool {
		n, err := strconv.ParseInt(v, 10, 64)
		return err == nil && n >= lo && n <= hi
	}}
}

var (
	boolean  = oneOf("true", "false")
	interval = rule{`an interval of weeks or less, such as "interval 7 days"`, func(v string) bool {
		_, ok := parseInterval(v)
		return ok
	}}
	rules = map[string]rule{
		AppendOnly: boolean, ChangeDataFeed: boolean, DeletionVectors: boolean, RowTracking: boolean,
		RowTrackingSuspended: boolean, TypeWidening: boolean, InCommitTimestamps: boolean, StatsAsJSON: boolean,
		StatsAsStruct: boolean, LogCleanup: boolean, IcebergCompatV1: boolean, IcebergCompatV2: boolean,
		IcebergCompatV3: boolean, VariantShredding: boolean, AnnotateVariants: boolean,
		LogRetention: interval, DeletedFileRetention: interval, TransactionRetention: interval,
		ColumnMapping: oneOf("none", "name", "id"), CheckpointPolicy: oneOf("classic", "v2"),
		CheckpointInterval: between(1, math.MaxInt32), IndexedColumns: between(-1, math.MaxInt32),
		MaxColumnID: between(0, math.MaxInt32), MinReaderVersion: between(1, 3), MinWriterVersion: between(1, 7),
	}
)

// Normalize checks the values of the properties that silt knows, and returns a copy in which those
// are written as in the protocol, since other engines match them by case.
func Normalize(config map[string]string) (map[string]string, error) {
	out := make(map[string]string, len(config))
	for _, name := range slices.Sorted(maps.Keys(config)) {
		value := config[name]
		for known, r := range rules {
			if !strings.EqualFold(name, known) {
				continue
			}
			if !r.allows(value) {
				return nil, fault.Configf("the table property %s is %q; it must be %s", name, value, r.wanted)
			}
			name, value = known, strings.ToLower(value)
		}
		if strings.HasPrefix(name, FeaturePrefix) && !oneOf("supported", "enabled").allows(value) {
			return nil, fault.Configf("the table property %s is %q; it must be supported", name, value)
		}
		out[name] = value
	}
	return out, nil
}
