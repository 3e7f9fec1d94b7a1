package replica

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// preview is a dry run. Reading the changes would take the slot, or make one, so it copies the tables instead:
// what that changes in a replica is what a run would.
func (r *run) preview(ctx context.Context) error {
	warn := func(status, detail string) {
		if status != "ok" {
			r.warnOnce(detail)
		}
	}
	if r.refresh {
		r.origin = origin{}
	}
	if err := errors.Join(r.checkServer(ctx), r.probeSlot(ctx, warn), r.probeTables(ctx, warn)); err != nil {
		return err
	}
	p, err := r.publication(ctx)
	if err != nil {
		return err
	}
	o := &round{run: r, members: map[string]*member{}}
	refusals, err := o.open(ctx, p)
	if err != nil || len(refusals) > 0 {
		return errors.Join(err, joinByName(refusals))
	}
	from, release, err := r.exportSnapshot(ctx)
	if err != nil {
		return err
	}
	defer release()
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(o.members)) {
		m := *o.members[name]
		if r.log && m.Offset > 0 && !r.refresh {
			r.warnOnce(fmt.Sprintf("the changes to %s that wait in the slot are not shown, since only a run may read it", m.table))
		} else if _, err := o.copyOrRetype(ctx, m, from); err != nil {
			errs = append(errs, fmt.Errorf("copy %s: %w", m.table, err))
		}
	}
	return errors.Join(errs...)
}

// exportSnapshot needs no slot.
func (r *run) exportSnapshot(ctx context.Context) (from snapshot, release func(), err error) {
	db, err := connect(ctx, r.address, false)
	if err != nil {
		return from, nil, err
	}
	if err = db.exec(ctx, beginRead); err == nil {
		from.name, err = one[string](ctx, db, "pg_export_snapshot()")
	}
	if err == nil {
		from.at, err = one[int64](ctx, db, presentLSN+" - '0/0'")
	}
	if err != nil {
		db.close()
	}
	return from, db.close, err
}
