package replica

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/silt/silt/internal/base/fault"
)

// publication is what the catalog says of one.
type publication struct {
	Name, Comment string
	// Complete says that it publishes every kind of change.
	Complete, ViaRoot, Generated bool
	// Members has the quoted names of the tables that it lists, by their ids.
	Members map[uint32]string
}

// comment marks the publication that silt has made for this replica, and tells others whose the slot is.
func (r *run) comment() string { return r.commentStart() + r.defaultName }

func (r *run) commentStart() string {
	return "Made by silt, to be read through the slot " + r.slotName + " by "
}

func (r *run) owns(p *publication) bool {
	return p != nil && strings.HasPrefix(p.Comment, "Made by silt,") && strings.HasSuffix(p.Comment, " by "+r.defaultName)
}

// publication returns nil if there is none yet.
func (r *run) publication(ctx context.Context) (own *publication, err error) {
	all, err := query[*publication](ctx, r.db, `SELECT pubname AS name, obj_description(p.oid, 'pg_publication') AS comment,
		pubinsert AND pubupdate AND pubdelete AND `+r.db.since(11, "pubtruncate", "true")+` AS complete,
		`+r.db.since(13, "pubviaroot", "false")+` AS viaroot, `+r.db.since(18, "pubgencols = 's'", "false")+` AS generated,
		(SELECT json_object_agg(prrelid, prrelid::regclass::text) FROM pg_publication_rel WHERE prpubid = p.oid) AS members FROM pg_publication p`)
	for _, p := range all {
		if p.Name == r.pubName {
			own = p
		}
		if strings.HasPrefix(p.Comment, r.commentStart()) && !r.owns(p) {
			return nil, fault.Conflictf("the slot %s belongs to a replica in another bucket, dataset or resource, and each needs its own; "+
				"set another slot_name, or end that replica with silt drop-slot or with: DROP PUBLICATION %s;", r.slotName, identifier(p.Name))
		}
	}
	if own != nil && !own.Complete {
		return own, fault.Configf("the publication %s leaves out some kinds of change; leave pub_name out, or run: ALTER PUBLICATION %s SET (publish = 'insert, update, delete%s');",
			own.Name, identifier(own.Name), r.db.since(11, ", truncate", ""))
	}
	return own, err
}

// gapsOf returns, by table, how a publication that silt has not made falls short.
func (r *run) gapsOf(ctx context.Context, p *publication, tables map[string]*table) (map[string]error, error) {
	published, err := query[struct{ Schema, Name string }](ctx, r.db,
		"SELECT schemaname AS schema, tablename AS name FROM pg_publication_tables WHERE pubname = $1", p.Name)
	if err != nil {
		return nil, err
	}
	has, gaps := map[[2]string]bool{}, map[string]error{}
	for _, t := range published {
		has[[2]string{t.Schema, t.Name}] = true
	}
	for name, t := range tables {
		var mend string
		switch {
		case t.partitioned() && !p.ViaRoot:
			mend = "SET (publish_via_partition_root = true)"
		case !has[[2]string{t.Schema, t.Name}]:
			mend = "ADD TABLE " + t.SQL
		case t.Narrowed:
			mend = fmt.Sprintf("DROP TABLE %s; ALTER PUBLICATION %s ADD TABLE %[1]s", t.SQL, identifier(p.Name))
		case r.db.version >= 18 && !p.Generated && slices.ContainsFunc(t.Columns, func(c column) bool { return c.Generated == "s" }):
			mend = "SET (publish_generated_columns = stored)"
		default:
			continue
		}
		gaps[name] = fault.Configf("the publication %s does not have all of %s, and silt alters only one that it has made; run: ALTER PUBLICATION %s %s;",
			p.Name, t, identifier(p.Name), mend)
	}
	return gaps, nil
}

// publish has silt's own publication list just these tables. It returns the error of each that could not be added.
func (r *run) publish(ctx context.Context, p *publication, tables map[string]*table) (map[string]error, error) {
	name := identifier(r.pubName)
	if p == nil {
		options := r.db.since(13, " WITH (publish_via_partition_root = true"+r.db.since(18, ", publish_generated_columns = stored", "")+")", "")
		if err := r.db.exec(ctx, fmt.Sprintf("CREATE PUBLICATION %s%s; COMMENT ON PUBLICATION %[1]s IS %[3]s", name, options, literal(r.comment()))); err != nil {
			return nil, fmt.Errorf("make the publication %s: %w; grant CREATE on the database, or have its owner make one and set pub_name", r.pubName, err)
		}
		p = &publication{Comment: r.comment()}
	}
	if p.Comment != r.comment() {
		if err := r.db.exec(ctx, fmt.Sprintf("COMMENT ON PUBLICATION %s IS %s", name, literal(r.comment()))); err != nil {
			return nil, err
		}
	}
	surplus, failed := maps.Clone(p.Members), map[string]error{}
	for _, t := range tables {
		if !t.Narrowed {
			delete(surplus, t.OID)
		}
	}
	// First, since a table that has lost its key is failing the application's updates now.
	for oid, table := range surplus {
		if err := r.db.exec(ctx, fmt.Sprintf("ALTER PUBLICATION %s DROP TABLE ONLY %s", name, table)); err != nil && !r.isGone(ctx, table, oid) {
			return nil, fmt.Errorf("take %s out of the publication %s: %w", table, r.pubName, err)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(tables)) {
		if t := tables[key]; t.Member == 0 || t.Narrowed {
			statement := fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE ONLY %s;", name, t.SQL)
			if err := r.db.exec(ctx, statement); err != nil && !r.isGone(ctx, t.SQL, t.OID) {
				failed[key] = fmt.Errorf("publish %s: %w; if this user does not own it, have a superuser run: %s", t, err, statement)
			}
		}
	}
	return failed, nil
}

// isGone reports a table that has been dropped or renamed since the catalog was read. The next look deals with it.
func (r *run) isGone(ctx context.Context, name string, oid uint32) bool {
	gone, err := one[bool](ctx, r.db, "to_regclass($1)::oid IS DISTINCT FROM $2::oid", name, number(oid))
	return err == nil && gone
}
