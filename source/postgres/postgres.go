// Package postgres keeps Delta tables equal to those of a PostgreSQL database, by logical replication.
package postgres

import (
	"context"

	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/internal/tablehints"
	"github.com/silt/silt/source/postgres/internal/replica"
)

func init() {
	extract.Register(extract.Kind{Name: replica.Kind, Keys: replica.Keys, Declare: extract.One(replica.Reader{}), Probe: replica.Probe})
}

// Resource returns a replica of some tables. A run copies those that are new, applies the changes since, and returns;
// with [pipeline.Follow] it stays.
//
// url is such as "postgresql://user:password@host/db". tables is "schema.*", one table, or several with commas between them.
// Either may be empty, and is then taken from the resource's settings. Use [pipeline.Setting] for slot_name and pub_name.
func Resource(name, url, tables string, hints ...pipeline.Hint) *pipeline.Resource {
	return pipeline.FromReader(name, replica.Reader{}, append(tablehints.Of(url, tables), hints...)...)
}

// DropSlot removes the replication slot and the publication that silt has made for a resource, so that the database
// keeps no more WAL for it. It returns a line about each. The tables stay, and the next run needs [pipeline.Refresh].
func DropSlot(ctx context.Context, p *pipeline.Pipeline, name, url string, hints ...pipeline.Hint) (notes []string, err error) {
	dropper := replica.Dropper(func(note string) { notes = append(notes, note) })
	_, err = p.Run(ctx, pipeline.FromReader(name, dropper, append(tablehints.Of(url, ""), hints...)...))
	return notes, err
}
