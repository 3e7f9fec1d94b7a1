package fileformat

import (
	"bytes"
	"io"
	"path"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/format/avroread"
	"github.com/silt/silt/internal/format/charset"
)

func formatByName(name string) format {
	for name = strings.ToLower(name); ; {
		switch ext := path.Ext(name); ext {
		case ".gz", ".gzip", ".zst", ".zstd", ".bz2":
			name = strings.TrimSuffix(name, ext)
		case ".avro", ".xlsx":
			return unknown // Only their first bytes count, since text is sent under such names too.
		default:
			return formats[strings.TrimPrefix(ext, ".")]
		}
	}
}

// foreign lists formats that would otherwise be misread as text.
var foreign = []struct{ magic, advice string }{
	{"\xd0\xcf\x11\xe0", "an old Excel workbook (.xls), or one with a password; save it as .xlsx without a password, or as CSV"},
	{"7z\xbc\xaf\x27\x1c", "a 7z archive; use ZIP or tar"},
	{"Rar!\x1a\x07", "a RAR archive; use ZIP or tar"},
	{"\xfd7zXZ", "compressed with xz; use gzip or zstd"},
	{"\x04\x22\x4d\x18", "compressed with LZ4; use gzip or zstd"},
	{"\x1f\x8b", "compressed twice; unpack it once"},
	{"ARROW1", "Arrow IPC; convert it to Parquet"},
	{"%PDF-", "a PDF"},
	{"<?xml", "XML; convert it to JSON"},
	{"<!DOCTYPE", "a web page"},
	{"<!doctype", "a web page"},
	{"<html", "a web page"},
}

// binaryFormat recognises the formats that only their first bytes tell.
func binaryFormat(head []byte) format {
	const tarMagicAt = 257
	tar := head[min(tarMagicAt, len(head)):]
	switch {
	case bytes.HasPrefix(head, []byte("PK\x03\x04")), bytes.HasPrefix(head, []byte("PK\x05\x06")):
		return zipFile
	case bytes.HasPrefix(head, []byte(avroread.Magic)):
		return avroFile
	case bytes.HasPrefix(tar, []byte("ustar\x00")), bytes.HasPrefix(tar, []byte("ustar  \x00")):
		return tarFile
	}
	return unknown
}

// choose lets file_format speak for the members of an archive, and not for the archive.
func (o Options) choose(head []byte, name string) (format, error) {
	switch chosen, binary := o.format(), binaryFormat(head); {
	case binary == zipFile, binary == tarFile:
		return binary, nil
	case chosen == unknown, len(head) == 0 && (chosen == avroFile || chosen == workbook):
		return detect(head, formatByName(name))
	case chosen == workbook:
		if _, err := detect(head, unknown); err != nil {
			return unknown, err
		}
		return unknown, fault.Dataf("file_format is xlsx, but this file is no workbook")
	default:
		return chosen, nil
	}
}

func detect(head []byte, named format) (format, error) {
	if binary := binaryFormat(head); binary != unknown {
		return binary, nil
	}
	for _, f := range foreign {
		if bytes.HasPrefix(head, []byte(f.magic)) {
			return unknown, fault.Dataf("silt reads JSON, CSV, Parquet, Avro and .xlsx, and this file is %s", f.advice)
		}
	}
	// A Parquet file goes on with a page header or a footer, not with the rest of a column's name.
	if named == parquetFile || bytes.HasPrefix(head, []byte(parquetMagic)) && bytes.ContainsAny(head, "\x00\x15") {
		return parquetFile, nil
	}
	text := head
	if r, _, err := charset.Unicode(bytes.NewReader(head)); err == nil {
		text, _ = io.ReadAll(r) // The head may end inside a character.
	}
	first := jsonscan.Space(text, 0)
	opener, next := jsonscan.At(text, first), jsonscan.At(text, jsonscan.Space(text, first+1))
	switch {
	case opener == '{' && next == '"', opener == '[' && next == '{':
		return jsonText, nil
	case named == jsonText && opener != '{' && opener != '[' && bytes.IndexByte(text, 0) >= 0 && !bytes.Contains(text, []byte("\n{\"")):
		// Otherwise each of its lines would be a reject.
		return unknown, fault.Dataf("the file is not text, so it cannot be JSON; it may be damaged or encrypted")
	case named != unknown:
		return named, nil
	case opener == '{', opener == '[' && (next == ']' || next == 0), opener == 0 && first > 0:
		return jsonText, nil
	}
	return csvText, nil
}
