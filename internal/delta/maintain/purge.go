package maintain

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/tablepath"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

// youngOrphan is the age below which a file that no commit names is likely to be a running load's.
const youngOrphan = time.Minute

// Purge is the files that lay in a table's folder when a purge looked. It deletes them whatever their age, so the commit
// between NewPurge and Delete must record Horizon, after which no writer commits one that was uncommitted.
type Purge struct {
	table
	// Horizon is a property.OrphanHorizon.
	Horizon int64
	// Running is set if some of the files seem to belong to a load that may yet commit them.
	Running bool
	// Foreign names the files that are no part of the table, and stay.
	Foreign []string
	listed  []storage.Object
}

// NewPurge lists a table's folder.
func NewPurge(ctx context.Context, target Target) (*Purge, error) {
	p := &Purge{table: open(target)}
	if err := p.list(ctx); err != nil {
		return nil, err
	}
	snap, err := p.log.Latest(ctx)
	if err != nil {
		return nil, err
	}
	now := clock.Now(ctx)
	known := references{table: p.table, snap: snap, cutoff: now}
	if err := known.read(ctx, now.Add(-youngOrphan)); err != nil {
		return nil, err
	}
	for _, o := range p.listed {
		if !known.needs(o.Name) && !known.expired[o.Name] && !strings.HasSuffix(o.Name, checksumSuffix) {
			p.Horizon, p.Running = max(p.Horizon, o.Modified.UnixMilli()), p.Running || now.Sub(o.Modified) < youngOrphan
		}
	}
	return p, nil
}

// checksumSuffix ends the name of the file that Hadoop keeps beside another on a local disk.
const checksumSuffix = ".crc"

// list keeps what an engine has written as a part of the table.
func (p *Purge) list(ctx context.Context) error {
	var all []storage.Object
	nested := map[string]bool{}
	for o, err := range p.store.List(ctx, "", "") {
		if err != nil {
			return err
		}
		if folder := tableAround(o.Name); folder != "" {
			nested[folder] = true
		}
		passing := strings.HasPrefix(o.Name, tablepath.StagedFolder) || strings.HasPrefix(path.Base(o.Name), partialUpload)
		if !strings.HasPrefix(o.Name, logFolder) && (passing || !strings.HasPrefix(o.Name, tablepath.JournalFolder)) {
			all = append(all, o)
		}
	}
	for _, o := range all {
		own := !slices.Contains(strings.Split(o.Name, "/"), "..")
		for folder := path.Dir(o.Name); folder != "." && folder != "/"; folder = path.Dir(folder) {
			own = own && !nested[folder]
		}
		if own {
			var err error
			if own, err = p.isOwn(ctx, o); err != nil {
				return err
			}
		}
		if own {
			p.listed = append(p.listed, o)
		} else if o.Size > 0 {
			p.Foreign = append(p.Foreign, o.Name)
		}
	}
	return nil
}

func (p *Purge) isOwn(ctx context.Context, o storage.Object) (bool, error) {
	name := checksummed(o.Name)
	switch {
	case strings.HasPrefix(name, tablepath.StagedFolder) || strings.HasPrefix(path.Base(name), partialUpload):
		return true, nil
	case hidden(strings.TrimPrefix(name, changeFolder), nil, true):
		return false, nil
	case isData(name) || name != o.Name:
		return true, nil
	}
	// Some engines give their files no ending.
	const magic = "PAR1"
	if o.Size < int64(len(magic)) {
		return false, nil
	}
	body, err := p.store.Get(ctx, name, 0, int64(len(magic)))
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	defer func() { _ = body.Close() }()
	start, err := io.ReadAll(body)
	return string(start) == magic, err
}

// checksummed returns the name of the file that a checksum is for. Any other name comes back as it is.
func checksummed(name string) string {
	folder, base := path.Split(name)
	if base, isChecksum := strings.CutSuffix(base, checksumSuffix); isChecksum && strings.HasPrefix(base, ".") {
		return folder + base[1:]
	}
	return name
}

// Garbage returns the listed files that are not live in snap.
func (p *Purge) Garbage(ctx context.Context, snap *txlog.Snapshot) ([]storage.Object, error) {
	live := references{table: p.table, needed: map[uint64]struct{}{}}
	if err := live.keepSnapshot(ctx, snap); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(p.listed), func(o storage.Object) bool { return live.needs(o.Name) || live.needs(checksummed(o.Name)) }), nil
}

// Delete deletes the listed files that are not live in the purge's own version, and the log before that.
func (p *Purge) Delete(ctx context.Context, version int64) (files, log Tally, err error) {
	// The log comes first, since it makes sure of the version.
	deleted, err := p.log.Purge(ctx, version)
	for _, o := range deleted {
		log.add(o.Size)
	}
	if err != nil {
		return files, log, err
	}
	snap, err := p.log.AtVersion(ctx, version)
	if err != nil {
		return files, log, err
	}
	garbage, err := p.Garbage(ctx, snap)
	if err != nil {
		return files, log, err
	}
	remove := func(ctx context.Context, o storage.Object) (storage.Object, error) {
		return o, p.store.Delete(ctx, o.Name)
	}
	for o, err := range ahead.Map(ctx, slices.Values(garbage), inFlight, remove) {
		if err != nil {
			return files, log, err
		}
		files.add(o.Size)
	}
	return files, log, nil
}

// OldLog counts the files of the log, all of which a purge would delete.
func (p *Purge) OldLog(ctx context.Context) (log Tally, err error) {
	for o, err := range p.store.List(ctx, logFolder, "") {
		if err != nil {
			return log, err
		}
		if path.Base(o.Name) != "_last_checkpoint" {
			log.add(o.Size)
		}
	}
	return log, nil
}

// lastPurge returns the version of the newest purge, or -1 if the log shows none.
func (t table) lastPurge(ctx context.Context) int64 {
	for c, err := range t.log.History(ctx) {
		if err == nil && c.Txns[property.Purged] > 0 {
			return c.Version
		}
	}
	return -1
}
