package xlsxread

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/spill"
)

// appendRichText joins the runs of the present element, and leaves out their phonetic guides.
func (p *part) appendRichText(dst []byte) []byte {
	for depth := p.depth; p.child(depth); {
		switch string(p.element) {
		case "t":
			dst = p.appendContent(dst)
		case "r":
			for p.child(depth + 1) {
				if string(p.element) == "t" {
					dst = p.appendContent(dst)
				}
			}
		}
	}
	return dst
}

// decodeText undoes, in place, escapes such as _x000D_, which stand for what XML cannot hold.
func decodeText(text []byte) []byte {
	const width = len("_x000D_")
	unit := func(b []byte) (rune, bool) {
		if len(b) < width || b[0] != '_' || b[1] != 'x' || b[width-1] != '_' {
			return 0, false
		}
		code, err := strconv.ParseUint(string(b[2:width-1]), 16, 16)
		return rune(code), err == nil
	}
	first := bytes.Index(text, []byte("_x"))
	if first < 0 {
		return text
	}
	out := text[:first]
	for rest := text[first:]; len(rest) > 0; {
		r, ok := unit(rest)
		size := width
		if ok && utf16.IsSurrogate(r) {
			low, _ := unit(rest[width:])
			r, size = utf16.DecodeRune(r, low), 2*width
			ok = r != utf8.RuneError
		}
		if ok {
			out, rest = utf8.AppendRune(out, r), rest[size:]
		} else {
			out, rest = append(out, rest[0]), rest[1:]
		}
	}
	return out
}

const maxSharedStrings = 2 << 30

// sharedStrings is the text that cells name by its number.
type sharedStrings struct {
	count int64
	// ends has four bytes for each string: where it ends in text.
	text, ends pages
}

func newSharedStrings(memory int64) sharedStrings {
	return sharedStrings{text: pages{room: memory * 3 / 4}, ends: pages{room: memory / 4}}
}

func (s *sharedStrings) close() {
	s.text.close()
	s.ends.close()
}

func (s *sharedStrings) read(p *part) {
	var text []byte
	var end [4]byte
	for name := range p.children {
		if string(name) != "si" {
			continue
		}
		text = decodeText(p.appendRichText(text[:0]))
		p.fail(s.text.write(text))
		binary.LittleEndian.PutUint32(end[:], uint32(s.text.size))
		p.fail(s.ends.write(end[:]))
		if s.count++; s.text.size+s.ends.size > maxSharedStrings {
			p.fail(fault.Dataf("the workbook's text is larger than the limit of %d GiB; save it as CSV", maxSharedStrings>>30))
		}
	}
}

func (s *sharedStrings) appendString(dst []byte, i int64) ([]byte, error) {
	var space [8]byte
	// The first string starts at zero.
	bounds := space[:0]
	if i == 0 {
		bounds = space[:4]
	}
	bounds, err := s.ends.appendRange(bounds, 4*max(i-1, 0), 4*(i+1))
	if err != nil {
		return dst, err
	}
	return s.text.appendRange(dst, int64(binary.LittleEndian.Uint32(bounds)), int64(binary.LittleEndian.Uint32(bounds[4:])))
}

const pageBytes = 4 << 10

// pages is a run of bytes whose start is in memory, and whose rest is on disk. Writers number their strings
// as they meet them, so the common ones come first, and the others are asked for in order.
type pages struct {
	size, room int64
	held       [][]byte
	spilled    []spill.Extent
	file       spill.File
	// filling is the last page. cached is the spilled one that was read last, and cachedAt its index.
	filling, cached []byte
	cachedAt        int
}

func (p *pages) close() { p.file.Close() }

func (p *pages) write(b []byte) error {
	for p.size += int64(len(b)); len(p.filling)+len(b) >= pageBytes; {
		fits := pageBytes - len(p.filling)
		page := append(p.filling, b[:fits]...)
		if p.filling, b = page[:0], b[fits:]; int64(len(p.held))*pageBytes < p.room {
			p.held = append(p.held, bytes.Clone(page))
		} else if extent, err := p.file.Append(page); err != nil {
			return err
		} else {
			p.spilled = append(p.spilled, extent)
		}
	}
	p.filling = append(p.filling, b...)
	return nil
}

func (p *pages) appendRange(dst []byte, from, to int64) (_ []byte, err error) {
	for from < to {
		page := p.filling
		if i := int(from / pageBytes); i < len(p.held) {
			page = p.held[i]
		} else if i < len(p.held)+len(p.spilled) {
			if p.cached == nil || p.cachedAt != i {
				if p.cached, err = p.file.Read(p.spilled[i-len(p.held)], p.cached); err != nil {
					return dst, err
				}
			}
			page, p.cachedAt = p.cached, i
		}
		page = page[from%pageBytes:]
		page = page[:min(int64(len(page)), to-from)]
		dst, from = append(dst, page...), from+int64(len(page))
	}
	return dst, nil
}
