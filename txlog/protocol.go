package txlog

import (
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/property"
)

// Protocol says what a client must support to read or write a table.
type Protocol struct {
	MinReaderVersion int32 `json:"minReaderVersion" parquet:"minReaderVersion"`
	MinWriterVersion int32 `json:"minWriterVersion" parquet:"minWriterVersion"`
	// ReaderFeatures is nil below reader version 3.
	ReaderFeatures []string `json:"readerFeatures,omitzero" parquet:"readerFeatures,optional,list"`
	// WriterFeatures is nil below writer version 7.
	WriterFeatures []string `json:"writerFeatures,omitzero" parquet:"writerFeatures,optional,list"`
}

// The versions at which features are listed by name.
const (
	listingReader = 3
	listingWriter = 7
)

const (
	appendOnly           = "appendOnly"
	checkpointProtection = "checkpointProtection"
	clustering           = "clustering"
	columnMapping        = "columnMapping"
	deletionVectors      = "deletionVectors"
	domainMetadata       = "domainMetadata"
	inCommitTimestamp    = "inCommitTimestamp"
	rowTracking          = "rowTracking"
	typeWidening         = "typeWidening"
	v2Checkpoint         = "v2Checkpoint"
)

type feature struct {
	// reader is set if readers must know the feature too.
	reader bool
	// since is the writer version that implies the feature, or 0 if it must be listed.
	since int32
}

// features are those that silt honours. Any other is refused.
var features = map[string]feature{
	appendOnly: {since: 2}, "invariants": {since: 2}, "checkConstraints": {since: 3},
	"changeDataFeed": {since: 4}, "generatedColumns": {since: 4},
	columnMapping: {since: 5, reader: true}, "identityColumns": {since: 6},

	"allowColumnDefaults": {}, checkpointProtection: {}, clustering: {}, domainMetadata: {},
	inCommitTimestamp: {}, rowTracking: {},

	deletionVectors: {reader: true}, "timestampNtz": {reader: true}, v2Checkpoint: {reader: true},
	typeWidening: {reader: true}, "typeWidening-preview": {reader: true}, "vacuumProtocolCheck": {reader: true},
	"variantType": {reader: true}, "variantType-preview": {reader: true},
	"variantShredding": {reader: true}, "variantShredding-preview": {reader: true},
}

// Supports reports whether the protocol has a feature, by name or by its version numbers.
func (p Protocol) Supports(feature string) bool {
	if p.MinWriterVersion >= listingWriter {
		return slices.Contains(p.WriterFeatures, feature) || slices.Contains(p.ReaderFeatures, feature)
	}
	since := features[feature].since
	return since > 0 && p.MinWriterVersion >= since && (feature != columnMapping || p.MinReaderVersion >= 2)
}

func (p Protocol) checkRead() error {
	if p.MinReaderVersion < 1 || p.MinReaderVersion > listingReader {
		return fault.Unsupportedf("it needs reader version %d, and silt supports 1 to %d", p.MinReaderVersion, listingReader)
	}
	return checkFeatures(p.ReaderFeatures)
}

func (p Protocol) checkWrite() error {
	if p.MinWriterVersion < 1 || p.MinWriterVersion > listingWriter {
		return fault.Unsupportedf("it needs writer version %d, and silt supports 1 to %d", p.MinWriterVersion, listingWriter)
	}
	return checkFeatures(p.WriterFeatures)
}

func checkFeatures(names []string) error {
	unknown := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, known := features[name]
		return known
	})
	if len(unknown) > 0 {
		return fault.Unsupportedf("silt does not support the table feature %s", strings.Join(unknown, ", "))
	}
	return nil
}

var switches = map[string]string{
	property.AppendOnly: appendOnly, property.ChangeDataFeed: "changeDataFeed",
	property.DeletionVectors: deletionVectors, property.RowTracking: rowTracking,
	property.InCommitTimestamps: inCommitTimestamp, property.TypeWidening: typeWidening,
	property.IcebergCompatV1: "icebergCompatV1", property.IcebergCompatV2: "icebergCompatV2",
	property.IcebergCompatV3: "icebergCompatV3", property.VariantShredding: "variantShredding",
}

var fieldFeatures = map[string]string{
	deltaschema.Invariants: "invariants", deltaschema.Generation: "generatedColumns",
	deltaschema.Identity: "identityColumns", deltaschema.Default: "allowColumnDefaults",
	deltaschema.TypeChanges: typeWidening,
}

// neededFeatures lists what a table's properties and schema call for.
func neededFeatures(m Metadata) []string {
	needed := map[string]bool{}
	for name := range m.Configuration {
		if feature, ok := switches[name]; ok && property.Bool(m.Configuration, name) {
			needed[feature] = true
		} else if feature, ok := strings.CutPrefix(name, property.FeaturePrefix); ok {
			needed[spellFeature(feature)] = true
		} else if strings.HasPrefix(name, property.ConstraintPrefix) {
			needed["checkConstraints"] = true
		}
	}
	if property.Mapping(m.Configuration) != "" {
		needed[columnMapping] = true
	}
	if strings.EqualFold(m.Configuration[property.CheckpointPolicy], "v2") {
		needed[v2Checkpoint] = true
	}
	for _, f := range deltaschema.Walk(m.Schema) {
		if t, ok := f.Type.(*arrow.TimestampType); ok && t.TimeZone == "" {
			needed["timestampNtz"] = true
		}
		if deltaschema.IsVariant(f.Type) {
			needed["variantType"] = true
		}
		for _, key := range f.Metadata.Keys() {
			if feature, ok := fieldFeatures[key]; ok {
				needed[feature] = true
			}
		}
	}
	if needed[rowTracking] || needed[clustering] {
		needed[domainMetadata] = true
	}
	if needed["variantShredding"] {
		needed["variantType"] = true
	}
	return slices.Sorted(maps.Keys(needed))
}

func spellFeature(name string) string {
	for known := range features {
		if strings.EqualFold(name, known) {
			return known
		}
	}
	return name
}

// upgrade returns the lowest protocol at or above p that has the features, and the versions that config asks for.
func (p Protocol) upgrade(needed []string, config map[string]string) Protocol {
	needed = slices.DeleteFunc(slices.Clone(needed), func(name string) bool {
		return p.Supports(name) || p.Supports(name+"-preview")
	})
	next := Protocol{
		MinReaderVersion: max(p.MinReaderVersion, int32(property.Int(config, property.MinReaderVersion, 0))),
		MinWriterVersion: max(p.MinWriterVersion, int32(property.Int(config, property.MinWriterVersion, 0))),
	}
	if len(needed) == 0 && next.MinReaderVersion == p.MinReaderVersion && next.MinWriterVersion == p.MinWriterVersion {
		return p
	}
	for _, name := range needed {
		f, reader, writer := features[name], int32(1), int32(listingWriter)
		if f.since > 0 {
			writer = f.since
		}
		if name == columnMapping {
			reader = 2
		} else if f.reader {
			reader = listingReader
		}
		next.MinReaderVersion, next.MinWriterVersion = max(next.MinReaderVersion, reader), max(next.MinWriterVersion, writer)
	}
	if next.MinReaderVersion == 2 {
		next.MinWriterVersion, needed = max(next.MinWriterVersion, 5), append(needed, columnMapping)
	}
	if next.MinReaderVersion < listingReader && next.MinWriterVersion < listingWriter {
		return next
	}
	// Whatever the old numbers implied may have been used, so all of it is listed.
	for name := range features {
		if p.Supports(name) {
			needed = append(needed, name)
		}
	}
	slices.Sort(needed)
	next.MinWriterVersion, next.WriterFeatures = listingWriter, append([]string{}, slices.Compact(needed)...)
	if next.MinReaderVersion == listingReader {
		next.ReaderFeatures = slices.DeleteFunc(slices.Clone(next.WriterFeatures), func(name string) bool { return !features[name].reader })
	}
	return next
}

func (p Protocol) equal(q Protocol) bool {
	return p.MinReaderVersion == q.MinReaderVersion && p.MinWriterVersion == q.MinWriterVersion &&
		slices.Equal(p.ReaderFeatures, q.ReaderFeatures) && slices.Equal(p.WriterFeatures, q.WriterFeatures)
}
