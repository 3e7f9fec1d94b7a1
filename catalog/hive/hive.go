// Package hive registers tables in a Hive metastore, over Thrift. Import it for its side effect.
package hive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/thrift/lib/go/thrift"

	"github.com/silt/silt/catalog"
	"github.com/silt/silt/catalog/internal/entry"
)

func init() { catalog.Provide("hive", open) }

// The numbers of fields in hive_metastore.thrift.
const (
	databaseName, databaseParameters = 1, 4

	tableName, tableDatabase, tableOwner, tableStorage = 1, 2, 3, 7
	tablePartitionKeys, tableParameters, tableType     = 8, 9, 12

	storageColumns, storageLocation, storageInput, storageOutput = 1, 2, 3, 4
	storageBuckets, storageSerDe, storageBucketColumns           = 6, 7, 8
	storageSortColumns, storageParameters                        = 9, 10

	serDeLibrary, serDeParameters = 2, 3

	columnName, columnType, columnComment = 1, 2, 3
)

// The numbers of exceptions, each for the methods that its name says.
const (
	getDatabaseNoSuchObject  = 1
	getTableNoSuchObject     = 2
	createAlreadyExists      = 1
	createMetaException      = 3
	alterTableInvalidRequest = 1
)

func (m metastore) HasDatabase(ctx context.Context, name string) (exists bool, err error) {
	err = m.with(ctx, func(s *session) error {
		exists, err = s.hasDatabase(ctx, name)
		return err
	})
	return exists, err
}

func (m metastore) Register(ctx context.Context, t catalog.Table) (catalog.Outcome, error) {
	return entry.Settle(ctx, func() (outcome catalog.Outcome, err error) {
		err = m.with(ctx, func(s *session) error {
			outcome, err = s.register(ctx, t)
			return err
		})
		return outcome, err
	})
}

func (s *session) hasDatabase(ctx context.Context, name string) (bool, error) {
	_, err := s.call(ctx, "get_database", text(name))
	if threw(err, getDatabaseNoSuchObject) {
		return false, nil
	}
	return err == nil, err
}

// getTable uses get_table only before Hive 2.3, since 4.0.1 has dropped it.
func (s *session) getTable(ctx context.Context, t catalog.Table) (fields, error) {
	result, err := s.call(ctx, "get_table_req", structOf(fields{1: text(t.Database), 2: text(t.Name)}))
	if errors.Is(err, errUnknownMethod) {
		result, err = s.call(ctx, "get_table", text(t.Database), text(t.Name))
		return result.fields, err
	}
	return result.fields[1].fields, err
}

func (s *session) register(ctx context.Context, t catalog.Table) (catalog.Outcome, error) {
	present, err := s.getTable(ctx, t)
	if threw(err, getTableNoSuchObject) {
		return catalog.Created, s.create(ctx, t)
	}
	if err != nil {
		return "", err
	}
	storage := present[tableStorage].fields
	path := storage[storageSerDe].fields[serDeParameters].textMap()["path"]
	if err := entry.CheckHive(t, present[tableParameters].textMap(), path, storage[storageLocation].text); err != nil {
		return "", err
	}
	// The metastore lets no partition key change, so an entry that has some keeps them apart from its columns.
	columns := slices.DeleteFunc(entry.HiveColumns(t.Schema), func(c entry.Column) bool {
		return slices.ContainsFunc(present[tablePartitionKeys].items, func(key value) bool { return strings.EqualFold(key.fields[columnName].text, c.Name) })
	})
	same := func(want entry.Column, have value) bool {
		return want.Is(have.fields[columnName].text, have.fields[columnType].text)
	}
	if slices.EqualFunc(columns, storage[storageColumns].items, same) {
		return catalog.Unchanged, nil
	}
	return catalog.Updated, s.alter(ctx, t, present, columns)
}

func (s *session) create(ctx context.Context, t catalog.Table) error {
	exists, err := s.hasDatabase(ctx, t.Database)
	if err != nil {
		return err
	}
	if !exists {
		// The database gets no location: dropping it would delete that folder.
		if err := s.createObject(ctx, "create_database", fields{databaseName: text(t.Database), databaseParameters: mapOf(nil)}); err != nil {
			return err
		}
	}
	table := fields{
		tableName: text(t.Name), tableDatabase: text(t.Database), tableOwner: text("silt"), tableType: text(entry.External),
		tablePartitionKeys: listOf(thrift.STRUCT, nil), tableParameters: mapOf(entry.Parameters(nil)),
		tableStorage: structOf(fields{
			storageColumns: columnList(entry.HiveColumns(t.Schema), nil), storageLocation: text(t.Location),
			storageInput: text(entry.InputFormat), storageOutput: text(entry.OutputFormat), storageParameters: mapOf(nil),
			storageBuckets: {typ: thrift.I32, number: -1}, storageBucketColumns: listOf(thrift.STRING, nil), storageSortColumns: listOf(thrift.STRUCT, nil),
			storageSerDe: structOf(fields{
				serDeLibrary: text(entry.SerDe), serDeParameters: mapOf(map[string]string{"serialization.format": "1", "path": t.Location}),
			}),
		}),
	}
	err = s.createObject(ctx, "create_table", table)
	// The metastore opens the location, for which it may lack the file system or the keys. Engines go by the SerDe's path,
	// so the entry can do with a folder of the warehouse, as those of Spark do.
	if threw(err, createMetaException) {
		delete(table[tableStorage].fields, storageLocation)
		return s.createObject(ctx, "create_table", table)
	}
	return err
}

func (s *session) createObject(ctx context.Context, method string, object fields) error {
	_, err := s.call(ctx, method, structOf(object))
	if threw(err, createAlreadyExists) {
		return fmt.Errorf("%w (%w)", entry.ErrRace, err)
	}
	return err
}

func (s *session) alter(ctx context.Context, t catalog.Table, present fields, columns []entry.Column) error {
	storage := present[tableStorage].fields
	before := storage[storageColumns]
	after := columnList(columns, before.items)
	present[tableParameters] = mapOf(entry.Parameters(present[tableParameters].textMap()))
	set := func(columns value) error {
		storage[storageColumns] = columns
		_, err := s.call(ctx, "alter_table", text(t.Database), text(t.Name), structOf(present))
		return err
	}
	refused := set(after)
	if !threw(refused, alterTableInvalidRequest) {
		return refused
	}
	// By default the metastore compares types position by position, and so refuses most drops and new types. Going by way of
	// no columns passes that check and keeps the entry's grants. Readers take their columns from the log meanwhile.
	if set(listOf(thrift.STRUCT, nil)) != nil {
		return refused
	}
	err := set(after)
	if threw(err, alterTableInvalidRequest) {
		_ = set(listOf(thrift.STRUCT, before.items)) // The first refusal is the one to report.
	}
	return err
}

// columnList keeps the comments of the columns that there were before.
func columnList(columns []entry.Column, before []value) value {
	comments := map[string]string{}
	for _, c := range before {
		comments[strings.ToLower(c.fields[columnName].text)] = c.fields[columnComment].text
	}
	var items []value
	for _, c := range columns {
		item := fields{columnName: text(c.Name), columnType: text(c.Type)}
		if comments[c.Name] != "" {
			item[columnComment] = text(comments[c.Name])
		}
		items = append(items, structOf(item))
	}
	return listOf(thrift.STRUCT, items)
}
