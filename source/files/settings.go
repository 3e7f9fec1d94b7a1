package files

import (
	"strconv"
	"strings"

	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/source"
	"github.com/silt/silt/source/files/internal/fileformat"
)

var keys = []source.Key{
	{Name: "path", Help: "a file, folder or glob, or a list of them"},
	{Name: "min_file_age", Help: "leave files that were written less than this long ago, such as 5m, to a later run"},
	{Name: "file_metadata", Help: "add the columns _file_url, _file_modified_at and _file_row", Flag: true},
	{Name: "hive_partitioning", Help: "whether key=value folders become columns", Flag: true},
	{Name: "file_format", Help: "jsonl, json, csv, tsv, parquet, avro or xlsx, where the name and content do not tell"},
	{Name: "archive_members", Help: "a glob for the members of .zip and .tar archives to load"},
	{Name: "sheet", Help: "the sheet of a workbook to load, by its name or its number"},
	{Name: "data_selector", Help: "a JSONPath to the rows inside a JSON document, such as $.data"},
	{Name: "csv_delimiter", Help: "the character between CSV fields"},
	{Name: "csv_encoding", Help: "the encoding of CSV files, such as windows-1252"},
	{Name: "csv_decimal", Help: "the decimal mark in CSV numbers: . or ,"},
	{Name: "csv_date_order", Help: "dmy or mdy, for CSV dates such as 01/02/2024"},
	{Name: "csv_header", Help: "the line of the CSV header, or none"},
	{Name: "csv_quote", Help: "the character around CSV fields, or none"},
	{Name: "csv_escape", Help: "the character that takes away the meaning of the next one in CSV, such as a backslash"},
	{Name: "csv_null", Help: "the CSV fields that mean null, such as NULL,N/A"},
	{Name: "csv_comment", Help: "what a CSV line to skip starts with"},
	{Name: "csv_skip_footer", Help: "the number of lines to skip at the end of each CSV file"},
}

func formatOptions(run *extract.Request) (fileformat.Options, error) {
	s := run.Settings
	options := fileformat.Options{
		Format: s.String("file_format"), Memory: run.Memory, Progress: run.Progress,
		Members: s.String("archive_members"), Sheet: s.String("sheet"), Selector: s.String("data_selector"),
		CSV: normalize.CSVOptions{
			Delimiter: s.String("csv_delimiter"), Encoding: s.String("csv_encoding"), Decimal: s.String("csv_decimal"),
			DateOrder: s.String("csv_date_order"), Quote: s.String("csv_quote"), Escape: s.String("csv_escape"),
			Comment: s.String("csv_comment"), Null: s.Names("csv_null"), Reject: strings.EqualFold(s.String("on_bad_row"), "reject"),
		},
	}
	if header := s.String("csv_header"); header == "none" || header == "false" {
		options.CSV.Header = -1
	} else if line, err := strconv.Atoi(header); line > 0 && err == nil {
		options.CSV.Header = line
	} else if header != "" {
		s.Fail("csv_header", "%q is not a line number or none", header)
	}
	if footer := s.String("csv_skip_footer"); footer != "" {
		var err error
		if options.CSV.SkipFooter, err = strconv.Atoi(footer); err != nil {
			s.Fail("csv_skip_footer", "%q is not a number of lines", footer)
		}
	}
	if err := s.Err(); err != nil {
		return options, err
	}
	return options, options.Check()
}
