package fileformat

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"regexp"

	"github.com/silt/silt/internal/base/jsonscan"
)

// extendsASCII matches the encodings in which a byte below 128 is always that character.
var extendsASCII = regexp.MustCompile(`(?i)^(|utf[-_]?8.*|(us-)?ascii|(windows|cp)[-_]?125\d|latin[-_]?\d|iso[-_]?8859.*)$`)

// rangeFormat returns the format of a file that can be cut, or unknown, and its first bytes.
func (f Ranged) rangeFormat(ctx context.Context, o Options) (format, []byte, error) {
	if f.Table != nil {
		return unknown, nil, nil
	}
	r, err := f.OpenAt(ctx, 0, min(headBytes, f.Size))
	if err != nil {
		return unknown, nil, err
	}
	defer func() { _ = r.Close() }()
	head, err := io.ReadAll(r)
	if err != nil {
		return unknown, nil, fmt.Errorf("read %s: %w", f.Name, err)
	}
	chosen, _ := o.choose(head, f.Name) // Reading the whole file reports what is wrong with it.
	text := bytes.TrimPrefix(head, []byte(byteOrderMark))
	// Compressed files and UTF-16 start with a byte that text does not have, or have a zero soon.
	plain := len(text) > 4 && text[0] != 0x1f && text[0] < 0xfe && !bytes.HasPrefix(text, []byte("\x28\xb5\x2f\xfd")) &&
		string(text[1:4]) != "\x2a\x4d\x18" && !isBzip2(head) && binaryFormat(head) == unknown && !bytes.Contains(text, []byte{0})
	switch {
	case !o.allowsCuts(chosen):
	case chosen == parquetFile && bytes.HasPrefix(head, []byte(parquetMagic)),
		chosen == jsonText && plain && jsonscan.At(text, jsonscan.Space(text, 0)) == '{',
		(chosen == csvText || chosen == tsvText) && plain && extendsASCII.MatchString(o.CSV.Encoding):
		return chosen, head, nil
	}
	return unknown, nil, nil
}
