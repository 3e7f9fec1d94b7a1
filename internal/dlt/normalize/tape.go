package normalize

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/bytemask"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/dlt/naming"
)

// tape holds a run of input rows, taken apart by key but not yet given names or types.
// A tape is used again and again, and so learns the keys of the input.
type tape struct {
	schema   *schema
	rowLimit int
	goValues bool
	firstRow int64

	buf      []byte
	segments []segment
	spans    []span // of each root row in buf
	// marks is set while a segment of JSON in UTF-8 is parsed.
	marks *bytemask.Mask

	root *node
	sets []*rowSet // the root's is first
	used []*node   // in the order in which they got their first cell

	// nulls is kept only where a null differs from a missing key: for shaping, and for a table with defaults.
	nulls      []nullAt
	keepsNulls bool

	// unparsed has the rows that were rejected as they were read.
	unparsed      []unparsed
	unparsedBytes int
	lines         lineCounter
	// given has the nodes of the columns that come from a file's place, by name.
	given  map[string]*node
	shaped shapedTape

	keys, items, records int
	objects              uint64
	repeated             int64
}

type span struct{ from, to uint32 }

// segment is the part of a tape that came from one file or one stream of Go values.
type segment struct {
	name     string
	from, to int
	firstRow int32
	// line and column count what came before, and for Go values line counts rows.
	line, column int
	newline      byte
	// overlong marks the start of a row that did not end within the limit.
	overlong bool
	parse    func(*tape, *segment) error
	// header has the columns of a file that names them once, and is nil for JSON and Go values.
	header []string
	input  *SourceFile
	// records is nil unless the rows are those of a log.
	records *recordRun
}

// rowSet holds a tape's rows for one table.
type rowSet struct {
	table *table
	links []link // none for the root
}

// link ties a child row to the rows above it.
type link struct {
	list                *node
	parent, root, index int32
	overwritten         bool
}

// node is a place in the input: a key under an object, or the items of a list.
type node struct {
	cells       []cell
	quotedKey   string // the key with its quotes, as the input wrote it
	head        keyHead
	first, next *node  // the keys that came first under this one, and after it, last time
	seenIn      uint64 // the last object to have this key
	used        bool

	key    string
	parent *node // nil for a row
	fields map[string]*node
	set    *rowSet
	// allowance is the number of levels that may still be unpacked.
	allowance  int
	nameBytes  int
	shapeKnown bool
	whole      bool
	column     *column
	// renamed is the key's name from rename_columns, and typ the type from add_columns. Both are mostly unset.
	renamed string
	typ     arrow.DataType
	// wraps marks the key that holds list items which are no objects.
	wraps bool

	// members holds the node for each field of the last struct to be stored here.
	shape   *shape
	members []*node

	items     *node
	owner     *node // for the items of a list: the list's key
	lastItems int   // for the same: where in set.links its last list began
}

func newTape(s *schema, root *table, rowLimit int) *tape {
	set := &rowSet{table: root}
	allowance := s.opts.MaxNesting
	if allowance < 0 {
		allowance = 2 * jsonscan.MaxDepth
	}
	return &tape{
		schema: s, rowLimit: rowLimit, sets: []*rowSet{set}, root: &node{set: set, allowance: allowance + 1},
		keepsNulls: len(s.opts.Defaults) > 0 || s.opts.Shaping != nil,
	}
}

// reset empties t, and reports whether it is small enough to keep.
func (t *tape) reset(largest int64) bool {
	if t.size() > 4*largest || t.keys > maxKeysPerTape/4 {
		return false
	}
	for _, n := range t.used {
		// A key that was common for a while must not hold its room for good.
		if cap(n.cells) > 4*len(n.cells)+16 {
			n.cells = nil
		}
		n.cells, n.used = n.cells[:0], false
	}
	for _, set := range t.sets {
		set.links = set.links[:0]
	}
	clear(t.segments)
	t.buf, t.segments, t.spans, t.used = t.buf[:0], t.segments[:0], t.spans[:0], t.used[:0]
	t.items, t.records, t.repeated, t.nulls = 0, 0, 0, t.nulls[:0]
	t.unparsed, t.unparsedBytes, t.lines = nil, 0, lineCounter{}
	return true
}

func (t *tape) size() int64 {
	size := len(t.buf) + len(t.spans)*int(unsafe.Sizeof(span{})) + t.items*int(unsafe.Sizeof(link{}))
	size += t.unparsedBytes + len(t.unparsed)*int(unsafe.Sizeof(unparsed{}))
	for _, n := range t.used {
		size += len(n.cells) * int(unsafe.Sizeof(cell{}))
	}
	return int64(size)
}

// arrays is about the number of arrays in a chunk of t. A table costs some besides those of its keys.
func (t *tape) arrays() int {
	const perTable = 8
	return len(t.used) + perTable*len(t.sets)
}

func (t *tape) parse() error {
	for i := range t.segments {
		if s := &t.segments[i]; s.parse != nil {
			s.firstRow = int32(len(t.spans))
			if err := s.parse(t, s); err != nil {
				t.segments = t.segments[:i+1]
				return err
			}
		}
	}
	return nil
}

func (t *tape) put(n *node, c cell) {
	t.use(n)
	n.cells = append(n.cells, c)
}

// use gives n its place in the order of columns, ahead of its first value.
func (t *tape) use(n *node) {
	if !n.used {
		n.used, t.used = true, append(t.used, n)
	}
}

// field returns the node for a key under n.
func (t *tape) field(n *node, key string) (*node, error) {
	if f := n.fields[key]; f != nil {
		return f, nil
	}
	f := &node{key: strings.Clone(key), parent: n, set: n.set, allowance: n.allowance - 1, nameBytes: n.nameBytes + len(key)}
	if f.nameBytes > maxNameBytes {
		return nil, fault.Dataf("a key, with those above it, is longer than the limit of %d bytes", maxNameBytes)
	}
	t.keys++
	if t.keys > maxKeysPerTape {
		return nil, limitError{tooManyColumns(n.set.table)}
	}
	f.setQuotedKey(string(jsonscan.Quote(nil, key)))
	t.schema.opts.Shaping.rename(f)
	if n.fields == nil {
		n.fields = map[string]*node{}
	}
	n.fields[f.key] = f
	return f, nil
}

// path joins the keys from the row down to n, each as rename gives it.
func (n *node) path(rename func(string) string, separator string) string {
	if n.renamed != "" {
		return rename(n.renamed)
	}
	if n.parent.parent == nil {
		return rename(n.key)
	}
	return n.parent.path(rename, separator) + separator + rename(n.key)
}

func asTyped(key string) string { return key }

func (n *node) String() string { return n.path(asTyped, ".") }

func (n *node) names() names {
	if n.set.table.direct {
		typed := n.path(asTyped, naming.Separator)
		return names{typed, typed, typed}
	}
	return names{n.path(asTyped, naming.Separator), n.path(naming.Normalize, naming.Separator), n.path(naming.Legacy, naming.Separator)}
}

// staysWhole reports whether an object or list at n is one value, and is not unpacked.
func (t *tape) staysWhole(n *node) bool {
	if !n.shapeKnown {
		n.shapeKnown, n.whole = true, n.allowance <= 0 || n.set.table.keepsWhole(n.names()) || t.schema.opts.Shaping.drops(n)
	}
	return n.whole
}

// startList returns the node for the items of the list at n, which is not empty.
func (t *tape) startList(n *node, row int32) (*node, error) {
	if n.items == nil {
		parent := n.set.table
		child, err := t.schema.table(parent.path+naming.Separator+n.names().normal, parent.name)
		if err != nil {
			return nil, limitError{err}
		}
		i := slices.IndexFunc(t.sets, func(s *rowSet) bool { return s.table == child })
		if i < 0 {
			i, t.sets = len(t.sets), append(t.sets, &rowSet{table: child})
		}
		top := n
		for top.parent != nil {
			top = top.parent
		}
		n.items = &node{set: t.sets[i], owner: n, allowance: top.allowance - 1, nameBytes: n.nameBytes}
	}
	links := n.items.set.links
	if len(links) > 0 {
		if last := links[len(links)-1]; last.list.owner.set == n.set && last.parent == row && !last.overwritten {
			return nil, fault.Dataf("the keys %q and %q both hold a list for the table %s; set rename_columns or exclude_columns for one",
				last.list.owner, n, n.items.set.table.name)
		}
	}
	n.items.lastItems = len(links)
	return n.items, nil
}

// addItem starts a child row.
func (t *tape) addItem(items *node, parent, index int32) (int32, error) {
	const bytesPerItem = 64
	t.items++
	if t.items > max(t.rowLimit/bytesPerItem, 1<<20) {
		return 0, fault.Dataf("a row has more than %d list items; raise memory_limit, or set max_table_nesting", t.items-1)
	}
	set := items.set
	set.links = append(set.links, link{})
	l := &set.links[len(set.links)-1]
	l.list, l.parent, l.root, l.index = items, parent, int32(len(t.spans)), index
	return int32(len(set.links) - 1), nil
}

// overwrite takes back what a row has at n, because the key has come again.
func (t *tape) overwrite(n *node, row int32) {
	if last := len(n.cells) - 1; last >= 0 && n.cells[last].row == row {
		n.cells = n.cells[:last]
	}
	for _, f := range n.fields {
		t.overwrite(f, row)
	}
	if n.items != nil {
		links := n.items.set.links
		for i := n.items.lastItems; i < len(links) && links[i].list == n.items && links[i].parent == row; i++ {
			links[i].overwritten = true
		}
	}
}

// place says where an offset lies in the input.
func (t *tape) place(s *segment, offset int) string {
	if s.records != nil {
		return RecordName(s.name, s.records.offsetAt(offset))
	}
	before := t.buf[s.from:max(offset, s.from)]
	column := s.column + len(before)
	if i := bytes.LastIndexByte(before, s.newline); i >= 0 {
		column = len(before) - i - 1
	}
	return fmt.Sprintf("%s: line %d, column %d", s.name, s.line+bytes.Count(before, []byte{s.newline})+1, column+1)
}

// locate adds the place of a cell to err. A cell without a position stands for its whole row.
func (t *tape) locate(set *rowSet, c cell, err error) error {
	row := t.rootRow(set, c.row)
	s := t.segmentOf(row)
	if t.goValues {
		return fmt.Errorf("%s: row %d: %w", s.name, s.line+int(row-s.firstRow)+1, err)
	}
	if s.records != nil {
		return fmt.Errorf("%s: %w", t.place(s, int(t.spans[row].from)), err)
	}
	offset := max(c.off, t.spans[row].from)
	if c.kind >= anyTrue && c.size > 0 || int(offset) > s.to {
		offset = t.spans[row].from // The value is not in the text.
	}
	if c.kind == jsonString || c.kind == jsonEscaped {
		offset--
	}
	return fmt.Errorf("%s: %w", t.place(s, int(offset)), err)
}

func (t *tape) rowTooLong(s *segment, rowStart int, advice string) error {
	return fault.Dataf("%s: a row is longer than the limit of %d MiB; %s, or raise memory_limit", t.place(s, rowStart), t.rowLimit>>20, advice)
}
