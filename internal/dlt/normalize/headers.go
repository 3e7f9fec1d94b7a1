package normalize

import (
	"slices"
	"strconv"
	"strings"

	"github.com/silt/silt/internal/dlt/naming"
)

// distinctNames names blank headers by their position, and numbers repeated ones.
func (n *Normalizer) distinctNames(file string, headers []string) []string {
	normal, taken := make([]string, len(headers)), map[string]bool{}
	for i, h := range headers {
		if h != "" {
			normal[i] = strings.ToLower(h)
			if !n.opts.Direct {
				normal[i] = naming.Normalize(h)
			}
			taken[normal[i]] = true
		}
	}
	names, times := slices.Clone(headers), map[string]int{}
	for i, base := range normal {
		times[base]++
		if base != "" && times[base] == 1 {
			continue
		}
		if base == "" {
			base = "column_" + strconv.Itoa(i+1)
		}
		for names[i] = base; taken[names[i]]; {
			if names[i] = base + "_" + strconv.Itoa(times[base]); taken[names[i]] {
				times[base]++
			}
		}
		taken[names[i]] = true
		if headers[i] != "" {
			n.warn("%s: the header %q repeats an earlier one, so its column is %s", file, headers[i], names[i])
		}
	}
	return names
}
