package restapi

import (
	"cmp"
	"context"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/dlt/normalize"
)

var timePattern = regexp.MustCompile(`^\d{4}-\d\d-\d\d([T ])\d\d:\d\d(:\d\d)?(\.\d+)?(Z|[+-]\d\d(?::?\d\d)?)?$`)

// parseTime also returns the layout that spells a time in the same way.
func parseTime(text string) (t time.Time, layout string, ok bool) {
	m := timePattern.FindStringSubmatch(text)
	if m == nil {
		return t, "", false
	}
	layout = time.DateOnly + m[1] + "15:04" + ":05"[:len(m[2])]
	if m[3] != "" {
		layout += "." + strings.Repeat("0", len(m[3])-1)
	}
	layout += map[int]string{1: "Z07:00", 3: "-07", 5: "-0700", 6: "-07:00"}[len(m[4])]
	t, err := time.Parse(layout, text)
	return t, layout, err == nil
}

func isNumber(text string) bool {
	end, _ := jsonscan.Number([]byte(text), 0)
	return end > 0 && end == len(text)
}

// compare orders two cursor values as numbers or times if both are such, and otherwise as text.
func compare(a, b value) int {
	x, y := textOf(a), textOf(b)
	if isNumber(x) && isNumber(y) {
		if len(x) == len(y) && !strings.ContainsAny(x+y, "-.eE") {
			return cmp.Compare(x, y)
		}
		m, _, errM := big.ParseFloat(x, 10, 128, big.ToZero)
		n, _, errN := big.ParseFloat(y, 10, 128, big.ToZero)
		if errM == nil && errN == nil {
			return m.Cmp(n)
		}
	}
	if len(x) == len(y) && strings.HasSuffix(x, "Z") && strings.HasSuffix(y, "Z") {
		return cmp.Compare(x, y)
	}
	if s, _, ok := parseTime(x); ok {
		if t, _, ok := parseTime(y); ok {
			return s.Compare(t)
		}
	}
	return cmp.Compare(x, y)
}

func typeOf(v value) arrow.DataType {
	text := textOf(v)
	if _, err := strconv.ParseInt(text, 10, 64); err == nil && isNumber(text) {
		return arrow.PrimitiveTypes.Int64
	} else if isNumber(text) {
		return arrow.PrimitiveTypes.Float64
	} else if _, _, ok := parseTime(text); ok {
		return cast.TimestampType
	}
	return arrow.BinaryTypes.String
}

// spell writes a cursor's text as the API does, of which like is a sample. A time that loses digits becomes earlier.
func spell(text string, like value) value {
	sample, layout, likeTime := parseTime(textOf(like))
	if t, _, ok := parseTime(text); ok && likeTime {
		return quote(t.In(sample.Location()).Format(layout))
	}
	if isNumber(text) && !isText(like) {
		return value(text)
	}
	return quote(text)
}

// successor returns the least value above one, which turns an end that is included into one that is not.
func successor(v value) string {
	text := textOf(v)
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && n < math.MaxInt64 {
		return strconv.FormatInt(n+1, 10)
	} else if x, err := strconv.ParseFloat(text, 64); err == nil {
		return strconv.FormatFloat(math.Nextafter(x, math.Inf(1)), 'g', -1, 64)
	} else if t, _, ok := parseTime(text); ok {
		return t.Add(time.Microsecond).Format(time.RFC3339Nano)
	} else if day, err := time.Parse(time.DateOnly, text); err == nil {
		return day.AddDate(0, 0, 1).Format(time.DateOnly)
	}
	return text + "\x01"
}

// evaluate shapes rows that go to no table.
func evaluate(ctx context.Context, o normalize.Options, name string, rows []byte, each func(arrow.RecordBatch) error) error {
	o.Memory = budget.Fixed(max(16<<20, 8*int64(len(rows))))
	o.Existing = func(_, _ string) (*arrow.Schema, error) { return nil, nil }
	n := normalize.New(ctx, o, func(chunk normalize.Chunk) error {
		if chunk.Root == nil || chunk.Root.NumRows() == 0 {
			return nil
		}
		return each(chunk.Root)
	})
	defer n.Abort()
	if err := n.ReadJSON(ctx, name, strings.NewReader(string(rows))); err != nil {
		return err
	}
	_, err := n.Close()
	return err
}
