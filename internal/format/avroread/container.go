package avroread

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
)

// Magic starts a container file.
const Magic = "Obj\x01"

const (
	maxHeader = 16 << 20
	syncBytes = 16
)

// Limits are sizes in bytes, after decompression.
type Limits struct {
	// Batch is the size at which a batch ends. A Row or a Block that is larger than its limit is an error.
	Batch, Row, Block int64
}

// ReadContainer hands the rows of a container file to emit. A file without rows gives one empty batch.
// An error of r or of emit is returned as it is, and any other starts with name.
func ReadContainer(name string, r io.Reader, limits Limits, emit func(arrow.RecordBatch) error) error {
	c := &container{r: bufio.NewReaderSize(r, 64<<10), limits: limits}
	if err := c.readHeader(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	var row int64
	for {
		count, data, err := c.nextBlock()
		if err == io.EOF {
			break
		} else if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		for range count {
			row++
			if data, err = c.rows.Append(data); err != nil {
				return fmt.Errorf("%s: row %d: %w", name, row, err)
			}
			if c.rows.Bytes() >= limits.Batch {
				batch := c.rows.Batch()
				if err := emit(batch); err != nil {
					return err
				}
				c.rows.expect(batch)
			}
		}
		if len(data) > 0 {
			return fmt.Errorf("%s: after row %d: %w", name, row, errDamaged)
		}
	}
	if c.rows.rows == 0 && row > 0 {
		return nil
	}
	return emit(c.rows.Batch())
}

type container struct {
	r      *bufio.Reader
	limits Limits
	rows   *Decoder
	codec  codec
	sync   []byte
	// stored and plain are the last block.
	stored, plain bytes.Buffer
	// err is the first error. After it, reads give nothing.
	err error
}

var errCutShort = fault.Dataf("the Avro data ends early; the file has been cut short")

func (c *container) fail(err error) {
	if c.err == nil && err == io.EOF {
		c.err = errCutShort
	} else if c.err == nil {
		c.err = err
	}
}

func (c *container) long() int64 {
	if c.err != nil {
		return 0
	}
	head, err := c.r.Peek(binary.MaxVarintLen64)
	v, size := binary.Varint(head)
	if size <= 0 {
		if err == nil {
			err = errDamaged
		}
		c.fail(err)
		return 0
	}
	if _, _ = c.r.Discard(size); err != nil && err != io.EOF {
		c.fail(err)
	}
	return v
}

// read grows its buffer as the bytes come, so a false size costs nothing. The result holds until the next call.
func (c *container) read(size int64) []byte {
	if c.stored.Reset(); size < 0 {
		c.fail(errDamaged)
	}
	if c.err == nil {
		_, err := io.CopyN(&c.stored, c.r, size)
		c.fail(err)
	}
	return c.stored.Bytes()
}

func (c *container) readHeader() error {
	if string(c.read(int64(len(Magic)))) != Magic {
		c.fail(fault.Dataf("this is not an Avro container file"))
	}
	room := int64(maxHeader)
	sized := func() string {
		size := c.long()
		if room -= min(max(size, 1), maxHeader+1); room < 0 {
			c.fail(fault.Dataf("the Avro header is longer than the limit of %d MiB", maxHeader>>20))
		}
		return string(c.read(size))
	}
	var schema, codec string
	for count := c.long(); count != 0; count = c.long() {
		if count < 0 {
			count = -count
			c.long()
		}
		for ; count > 0 && c.err == nil; count-- {
			switch key, value := sized(), sized(); key {
			case "avro.schema":
				schema = value
			case "avro.codec":
				codec = value
			}
		}
	}
	if c.sync = bytes.Clone(c.read(syncBytes)); c.err != nil {
		return c.err
	}
	var err error
	if c.codec, err = newCodec(codec); err == nil {
		c.rows, err = NewDecoder([]byte(schema), c.limits.Row)
	}
	return err
}

// nextBlock returns io.EOF where the file ends between blocks.
func (c *container) nextBlock() (count int64, data []byte, err error) {
	if _, err := c.r.Peek(1); err != nil {
		return 0, nil, err
	}
	count, size := c.long(), c.long()
	if size < 0 {
		c.fail(errDamaged)
	} else if size > c.limits.Block {
		c.fail(c.blockTooLarge())
	}
	if data = c.read(size + syncBytes); c.err != nil {
		return 0, nil, c.err
	}
	if !bytes.Equal(data[size:], c.sync) {
		return 0, nil, fault.Dataf("an Avro block does not end with the file's marker; the file is damaged")
	}
	if data = data[:size]; c.codec != nil {
		c.plain.Reset()
		if err := c.codec(&c.plain, data, c.limits.Block); errors.Is(err, errTooLarge) {
			return 0, nil, c.blockTooLarge()
		} else if err != nil {
			return 0, nil, fault.Dataf("an Avro block is corrupt: %v", err)
		}
		data = c.plain.Bytes()
	}
	if count < 0 || count > int64(len(data)+weightless) {
		return 0, nil, errDamaged
	}
	return count, data, nil
}

func (c *container) blockTooLarge() error {
	return fault.Dataf("an Avro block is larger than the limit of %d MiB; raise memory_limit, or write smaller blocks", c.limits.Block>>20)
}
