package txlog

import (
	"encoding/json"
	"math"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/delta/logvalue"
)

// surveyMore checks MoreAdds, and notes what the rest of the commit needs to know of them.
func (d *draft) surveyMore() error {
	if d.oldestMore = math.MaxInt64; d.MoreAdds == nil {
		return nil
	}
	for f, err := range d.MoreAdds {
		if err != nil {
			return err
		}
		if f.Path == "" || f.DeletionVector != nil || f.BaseRowID != nil || d.touched[f.Name()] || d.lacksCount(f) {
			return fault.Configf("the file %q is among MoreAdds, which must be new, and count their rows if the table tracks those", f.Path)
		}
		if d.oldestMore = min(d.oldestMore, f.ModificationTime); d.tracksRows() {
			rows, _ := logvalue.Rows(f.Stats)
			d.moreRows += rows
		}
	}
	return nil
}

// encodeMore writes the actions of MoreAdds. Their row ids start at next.
func (d *draft) encodeMore(encoder *json.Encoder, version, next int64) error {
	if d.MoreAdds == nil {
		return nil
	}
	for f, err := range d.MoreAdds {
		if err != nil {
			return err
		}
		if d.tracksRows() {
			rows, _ := logvalue.Rows(f.Stats)
			f.BaseRowID, f.DefaultRowCommitVersion, next = new(next), &version, next+rows
		}
		if err := encoder.Encode(row{Add: addOf(f, d.changesData(f))}); err != nil {
			return err
		}
	}
	return nil
}
