package property

import (
	"maps"
	"slices"
	"strings"
)

// others are the properties of Delta and its engines whose values silt does not check.
var others = []string{
	Codec, StatsColumns, "delta.targetFileSize", "delta.autoOptimize", "delta.autoOptimize.autoCompact", "delta.autoOptimize.optimizeWrite",
	"delta.checkpointRetentionDuration", "delta.compatibility.symlinkFormatManifest.enabled", "delta.isolationLevel",
	"delta.randomizeFilePrefixes", "delta.randomPrefixLength", "delta.tuneFileSizesForRewrites", "delta.dataSkippingStringPrefixLength",
	"delta.sampleRetentionDuration", "delta.enableFullRetentionRollback", "delta.dropFeatureTruncateHistory.retentionDuration",
}

// Spell returns a name in the case that the protocol gives it, and whether it is one of Delta's.
func Spell(name string) (string, bool) {
	for _, known := range slices.Concat(slices.Collect(maps.Keys(rules)), others) {
		if strings.EqualFold(name, known) {
			return known, true
		}
	}
	return name, strings.HasPrefix(name, ConstraintPrefix) || strings.HasPrefix(name, FeaturePrefix)
}

// AsksProtocol reports a name that asks for a protocol, and is not stored as a property.
func AsksProtocol(name string) bool {
	return name == MinReaderVersion || name == MinWriterVersion || strings.HasPrefix(name, FeaturePrefix)
}
