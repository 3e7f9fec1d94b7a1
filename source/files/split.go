package files

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"slices"
	"strings"

	"github.com/silt/silt/source"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/delta/tablepath"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/source/files/internal/fileformat"
	"github.com/silt/silt/storage"
)

// part is one task's files, in order.
type part struct {
	Pieces []piece `json:"files"`
}

// piece is a file or, if To is set, a range of its bytes. The URL of its folder may hold a secret,
// so it has only the index of the resource's path that found it.
type piece struct {
	Path    int    `json:"path,omitempty"`
	Name    string `json:"name"`
	Version string `json:"version"`
	From    int64  `json:"from,omitempty"`
	To      int64  `json:"to,omitempty"`
}

const (
	// openingCost is what a file costs beyond its bytes.
	openingCost = 256
	// leastPiece is the least that is cut off a file.
	leastPiece = 4 << 10
	// slack is the part of a task's share by which it may miss that, to end where a file does.
	slack = 10
)

func (s reader) Split(ctx context.Context, settings source.Settings, tasks int) ([]json.RawMessage, error) {
	run := extract.RequestOf(settings)
	found, options, err := s.unread(ctx, run)
	if err != nil {
		return nil, err
	}
	var total int64
	for _, f := range found {
		if total += f.Size + openingCost; f.version == "" {
			return nil, fault.Configf("%s can be read only once, so it cannot be cut into tasks; save it to a file", f.Name)
		}
	}
	cutters := make([]func(int64) int64, len(found))
	var probes errgroup.Group
	probes.SetLimit(16)
	for i, f := range found {
		if tasks > 1 && mayCut(run) && f.Size >= max(2*leastPiece, 2*total/int64(tasks)/slack) {
			probes.Go(func() (err error) {
				cutters[i], err = f.ranged().Cutter(ctx, options)
				return err
			})
		}
	}
	if err := probes.Wait(); err != nil {
		return nil, err
	}
	run.Sample = func(ctx context.Context, n *normalize.Normalizer) error {
		return s.readAll(ctx, run, n, found, options)
	}
	return extract.Parts(deal(found, cutters, total, tasks))
}

// mayCut reports that a file's rows need not be counted from its start, nor be given up together.
func mayCut(run *extract.Request) bool {
	return !run.Hints.Rejects.On() && !run.Settings.Bool("file_metadata", false)
}

// deal gives each task in turn its share of what is left.
func deal(found []file, cutters []func(int64) int64, left int64, tasks int) []part {
	lastCuttable := -1
	for i, cutter := range cutters {
		if cutter != nil {
			lastCuttable = i
		}
	}
	parts := []part{{Pieces: []piece{}}}
	var taken, from int64
	for i := 0; i < len(found); {
		f, current, later := found[i], &parts[len(parts)-1], tasks-len(parts)
		share := left / int64(later+1)
		room, margin, to := share-taken, max(share/slack, leastPiece), f.Size
		switch rest := f.Size - from; {
		case later == 0:
		case taken > 0 && i > lastCuttable && len(found)-i <= later:
			to = from
		case rest+openingCost <= room:
		case cutters[i] != nil && (room > margin || taken == 0) && rest-max(room, leastPiece) > margin:
			want := from + max(room, leastPiece)
			// A task that has nothing yet takes at least one row group.
			for to = cutters[i](want); taken == 0 && to <= from && want < f.Size; to = cutters[i](want) {
				want += want - from
			}
			if to = max(to, from); taken == 0 && to == from {
				to = f.Size
			}
		case taken > 0 && rest/2 > room:
			to = from
		}
		if to > from || f.Size == 0 && (taken == 0 || later == 0 || room > 0) {
			p := piece{Path: f.path, Name: tablepath.Encode(f.name), Version: f.version}
			if from > 0 || to < f.Size {
				p.From, p.To = from, to
			}
			if current.Pieces, taken, from = append(current.Pieces, p), taken+to-from, to; to == f.Size {
				i, from, taken = i+1, 0, taken+openingCost
				continue
			}
		}
		parts, left, taken = append(parts, part{}), left-taken, 0
	}
	return parts
}

func (f file) ranged() fileformat.Ranged {
	return fileformat.Ranged{File: f.File, OpenAt: func(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
		return f.store.Get(ctx, f.name, offset, length)
	}}
}

func (s reader) ReadPart(ctx context.Context, raw json.RawMessage, out source.Sink) error {
	run, n := extract.Unwrap(out)
	p, err := extract.DecodePart[part](raw)
	if err != nil {
		return err
	}
	options, err := formatOptions(run)
	if err != nil {
		return err
	}
	found, err := s.findAgain(ctx, run, p.Pieces)
	if err != nil {
		return err
	}
	for i := 0; i < len(found); {
		if next := p.Pieces[i]; next.To > 0 {
			run.Expect(next.To - next.From)
			err = readRange(ctx, run, n, found[i], next, options)
			i++
		} else {
			whole := 1
			for i+whole < len(found) && p.Pieces[i+whole].To == 0 {
				whole++
			}
			err, i = s.readAll(ctx, run, n, found[i:i+whole], options), i+whole
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func readRange(ctx context.Context, run *extract.Request, n *normalize.Normalizer, f file, p piece, options fileformat.Options) error {
	if !mayCut(run) {
		return fault.Configf("file_metadata: the plan was made without it; give all steps the same settings, or plan again")
	}
	places, err := newPlaces(run, n, []file{f})
	if err != nil {
		return err
	}
	place, err := places.describe(f, "")
	if err != nil {
		return err
	}
	n.Enter(place)
	return f.checkUnchanged(ctx, f.ranged().ReadRange(ctx, n, p.From, p.To, options))
}

// findAgain makes sure that each file is as the plan found it.
func (s reader) findAgain(ctx context.Context, run *extract.Request, pieces []piece) ([]file, error) {
	patterns, settings, err := s.patterns(run)
	if err != nil {
		return nil, err
	}
	listers, found := map[int]lister{}, make([]file, len(pieces))
	for _, p := range pieces {
		if _, known := listers[p.Path]; known {
			continue
		}
		if p.Path < 0 || p.Path >= len(patterns) {
			return nil, fault.Configf("path: it is not the one that the plan was made with; give all steps the same settings")
		}
		if listers[p.Path], _, _, err = locate(ctx, run.Env, patterns[p.Path], settings); err != nil {
			return nil, err
		}
	}
	stats, statCtx := errgroup.WithContext(ctx)
	stats.SetLimit(32)
	for i, p := range pieces {
		stats.Go(func() error {
			l := listers[p.Path]
			name, err := url.PathUnescape(p.Name)
			if err != nil || slices.Contains(strings.Split(name, "/"), "..") || p.From < 0 || p.From > p.To {
				return fault.Dataf("the task is damaged at %q; use a line of silt plan as it is", p.Name)
			}
			var o storage.Object
			if o, err = l.store.Stat(statCtx, name); errors.Is(err, fs.ErrNotExist) {
				return fault.Dataf("%s/%s is not there; plan again, with a path that all machines can read", l.shown, name)
			} else if err != nil {
				return err
			}
			if found[i] = l.file(ctx, o); found[i].version != p.Version {
				return fault.Dataf("%s has changed since the plan was made; plan again", found[i].Name)
			}
			return nil
		})
	}
	return found, stats.Wait()
}
