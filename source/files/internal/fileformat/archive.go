package fileformat

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/normalize"
)

// The limits on archives. docs/files.md states them.
const (
	maxArchiveDepth = 3
	// maxExpansion is twice what deflate can reach, and applies past freeExpansion bytes.
	maxExpansion  = 2000
	freeExpansion = 256 << 20
)

// Hidden follows Hadoop, whose jobs leave _SUCCESS, _temporary and .crc files beside their output, and knows
// Excel's lock files. A glob that spells out the first character gets them.
func Hidden(name, glob string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
		marked := strings.HasPrefix(part, ".") && part != "." && part != ".." || strings.HasPrefix(part, "~$") ||
			strings.HasPrefix(part, "_") && !strings.ContainsAny(part, "=.")
		return marked && !strings.Contains("/"+glob, "/"+part[:1])
	})
}

// unpacking is what is known of an outermost archive, and of those inside it.
type unpacking struct {
	// stored gives the archive's size, or as much as has been read of it.
	stored   func() int64
	unpacked atomic.Int64

	// passed names the first members that were left out.
	passed []string
	// data is a member that is data by its name or its first bytes, and texts are some that are only text.
	data  string
	texts []string
}

func (o Options) unpacking(stored func() int64) *unpacking {
	if o.within != nil {
		return o.within.unpacking
	}
	return &unpacking{stored: stored}
}

func (u *unpacking) bounded(r io.Reader) io.Reader { return boundedReader{r, u} }

type boundedReader struct {
	r io.Reader
	*unpacking
}

func (b boundedReader) Read(p []byte) (int, error) {
	n, err := b.r.Read(p)
	if unpacked := b.unpacked.Add(int64(n)); unpacked > freeExpansion && unpacked/maxExpansion > b.stored() {
		return 0, fault.Dataf("the archive unpacks to more than the limit of %d times its size; if that is meant, unpack it first", maxExpansion)
	}
	return n, err
}

// member is a file inside one archive or more.
type member struct {
	*unpacking
	// path leads from the outermost archive to the member, through depth archives.
	path  string
	depth int
	// matched says that archive_members has chosen the member, and so all that it holds.
	matched bool
}

// enter comes before the member's rows. Any text can be read as CSV, so a README would silently become rows.
func (m *member) enter(chosen format, o Options) error {
	if onlyText := chosen == csvText && formatByName(m.path) == unknown && o.Members == ""; !onlyText {
		m.data = m.path
	} else if len(m.texts) < 2 {
		m.texts = append(m.texts, m.path)
	}
	if o.EnterMember == nil {
		return nil
	}
	return o.EnterMember(m.path)
}

// archive chooses and reads the members of a ZIP or tar file.
type archive struct {
	name    string
	options Options
	// self has no path for the outermost archive.
	self member
}

func newArchive(name string, stored func() int64, o Options) (archive, error) {
	a := archive{name, o, member{unpacking: o.unpacking(stored), matched: o.Members == ""}}
	if o.within != nil {
		a.self = *o.within
	}
	if a.self.depth == maxArchiveDepth {
		return a, fault.Dataf("%s: archives nest deeper than the limit of %d; unpack the outer one", name, maxArchiveDepth)
	}
	return a, nil
}

func namedAsArchive(name string) bool {
	name = strings.ToLower(name)
	return strings.Contains(path.Base(name), ".tar.") || slices.Contains([]string{".zip", ".tar", ".tgz", ".tbz2", ".tzst"}, path.Ext(name))
}

// read loads one member, unless it is hidden or not chosen.
func (a archive) read(ctx context.Context, n *normalize.Normalizer, name string, open func() (io.Reader, error)) error {
	const mostPassed = 10
	o, m := a.options, a.self
	for name = strings.TrimLeft(name, "/"); strings.HasPrefix(name, "./"); {
		name = name[len("./"):]
	}
	m.path, m.depth = strings.TrimPrefix(m.path+"/"+name, "/"), m.depth+1
	// A glob without a folder applies in every folder.
	m.matched = m.matched || doublestar.MatchUnvalidated(o.Members, m.path) || doublestar.MatchUnvalidated(o.Members, path.Base(name))
	hidden := Hidden(name, o.Members)
	if hidden && strings.Contains("/"+name, "/_delta_log/") && o.Members == "" {
		return fault.Dataf("%s holds a Delta table, whose files also have deleted rows; unpack it and load its folder, or choose files with archive_members", a.name)
	}
	if hidden || !m.matched && !namedAsArchive(name) {
		if !hidden && len(m.passed) < mostPassed {
			m.passed = append(m.passed, fmt.Sprintf("%.100q", m.path))
		}
		return ctx.Err()
	}
	f := File{Name: a.name + "/" + name}
	r, err := open()
	if err != nil {
		err = fmt.Errorf("%s: %w", f.Name, err)
	} else {
		o.within, o.Progress = &m, func(int64) {}
		err = readStream(ctx, n, f, r, o)
	}
	// An error may also be that of an earlier member, whose rows were parsed meanwhile.
	if errors.Is(err, fault.ErrData) && strings.HasPrefix(err.Error(), f.Name+": ") && !strings.Contains(err.Error(), "archive_members") {
		return fmt.Errorf("%w (archive_members chooses the members to load)", err)
	} else if err == nil && m.data != "" && len(m.texts) > 0 {
		return fault.Dataf("%s: the member %q may not be data, as %q is; choose the members to load with archive_members, such as %q, or \"*\" for all",
			a.name, m.texts[0], m.data, "*"+path.Ext(m.data))
	}
	return err
}

func (a archive) finish(n *normalize.Normalizer) error {
	switch u := a.self.unpacking; {
	case a.self.depth > 0 || u.data != "":
	case len(u.texts) > 1:
		n.Remark("%s: all members were read as CSV, such as %q and %q; if some are not data, set archive_members", a.name, u.texts[0], u.texts[1])
	case len(u.texts) == 1:
	case len(u.passed) > 0:
		return fault.Dataf("%s: no member matches archive_members, which is %q; it has %s", a.name, a.options.Members, strings.Join(u.passed, ", "))
	default:
		return fault.Dataf("%s: the archive has no members, or only hidden ones, which archive_members can name", a.name)
	}
	return nil
}
