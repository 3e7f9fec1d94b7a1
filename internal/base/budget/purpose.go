package budget

// Purpose is a use of memory, and the fraction of an allowance that it gets.
type Purpose struct{ parts, of int64 }

// The parts of a load. They add up to more than all of it, since a merge matches only after parsing has ended.
var (
	// Source is what a source reads ahead.
	Source = Purpose{1, 8}
	// Parsing is input on its way to becoming batches.
	Parsing = Purpose{1, 4}
	// Writing is rows on their way into files.
	Writing = Purpose{1, 3}
	// Clustering is the sort of a load with cluster_by.
	Clustering = Purpose{1, 4}
	// HeldRows is the rows of a merge that are too few to be staged in the bucket.
	HeldRows = Purpose{1, 16}
	// MergeKeys is the keys or digests that a merge or an undo compares.
	MergeKeys = Purpose{1, 3}
	// PlacedRows is the updated rows that wait for the places of those that they replace.
	PlacedRows = Purpose{1, 8}
	// ChildSums is the digests of child rows, when rows are compared with their children.
	ChildSums = Purpose{1, 4}
	// KeySearch is the reading of a table's key columns.
	KeySearch = Purpose{1, 8}
	// Exchanging is the keys that a task of a merge gathers for other tasks.
	Exchanging = Purpose{1, 8}
	// Rereading is the reading of staged files, and of the files that a merge rewrites.
	Rereading = Purpose{1, 16}
	// PlainFiles is the rows that wait for a plain JSON, CSV or Parquet file.
	PlainFiles = Purpose{1, 8}
)

// The parts of Parsing.
var (
	// ParserInput is text that waits to be parsed, and ParserOutput batches that wait to be written.
	ParserInput  = Purpose{1, 4}
	ParserOutput = Purpose{1, 4}
	// TypeWindow is the first rows, which choose the types of new columns together.
	TypeWindow = Purpose{1, 2}
	// UsualTape and LargestTape are the text that is parsed in one piece, and SpareTapes one that is kept for reuse.
	UsualTape   = Purpose{1, 64}
	LargestTape = Purpose{1, 16}
	SpareTapes  = Purpose{1, 32}
	// Chunk is the batches that are built in one piece.
	Chunk = Purpose{1, 16}
)

// LongestRow is the part of Parsing, or of Source for a Parquet file, that one row may take.
var LongestRow = Purpose{1, 2}

// The parts of Writing.
var (
	// RowBuffers is rows that wait for a row group, and Encoding row groups on their way out.
	RowBuffers = Purpose{1, 2}
	Encoding   = Purpose{1, 2}
	// Uploads comes on top, and lets the parts of a large file travel side by side.
	Uploads = Purpose{1, 5}
)

// The parts of an operation on a table.
var (
	// Scanning is the files that a scan or a query reads, and Querying what a query sorts and groups.
	Scanning = Purpose{1, 4}
	Querying = Purpose{1, 2}
	// Verifying is the files that verify reads.
	Verifying = Purpose{1, 2}
	// Compacting is all tasks of a compaction. The rest is for its plan, and for garbage.
	Compacting = Purpose{2, 3}
)

// The parts of what one task of a compaction has borrowed.
var (
	TaskReading = Purpose{1, 4}
	TaskWriting = Purpose{1, 2}
	// TaskJoining is batches of a few rows that wait to be joined.
	TaskJoining = Purpose{1, 32}
	// A task that sorts writes with less.
	TaskSorting       = Purpose{1, 2}
	TaskSortedWriting = Purpose{1, 4}
	// TaskSample is the rows that are held to rank them for a Z-order, before the sort begins.
	TaskSample = Purpose{1, 3}
)
