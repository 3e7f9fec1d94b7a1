package replica

import (
	"encoding/binary"
	"errors"
)

// pglogrepl decodes the rare messages. Its rows cost an allocation for each value, so those are split here.

// tuple is the values of a row as the server prints them, with nil for a null. They point into their message.
type tuple struct {
	values [][]byte
	// unchanged lists the values that were not sent, since they are large and an update has left them alone.
	unchanged []int
}

// change is an insert, an update or a delete.
type change struct {
	relation uint32
	// oldKind is 'K' if old has the row's key, 'O' if it has all values, and 0 if it was not sent.
	oldKind  byte
	old, new tuple
}

var errMessage = errors.New("the server has sent a change that cannot be read")

// parse reads a message of one of the kinds I, U and D.
func (c *change) parse(message []byte) (err error) {
	if len(message) < 6 {
		return errMessage
	}
	kind, rest := message[0], message[5:]
	c.relation, c.oldKind = binary.BigEndian.Uint32(message[1:]), 0
	if kind != 'I' && (rest[0] == 'K' || rest[0] == 'O') {
		c.oldKind = rest[0]
		if rest, err = c.old.parse(rest[1:]); err != nil || kind == 'D' {
			return err
		}
	}
	if kind == 'D' || len(rest) == 0 || rest[0] != 'N' {
		return errMessage
	}
	_, err = c.new.parse(rest[1:])
	return err
}

func (t *tuple) parse(b []byte) (rest []byte, err error) {
	if len(b) < 2 {
		return nil, errMessage
	}
	count := int(binary.BigEndian.Uint16(b))
	t.values, t.unchanged, b = t.values[:0], t.unchanged[:0], b[2:]
	for i := range count {
		var value []byte
		switch {
		case len(b) >= 5 && b[0] == 't' && uint64(binary.BigEndian.Uint32(b[1:])) <= uint64(len(b)-5):
			end := 5 + int(binary.BigEndian.Uint32(b[1:]))
			value, b = b[5:end], b[end:]
		case len(b) > 0 && b[0] == 'u':
			t.unchanged, b = append(t.unchanged, i), b[1:]
		case len(b) > 0 && b[0] == 'n':
			b = b[1:]
		default:
			return nil, errMessage
		}
		t.values = append(t.values, value)
	}
	return b, nil
}
