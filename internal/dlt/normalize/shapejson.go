package normalize

import (
	"bytes"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/dlt/naming"
)

// JSONText is a key of field metadata in typed input. It marks text that its source declares as JSON.
const JSONText = "silt.json"

// nestedJSON returns the object or list that a value holds, as such or as text, or nil.
func nestedJSON(v cast.Value) []byte {
	if v.Kind != cast.JSON && v.Kind != cast.Text {
		return nil
	}
	raw := bytes.TrimSpace(v.Bytes)
	if first := jsonscan.At(raw, 0); first != '{' && first != '[' || v.Kind == cast.Text && !jsonscan.Valid(raw) {
		return nil
	}
	return raw
}

// textWithoutKey is withoutKey for each value of an array of text.
func textWithoutKey(a arrow.Array, path string) (_ arrow.Array, found bool) {
	out := cast.NewBuilder(textType, a.Len(), 0)
	var left []byte
	for row := range a.Len() {
		v, cut := cast.ValueAt(a, row), false
		if raw := nestedJSON(v); raw != nil {
			left, cut = withoutKey(left[:0], raw, path)
		}
		if found = found || cut; cut {
			out.AppendBytes(left)
		} else if v.Kind != cast.Null {
			out.AppendBytes(v.Bytes)
		}
		out.PadTo(row + 1)
	}
	return out.Array(), found
}

// textAtKey is valueAtKey for each value of an array of text. Its results are text, as they were written.
func textAtKey(a arrow.Array, path string) (_ arrow.Array, found bool) {
	out := cast.NewBuilder(textType, a.Len(), 0)
	for row := range a.Len() {
		if raw := nestedJSON(cast.ValueAt(a, row)); raw != nil {
			v, has := valueAtKey(raw, path)
			if found = found || has; v.Kind != cast.Null {
				out.AppendBytes(v.AppendText(nil))
			}
		}
		out.PadTo(row + 1)
	}
	return out.Array(), found
}

func holdsText(t arrow.DataType) bool {
	return t.ID() == arrow.STRING || t.ID() == arrow.LARGE_STRING || t.ID() == arrow.STRING_VIEW
}

// withoutKey appends JSON less the key at a normalised path, which may lead through lists.
func withoutKey(dst, raw []byte, path string) (_ []byte, found bool) {
	if raw[0] != '{' && raw[0] != '[' {
		return append(dst, raw...), false
	}
	dst = append(dst, raw[0])
	for key, value := range jsonscan.Members(raw) {
		rest, inside := path, true
		if raw[0] == '{' {
			name := naming.Normalize(string(key))
			if name == path {
				found = true
				continue
			}
			rest, inside = strings.CutPrefix(path, name+naming.Separator)
			dst = append(jsonscan.Quote(dst, key), ':')
		}
		below := false
		if inside {
			dst, below = withoutKey(dst, value, rest)
		} else {
			dst = append(dst, value...)
		}
		dst, found = append(dst, ','), found || below
	}
	return append(bytes.TrimSuffix(dst, []byte{','}), raw[len(raw)-1]), found
}

// valueAtKey looks a normalised path up in a JSON object.
func valueAtKey(raw []byte, path string) (v cast.Value, found bool) {
	if raw[0] != '{' {
		return v, false
	}
	for key, value := range jsonscan.Members(raw) {
		name := naming.Normalize(string(key))
		if name == path {
			v, found = cast.FromJSON(value), true
		} else if rest, inside := strings.CutPrefix(path, name+naming.Separator); inside && !found {
			v, found = valueAtKey(value, rest)
		}
	}
	return v, found
}
