package normalize

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/dlt/naming"
)

// headerBook knows which header each column of the root table belongs to, where several could lead to its name.
// A column records that in its metadata, so a header keeps its column whatever others come with it.
type headerBook struct {
	table *table
	// owners has the header of each column, and families the columns of the headers that lead to one name.
	owners   map[string]string
	families map[string][]string
	// recorded has the owners that new columns record.
	recorded map[string]string
}

func (h *headerBook) baseOf(header string) string {
	if h.table.direct {
		return strings.ToLower(header)
	}
	return naming.Normalize(header)
}

// learn takes in what the columns of a table, or of a plan, have recorded.
func (h *headerBook) learn(schema *arrow.Schema) {
	if schema == nil {
		return
	}
	for _, f := range schema.Fields() {
		if header, ok := deltaschema.Meta(f, deltaschema.Header); ok {
			h.own(strings.ToLower(f.Name), header)
		}
	}
}

func (h *headerBook) own(name, header string) {
	if h.owners == nil {
		h.owners, h.families, h.recorded = map[string]string{}, map[string][]string{}, map[string]string{}
	}
	if _, known := h.owners[name]; !known {
		base := h.baseOf(header)
		at, _ := slices.BinarySearchFunc(h.families[base], name, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
		h.owners[name], h.families[base] = header, slices.Insert(h.families[base], at, name)
	}
}

// unowned reports that the table has a column, and no record of its header.
func (h *headerBook) unowned(name string) bool {
	_, owned := h.owners[name]
	return !owned && h.table.folded[name] != nil
}

// symbols returns what a header means beyond the letters and digits that its column's name keeps.
func symbols(header string) string {
	signs := strings.Map(func(r rune) rune {
		if unicode.IsSymbol(r) || strings.ContainsRune("%‰#&*@", r) {
			return r
		}
		return -1
	}, header)
	if strings.HasPrefix(header, "-") || strings.HasSuffix(header, "-") {
		signs += "-"
	}
	return signs
}

// seating finds the columns of one file's headers.
type seating struct {
	*headerBook
	headers, bases, columns []string
	// sharing counts the headers that lead to each name.
	sharing map[string]int
	taken   map[string]bool
	// numbers has the last number that was tried after each name.
	numbers map[string]int
}

// distinctNames returns the key for each header. Blank ones are named by their position, and those that
// lead to one name are numbered.
func (n *Normalizer) distinctNames(file string, headers []string) []string {
	keys, rest := n.opts.Shaping.ownKeys(headers), slices.Clone(headers)
	for i, key := range keys {
		if key != "" {
			rest[i] = ""
		}
	}
	for i, name := range n.seatHeaders(file, rest) {
		keys[i] = cmp.Or(keys[i], name)
	}
	return keys
}

func (n *Normalizer) seatHeaders(file string, headers []string) []string {
	root, err := n.schema.table(n.opts.Table, "")
	if err != nil {
		n.stop(err)
		return headers
	}
	n.schema.mu.Lock()
	defer n.schema.mu.Unlock()
	if n.schema.warn == nil {
		n.schema.warn = n.warn
	}
	s := seating{
		headerBook: &root.headers, headers: headers, bases: make([]string, len(headers)), columns: make([]string, len(headers)),
		sharing: map[string]int{}, taken: map[string]bool{}, numbers: map[string]int{},
	}
	for i, header := range headers {
		if header != "" {
			s.bases[i] = s.baseOf(header)
			s.sharing[s.bases[i]]++
		}
	}
	s.seatKnown(func(header, owner string) bool { return header == owner })
	known := slices.Clone(s.columns)
	s.seatKnown(func(header, owner string) bool {
		return symbols(header) == symbols(owner) && (symbols(header) != "" || !s.unowned(s.baseOf(header)))
	})
	s.seatRest()
	names := slices.Clone(s.columns)
	for i, header := range headers {
		if header != "" && s.columns[i] == s.bases[i] {
			names[i] = header // The table may have another spelling of it.
		}
		if header != "" && known[i] == "" {
			s.explain(n, file, i)
		}
	}
	for i, header := range headers {
		if header != "" && known[i] == "" {
			s.enter(i)
		}
	}
	return names
}

func (s *seating) seat(i int, name string) { s.columns[i], s.taken[name] = name, true }

// seatKnown gives each header the first free column whose owner matches it.
func (s *seating) seatKnown(matches func(header, owner string) bool) {
	for i, header := range s.headers {
		if s.columns[i] != "" {
			continue
		}
		family := s.families[s.bases[i]]
		if at := slices.IndexFunc(family, func(name string) bool { return !s.taken[name] && matches(header, s.owners[name]) }); at >= 0 {
			s.seat(i, family[at])
		}
	}
}

// seatRest goes by position, among the columns that no other header owns.
func (s *seating) seatRest() {
	for i, base := range s.bases {
		if _, owned := s.owners[base]; base != "" && s.columns[i] == "" && !s.taken[base] && (!owned || s.headers[i] == base) {
			s.seat(i, base)
		}
	}
	for i, base := range s.bases {
		if s.columns[i] != "" {
			continue
		}
		name := base
		if base == "" {
			base = "column_" + strconv.Itoa(i+1)
			name = base
		}
		for s.taken[name] || s.sharing[name] > 0 || s.owners[name] != "" && s.headers[i] != "" {
			s.numbers[base] = max(s.numbers[base], 1) + 1
			name = base + "_" + strconv.Itoa(s.numbers[base])
		}
		s.seat(i, name)
	}
}

// explain warns where the column of a header that no column knows is a choice.
func (s *seating) explain(n *Normalizer, file string, i int) {
	header, base, name := s.headers[i], s.bases[i], s.columns[i]
	second := base + "_2"
	switch {
	case name != base && s.owners[name] != "":
	case name != base && s.unowned(name):
		n.warn("%s: the header %q leads to the same name as another, and the table does not record which is whose, "+
			"so by its position its column is %s; load the table anew, with refresh, to have that recorded", file, header, name)
	case name != base && s.sharing[base] > 1:
		n.warn("%s: the header %q repeats an earlier one, so its column is %s", file, header, name)
	case name != base:
		n.warn("%s: the column %s belongs to the header %q, so that of %q is %s", file, base, cmp.Or(s.owners[base], base), header, name)
	case s.unowned(second) && !s.taken[second]:
		n.warn("%s: the header %q was loaded into the column %s, but may belong in %s: the table does not record which header is whose; "+
			"load the table anew, with refresh, to have that recorded", file, header, name, second)
	case len(s.families[base]) > s.sharing[base] && header != base:
		n.warn("%s: the header %q was loaded into the column %s, but may belong in %s", file, header, name, s.families[base][1])
	}
}

// enter makes a header the owner of a column that is new.
func (s *seating) enter(i int) {
	header, base, name := s.headers[i], s.bases[i], s.columns[i]
	if _, owned := s.owners[name]; owned || s.table.find(names{header, name, name}).isStored() && name == base || s.unowned(name) {
		return
	}
	s.own(name, header)
	stem, numbered := strings.CutSuffix(name, "_2")
	if name == base && s.sharing[base] == 1 && (s.table.direct || symbols(header) == "") && (!numbered || !s.taken[stem] && !s.unowned(stem)) {
		return
	}
	s.recorded[name] = header
	if c := s.table.added[name]; c != nil {
		c.record(deltaschema.Header, header)
	}
}
