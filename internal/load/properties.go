package load

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/delta/property"
)

// unsetProperties tells of the wanted properties that the root table lacks, since only a new table gets them.
func (l *Load) unsetProperties() (warnings []string) {
	snap := l.Root.Snap
	wanted, err := property.Normalize(l.opts.Properties)
	if err != nil {
		return []string{"deltalake_configuration: " + err.Error()}
	}
	if snap == nil || len(wanted) == 0 {
		return nil
	}
	protocol, config := snap.Protocol(), snap.Metadata().Configuration
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		have, set := config[name]
		same := have == wanted[name] || strings.HasPrefix(name, "delta.") && strings.EqualFold(have, wanted[name])
		switch feature, isFeature := strings.CutPrefix(name, property.FeaturePrefix); {
		case isFeature:
			same = protocol.Supports(feature) || slices.ContainsFunc(protocol.WriterFeatures, func(f string) bool { return strings.EqualFold(f, feature) })
		case name == property.MinReaderVersion:
			same = int64(protocol.MinReaderVersion) >= property.Int(wanted, name, 0)
		case name == property.MinWriterVersion:
			same = int64(protocol.MinWriterVersion) >= property.Int(wanted, name, 0)
		case !set:
			// These are off unless they are set.
			off := name == property.AppendOnly || strings.HasPrefix(name, "delta.enable") && name != property.LogCleanup
			same = off && wanted[name] == "false" || name == property.ColumnMapping && wanted[name] == "none"
		}
		if _, own := l.opts.SetProperties[name]; same || own {
			continue
		}
		state := "lacks it"
		if set {
			state = "has " + strconv.Quote(have)
		}
		warnings = append(warnings, fmt.Sprintf("deltalake_configuration: %s = %q was not applied, since only a new table takes it; the table %s %s; to apply it, run %s",
			name, wanted[name], l.Table, state, fault.Command("alter", l.Table, "--set-property", name+"="+wanted[name])))
	}
	return warnings
}
