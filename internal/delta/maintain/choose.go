package maintain

import (
	"fmt"
	"maps"
	"slices"

	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/txlog"
)

// The tags of a clustered file. A cube is the files that were sorted together.
const (
	layoutTag = "SILT_LAYOUT"
	cubeTag   = "SILT_CUBE"
)

const (
	// tierWidth is the number of files of like size that are packed together unasked.
	tierWidth = 10
	// settledCube is the size, in files of the target size, at which a cube is no longer sorted with new rows.
	settledCube = 64
)

// policy chooses the files to rewrite. A rewrite leaves at most one small file,
// so nothing that it writes is chosen again until more is added.
type policy struct {
	clustering
	target int64
	// tiered packs only files of like size, and full sorts whole partitions.
	tiered, full bool
}

// layout tells files that were sorted as p would sort them.
func (p policy) layout() string { return fmt.Sprintf("%d %s", p.target, jsonList(p.names())) }

func (p policy) interleaves() bool { return len(p.paths) > 1 }

// fileLimit is the size at which a file is closed. Along a curve, that is a guard against a cut that comes too late.
func (p policy) fileLimit() int64 {
	if p.interleaves() {
		return p.target + min(p.target/3, 1<<40)
	}
	return p.target
}

func (p policy) small(f txlog.File) bool { return f.Size < p.target-p.target/4 && !p.wellCut(f) }

// wellCut reports a sorted file that is not worth the loss of its bounds to pack.
func (p policy) wellCut(f txlog.File) bool { return f.Tags[layoutTag] != "" && f.Size >= p.target/4 }

func hasVector(f txlog.File) bool { return f.DeletionVector != nil }

// considers is the part of the choice that needs only the one file.
func (p policy) considers(f txlog.File) bool {
	switch {
	case !p.full && f.ClusteringProvider != "" && f.ClusteringProvider != liquid:
		return false // The protocol leaves these to the implementation that clustered them.
	case p.tiered:
		return f.Size < p.target/2 && !p.wellCut(f)
	}
	return len(p.paths) > 0 || p.small(f) || hasVector(f)
}

// choose returns the groups of one partition's files that are each rewritten together.
func (p policy) choose(files []txlog.File) [][]txlog.File {
	switch {
	case p.tiered:
		return fullTiers(files)
	case len(p.paths) > 0:
		files = p.unsorted(files)
	case !slices.ContainsFunc(files, hasVector) && tally(files).Bytes/p.target+1 >= int64(len(files)):
		files = nil // They would make as many again.
	}
	if len(files) == 0 {
		return nil
	}
	return [][]txlog.File{files}
}

func (p policy) unsorted(files []txlog.File) []txlog.File {
	layout := p.layout()
	cubeOf := func(f txlog.File) string {
		if f.Tags[layoutTag] != layout || hasVector(f) {
			return ""
		}
		return f.Tags[cubeTag]
	}
	cubes := map[string]int64{}
	for _, f := range files {
		cubes[cubeOf(f)] += f.Size
	}
	maps.DeleteFunc(cubes, func(cube string, size int64) bool { return !p.full && cube != "" && size/p.target >= settledCube })
	if _, loose := cubes[""]; !loose && len(cubes) <= 1 {
		return nil
	}
	return slices.DeleteFunc(files, func(f txlog.File) bool {
		_, open := cubes[cubeOf(f)]
		return !open
	})
}

// fullTiers groups files by the order of magnitude of their rows. Packing a full tier lifts its rows to
// a higher one, so a row is rewritten a logarithmic number of times. Bytes would not do: a tiny file is mostly footer.
func fullTiers(files []txlog.File) (groups [][]txlog.File) {
	tiers := map[int][]txlog.File{}
	for _, f := range files {
		size, counted := scan.Rows(f)
		if !counted {
			size = f.Size
		}
		tier := 0
		for ; size >= tierWidth; size /= tierWidth {
			tier++
		}
		tiers[tier] = append(tiers[tier], f)
	}
	for _, tier := range slices.Sorted(maps.Keys(tiers)) {
		if len(tiers[tier]) >= tierWidth {
			groups = append(groups, tiers[tier])
		}
	}
	return groups
}
