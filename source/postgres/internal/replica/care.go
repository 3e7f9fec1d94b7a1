package replica

import (
	"context"
	"errors"
	"fmt"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/source"
)

// Dropper returns a reader that removes what silt has made on the server, and tells of each thing.
func Dropper(note func(string)) source.Reader {
	return Reader{func(ctx context.Context, r *run) error {
		if err := r.lock(ctx); err != nil {
			return err
		}
		p, err := r.publication(ctx)
		if err != nil && !errors.Is(err, fault.ErrConfig) {
			return err
		}
		switch s, err := r.idleSlot(ctx); {
		case err != nil:
			return err
		case s == nil:
			note("there is no slot " + r.slotName)
		case r.slotName != r.defaultName && (!r.origin.Made || r.origin.Slot != r.slotName):
			note(fmt.Sprintf("left the slot %s, which silt has not made; to drop it, run: SELECT pg_drop_replication_slot('%[1]s');", r.slotName))
		default:
			if err := r.dropSlot(ctx); err != nil {
				return err
			}
			note(fmt.Sprintf("dropped the slot %s, which kept %s of WAL", r.slotName, units.Bytes(s.Retained)))
		}
		switch {
		case p == nil:
			note("there is no publication " + r.pubName)
		case !r.owns(p):
			note("left the publication " + r.pubName + ", which silt has not made")
		default:
			if err := r.db.exec(ctx, "DROP PUBLICATION "+identifier(r.pubName)); err != nil {
				return err
			}
			note("dropped the publication " + r.pubName)
		}
		return nil
	}}
}

// Probe returns a reader that tries all that a run needs, and changes nothing.
func Probe(report func(status, detail string)) source.Reader {
	return Reader{func(ctx context.Context, r *run) error {
		if err := errors.Join(r.checkServer(ctx), r.probeSlot(ctx, report), r.probeTables(ctx, report)); err != nil {
			return err
		}
		limit, err := one[string](ctx, r.db, "current_setting('max_slot_wal_keep_size', true)")
		if limit == "-1" {
			report("warning", "max_slot_wal_keep_size is not set, so the slot can fill the server's disk while silt does not run")
		}
		return err
	}}
}

func (r *run) probeSlot(ctx context.Context, report func(status, detail string)) error {
	conn, system, err := r.connectReplication(ctx)
	if err != nil {
		return err
	}
	defer conn.close()
	s, err := r.slot(ctx)
	if err != nil {
		return err
	}
	// A replica that is running has moved its slot past the head that was read a moment ago.
	if head := r.replica.Head().Offset; r.origin.Epoch != "" && (s == nil || !s.Active) {
		if err := r.checkContinuity(ctx, conn, system, s, head, head); err != nil {
			return err
		}
	}
	free, err := one[int](ctx, r.db, "current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots)")
	switch {
	case err != nil:
		return err
	case s != nil:
		report("ok", fmt.Sprintf("the slot %s retains %s of WAL", r.slotName, units.Bytes(s.Retained)))
	case free < 1:
		return fault.Configf("the server has no slot left; raise max_replication_slots")
	default:
		free--
		report("ok", "the first run makes the slot "+r.slotName)
	}
	if free < 1 {
		report("warning", "no slot is left for the later copy of a table; raise max_replication_slots")
	}
	return nil
}

func (r *run) probeTables(ctx context.Context, report func(status, detail string)) error {
	p, err := r.publication(ctx)
	if err != nil {
		return err
	}
	found, err := r.db.catalog(ctx, r.settings, r.pubName)
	if err != nil {
		return err
	}
	refusals, err := r.refusals(ctx, found, p)
	if err != nil {
		return err
	}
	for name, t := range found.tables {
		if refusals[name] == nil {
			refusals[name] = r.probeRights(ctx, t, p)
		}
	}
	if err := joinByName(refusals); err != nil {
		return err
	}
	if p == nil {
		if may, err := one[bool](ctx, r.db, "has_database_privilege(current_database(), 'CREATE')"); err != nil || !may {
			return errors.Join(err, fault.Configf("this user may not make a publication; grant CREATE on the database, or have its owner make one and set pub_name"))
		}
	}
	report("ok", units.Count(int64(len(found.tables)), "table")+" can be followed")
	return nil
}

func (r *run) probeRights(ctx context.Context, t *table, p *publication) error {
	err := r.db.exec(ctx, beginRead+"; SELECT * FROM "+t.SQL+" LIMIT 0")
	if err := errors.Join(err, r.db.exec(ctx, "ROLLBACK")); err != nil {
		return fmt.Errorf("read %s: %w; grant SELECT on it, and BYPASSRLS if it has row security", t, err)
	}
	if t.Member != 0 || p != nil && !r.owns(p) {
		return nil
	}
	owns, err := one[bool](ctx, r.db, "(SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = $1::oid)", number(t.OID))
	if err == nil && !owns {
		return fault.Configf("only the owner of %s may publish it; have a publication made for this user, and set pub_name", t)
	}
	return err
}
