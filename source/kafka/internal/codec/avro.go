package codec

import (
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/format/avroread"
)

// Avro is a writer's schema.
type Avro struct {
	*avroread.Decoder
	// Texts has the schemas that it refers to, and then itself.
	Texts [][]byte
}

func newAvro(text string, references []reference, rowLimit int64) (*Avro, error) {
	var texts [][]byte
	for _, r := range references {
		texts = append(texts, []byte(r.text))
	}
	decoder, err := avroread.NewDecoder([]byte(text), rowLimit, texts...)
	return &Avro{decoder, append(texts, []byte(text))}, err
}

func whole(rest []byte, err error) error {
	if err == nil && len(rest) > 0 {
		return fault.Dataf("%d bytes are left after the Avro value, so it does not match its schema", len(rest))
	}
	return err
}

// Append is a Layout's.
func (a *Avro) Append(value []byte) error {
	err := whole(a.Decoder.Append(value))
	if err != nil {
		a.Reset()
	}
	return err
}

// JSON spells one value, with its logical types as a column would show them.
func (a *Avro) JSON(value []byte) ([]byte, error) {
	text, rest, err := a.Decoder.JSON(make([]byte, 0, 4*len(value)), value)
	return text, whole(rest, err)
}
