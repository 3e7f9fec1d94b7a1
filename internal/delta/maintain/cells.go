package maintain

import (
	"context"
	"encoding/binary"
	"io"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/sorter"
	"github.com/silt/silt/internal/format/parquetwrite"
)

// cells divides a z-order curve by the first bits of its keys. The rows that share any number of first bits
// fill a box, so a file that ends where they do has tight bounds. One that runs on spans two boxes and the space between.
type cells struct {
	shift int
	// ends has the rows of each cell while they are counted, and then the rows up to its end.
	ends []int64
}

// newCells makes enough of them for about that many files, even if the columns are alike and leave most cells empty.
func newCells(files int64) *cells {
	depth := min(2*bits.Len64(uint64(files))+6, 16)
	return &cells{16 - depth, make([]int64, 1<<depth)}
}

// counting returns a key that counts each row that it sees.
func (c *cells) counting(key sorter.Key) sorter.Key {
	return func(b arrow.RecordBatch) func([]byte, int) []byte {
		appendKey := key(b)
		return func(dst []byte, row int) []byte {
			out := appendKey(dst, row)
			c.ends[binary.BigEndian.Uint16(out[len(dst):])>>c.shift]++
			return out
		}
	}
}

func (c *cells) endCounting() {
	for i := 1; i < len(c.ends); i++ {
		c.ends[i] += c.ends[i-1]
	}
}

// cut returns the row before which a file ends: the edge of the largest box that leaves it near the size of perFile rows.
func (c *cells) cut(from, perFile int64) int64 {
	total, least, most := c.ends[len(c.ends)-1], perFile*3/10+1, perFile+perFile/4+1
	if total-from <= most {
		return total
	}
	last := min(from+most, total-least)
	end, coarsest := min(from+perFile, last), -1
	first, _ := slices.BinarySearch(c.ends, from+least)
	for i := first; c.ends[i] <= last; i++ {
		if level := bits.TrailingZeros(uint(i + 1)); level > coarsest {
			end, coarsest = c.ends[i], level
		}
	}
	return end
}

// cutter writes rows that come along the curve, and ends each file at the edge of a box.
type cutter struct {
	cells *cells
	out   *output
	// perFile is the number of rows that make the target size, or 0 before the first are seen.
	target, perFile int64
	// The open file has the rows from start, and will have those before end.
	start, next, end int64
}

func (c *cutter) write(ctx context.Context, b arrow.RecordBatch) error {
	if c.perFile == 0 {
		// The inputs' size says little, since they may be mostly footers, or have another codec.
		size, err := encodedSize(ctx, b)
		if err != nil {
			return err
		}
		c.learn(b.NumRows(), size)
	}
	for from := int64(0); from < b.NumRows(); {
		if c.next == c.end {
			c.start, c.end = c.next, c.cells.cut(c.next, c.perFile)
		}
		rows := min(b.NumRows()-from, c.end-c.next)
		if err := c.out.write(ctx, b.NewSlice(from, from+rows)); err != nil {
			return err
		}
		if from, c.next = from+rows, c.next+rows; c.next == c.end {
			size, err := c.out.close()
			if err != nil {
				return err
			}
			c.learn(c.end-c.start, size)
		}
	}
	return nil
}

func (c *cutter) learn(rows, size int64) {
	c.perFile = int64(min(max(float64(c.target)*float64(rows)/float64(size), 1), 1<<60))
}

func encodedSize(ctx context.Context, b arrow.RecordBatch) (int64, error) {
	var usual parquetwrite.Codec
	group, err := parquetwrite.Encode(ctx, b.Schema(), []arrow.RecordBatch{b}, usual)
	if err != nil {
		return 0, err
	}
	file := parquetwrite.NewFile(io.Discard)
	err = file.Append(group)
	return file.Size(), err
}
