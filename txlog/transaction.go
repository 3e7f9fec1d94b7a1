package txlog

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/batch/spill"
	"github.com/silt/silt/internal/delta/logvalue"
	"github.com/silt/silt/internal/delta/property"
)

const (
	rowTrackingDomain = "delta.rowTracking"
	clusteringDomain  = "delta.clustering"
)

// Transaction is a change to a table.
type Transaction struct {
	// Operation, Parameters and Metrics describe the change in the table's history.
	Operation  string
	Parameters map[string]string
	Metrics    map[string]int64
	// Info holds further fields for the commitInfo action.
	Info map[string]string
	// Metadata, if not nil, replaces the table's. It should come from PrepareMetadata.
	Metadata *Metadata
	// Adds get row ids where the table tracks them, unless they have some.
	// Removes are files as the snapshot gave them. Changes are the files of the change data feed.
	Adds, Removes, Changes []File
	// MoreAdds, if not nil, yields further new files, of which there may be too many for memory. It is read more than once.
	MoreAdds iter.Seq2[File, error]
	// NoDataChange says that the files only rearrange the table's rows.
	NoDataChange bool
	// Rearranged says so of single files among Adds and Removes, by their Path.
	Rearranged map[string]bool
	// RowIDsPreserved says that every row that was copied or updated kept its stable row id.
	RowIDsPreserved bool
	// Txns records a version for each appId.
	Txns map[string]int64
	// Domains sets the configuration of metadata domains.
	Domains map[string]string
	// Reads reports whether a file that another writer adds or removes meanwhile would have changed
	// this transaction. A removed file may lack its partition values and statistics. Nil is a blind write.
	Reads func(File) bool
}

// draft is a transaction that was checked against its base, and can be serialised for any later version.
type draft struct {
	Transaction
	id       string
	started  time.Time
	protocol Protocol
	// newProtocol is set if the protocol is written.
	newProtocol bool
	// metadata is the table's after the commit.
	metadata Metadata
	// touched are the decoded paths of Adds and Removes.
	touched map[string]bool
	// oldestMore is the least ModificationTime of MoreAdds, and moreRows counts their rows if the table tracks those.
	oldestMore, moreRows int64
}

func newDraft(ctx context.Context, base *Snapshot, tx Transaction) (*draft, error) {
	d := &draft{Transaction: tx, id: uuid.NewString(), started: clock.Now(ctx), protocol: Protocol{MinReaderVersion: 1, MinWriterVersion: 2}}
	if base.version >= 0 {
		if err := base.CheckWrite(); err != nil {
			return nil, err
		}
		d.protocol, d.metadata = *base.protocol, base.metadata
	} else if tx.Metadata == nil {
		return nil, fault.Configf("the first commit to %s needs the table's metadata", base.log.store.URL())
	}
	if slices.ContainsFunc(tx.Removes, d.changesData) && property.Bool(d.metadata.Configuration, property.AppendOnly) {
		return nil, fault.Unsupportedf("%s is append-only (%s): its rows cannot be updated or deleted", base.log.store.URL(), property.AppendOnly)
	}
	d.touched = make(map[string]bool, len(tx.Adds)+len(tx.Removes))
	for _, files := range [][]File{tx.Adds, tx.Removes} {
		seen := make(map[string]bool, len(files))
		for _, f := range files {
			if f.Path == "" || seen[f.Name()] {
				return nil, fault.Configf("a commit cannot add or remove the file %q twice, or one without a path", f.Path)
			}
			seen[f.Name()], d.touched[f.Name()] = true, true
		}
	}
	var needed []string
	var asked map[string]string
	if tx.Metadata != nil {
		if err := d.setMetadata(ctx, base); err != nil {
			return nil, err
		}
		needed, asked = neededFeatures(d.metadata), maps.Clone(d.metadata.Configuration)
		// These ask for a protocol, and are not properties of the table.
		maps.DeleteFunc(d.metadata.Configuration, func(name, _ string) bool { return property.AsksProtocol(name) })
	}
	if len(tx.Domains) > 0 {
		needed = append(needed, domainMetadata)
	}
	if _, ok := tx.Domains[clusteringDomain]; ok {
		needed = append(needed, clustering)
	}
	before := d.protocol
	d.protocol = before.upgrade(needed, asked)
	d.newProtocol = base.version < 0 || !d.protocol.equal(before)
	if err := cmp.Or(d.checkFiles(), d.surveyMore()); err != nil {
		return nil, err
	}
	return d, d.countRows(ctx, base.log.store)
}

func (d *draft) setMetadata(ctx context.Context, base *Snapshot) (err error) {
	m, old := *d.Metadata, base.metadata
	if base.version >= 0 {
		m.ID, m.CreatedTime = old.ID, old.CreatedTime
	}
	if m, err = PrepareMetadata(m); err != nil {
		return err
	}
	if m.ID == "" {
		m.ID = uuid.NewString()
	}
	if base.version < 0 && m.CreatedTime == 0 {
		m.CreatedTime = clock.Now(ctx).UnixMilli()
	}
	// An id is never given out twice, even after a restore.
	if last := property.Int(old.Configuration, property.MaxColumnID, 0); last > property.Int(m.Configuration, property.MaxColumnID, 0) {
		m.Configuration[property.MaxColumnID] = strconv.FormatInt(last, 10)
	}
	d.metadata = m

	var reason string
	spoils := func(File) bool { return true }
	switch {
	case base.version < 0:
		return nil
	case property.Mapping(m.Configuration) != property.Mapping(old.Configuration) && !mapsInPlace(old, m):
		reason = property.ColumnMapping
	case !slices.Equal(m.PartitionColumns, old.PartitionColumns) && property.Mapping(m.Configuration) == "":
		reason = "the partition columns"
	case property.Bool(m.Configuration, property.RowTracking) && !property.Bool(old.Configuration, property.RowTracking):
		reason, spoils = property.RowTracking, func(f File) bool { return f.BaseRowID == nil }
	default:
		return nil
	}
	for f, err := range base.Files(ctx) {
		if err != nil {
			return err
		}
		if spoils(f) && !d.touched[f.Name()] {
			return fault.Unsupportedf("silt can change %s of %s only while replacing all of its rows", reason, base.log.store.URL())
		}
	}
	d.Reads = func(File) bool { return true }
	return nil
}

// mapsInPlace reports a new mapping by name whose physical names are the old ones, so that the files can stay.
func mapsInPlace(old, m Metadata) bool {
	return property.Mapping(old.Configuration) == "" && property.Mapping(m.Configuration) == "name" &&
		slices.ContainsFunc(m.Schema.Fields(), func(f arrow.Field) bool { return old.Schema.HasField(deltaschema.PhysicalName(f, true)) })
}

func (d *draft) checkFiles() error {
	for _, f := range d.Adds {
		if f.DeletionVector != nil && !d.protocol.Supports(deletionVectors) {
			return fault.Unsupportedf("%s has a deletion vector, and the table lacks the feature %s", f.Path, deletionVectors)
		}
	}
	return nil
}

func (d *draft) changesData(f File) bool { return !d.NoDataChange && !d.Rearranged[f.Path] }

func (d *draft) tracksRows() bool {
	return d.protocol.Supports(rowTracking) && !property.Bool(d.metadata.Configuration, property.RowTrackingSuspended)
}

func (d *draft) stampsCommits() bool {
	return d.protocol.Supports(inCommitTimestamp) && property.Bool(d.metadata.Configuration, property.InCommitTimestamps)
}

// encode serialises the commit that follows base.
func (d *draft) encode(ctx context.Context, base *Snapshot, text *spill.Text) error {
	now := clock.Now(ctx).UnixMilli()
	info := d.commitInfo(base, now)
	rows := []row{{CommitInfo: info}}
	var stamp int64
	if d.stampsCommits() {
		previous, err := base.commitTime(ctx)
		if err != nil {
			return err
		}
		stamp = max(now, previous+1)
		info["inCommitTimestamp"], info["timestamp"] = stamp, stamp
	}
	if d.newProtocol {
		rows = append(rows, row{Protocol: &d.protocol})
	}
	if d.Metadata != nil {
		m, err := d.metadataAction(base, stamp)
		if err != nil {
			return err
		}
		rows = append(rows, row{Metadata: m})
	}
	for _, app := range slices.Sorted(maps.Keys(d.Txns)) {
		rows = append(rows, row{Txn: &txnAction{app, d.Txns[app], &now}})
	}
	domains := orEmpty(maps.Clone(d.Domains))
	adds, nextRow, err := d.numberRows(base, domains)
	if err != nil {
		return err
	}
	for _, domain := range slices.Sorted(maps.Keys(domains)) {
		rows = append(rows, row{Domain: &domainAction{Domain: domain, Configuration: domains[domain]}})
	}
	for _, f := range d.Removes {
		rows = append(rows, row{Remove: removeOf(f, now, d.changesData(f))})
	}
	for _, add := range adds {
		rows = append(rows, row{Add: add})
	}
	for _, f := range d.Changes {
		rows = append(rows, row{Change: &changeAction{Path: f.Path, PartitionValues: orEmpty(f.PartitionValues), Size: f.Size, Tags: f.Tags}})
	}
	text.Grow(roomFor(d.Adds) + roomFor(d.Removes))
	encoder := json.NewEncoder(text)
	encoder.SetEscapeHTML(false)
	for _, r := range rows {
		if err := encoder.Encode(r); err != nil {
			return err
		}
	}
	return d.encodeMore(encoder, base.version+1, nextRow)
}

// roomFor estimates the text of some actions. A buffer that grew to hold them would take three times their size.
func roomFor(files []File) (bytes int) {
	const fixed, perPartition = 150, 8
	for _, f := range files {
		bytes += fixed + len(f.Path) + len(f.Stats) + strings.Count(f.Stats, `"`) + strings.Count(f.Stats, `\`)
		for name, value := range f.PartitionValues {
			bytes += perPartition + len(name)
			if value != nil {
				bytes += len(*value)
			}
		}
	}
	return bytes
}

func (d *draft) commitInfo(base *Snapshot, now int64) map[string]any {
	info := map[string]any{"engineInfo": "silt"}
	for key, value := range d.Info {
		info[key] = value
	}
	metrics := make(map[string]string, len(d.Metrics))
	for key, value := range d.Metrics {
		metrics[key] = strconv.FormatInt(value, 10)
	}
	info["timestamp"], info["txnId"] = now, d.id
	info["operation"], info["operationParameters"], info["operationMetrics"] = d.Operation, orEmpty(d.Parameters), metrics
	info["isBlindAppend"] = d.Reads == nil && len(d.Removes) == 0
	info["isolationLevel"] = "Serializable"
	if d.NoDataChange {
		info["isolationLevel"] = "SnapshotIsolation"
	}
	if base.version >= 0 {
		info["readVersion"] = base.version
	}
	if property.Bool(d.metadata.Configuration, property.RowTracking) {
		info["tags"] = map[string]string{"delta.rowTracking.preserved": strconv.FormatBool(d.RowIDsPreserved || len(d.Removes) == 0)}
	}
	return info
}

func (d *draft) metadataAction(base *Snapshot, stamp int64) (*metadataAction, error) {
	m := d.metadata
	config := maps.Clone(m.Configuration)
	for key, value := range map[string]int64{property.InCommitSinceVersion: base.version + 1, property.InCommitSinceTime: stamp} {
		delete(config, key)
		if !d.stampsCommits() || base.version < 0 {
			continue
		}
		if !base.stampsCommits() {
			config[key] = strconv.FormatInt(value, 10)
		} else if kept, ok := base.metadata.Configuration[key]; ok {
			config[key] = kept
		}
	}
	format := fileFormat{Provider: "parquet", Options: map[string]string{}}
	if base.logged != nil {
		maps.Copy(format.Options, base.logged.Format.Options)
	}
	schema, err := deltaschema.Format(m.Schema)
	return &metadataAction{ID: m.ID, Name: m.Name, Description: m.Description, Format: format, SchemaString: schema,
		PartitionColumns: append([]string{}, m.PartitionColumns...), Configuration: config, CreatedTime: m.CreatedTime}, err
}

// numberRows returns the add actions, with fresh row ids where they need them, and records the new mark in domains.
// The ids from next on are for MoreAdds.
func (d *draft) numberRows(base *Snapshot, domains map[string]string) (adds []*addAction, next int64, err error) {
	mark := struct {
		Highest int64 `json:"rowIdHighWaterMark"`
	}{-1}
	if text, ok := base.domains[rowTrackingDomain]; ok && d.tracksRows() && json.Unmarshal([]byte(text), &mark) != nil {
		return nil, 0, fault.Dataf("the %s domain of %s is damaged", rowTrackingDomain, base.log.store.URL())
	}
	before := mark.Highest
	adds = make([]*addAction, len(d.Adds))
	for i, f := range d.Adds {
		if d.tracksRows() && f.BaseRowID == nil {
			rows, _ := logvalue.Rows(f.Stats)
			f.BaseRowID = new(mark.Highest + 1)
			mark.Highest += rows
		}
		if d.tracksRows() && f.DefaultRowCommitVersion == nil {
			f.DefaultRowCommitVersion = new(base.version + 1)
		}
		adds[i] = addOf(f, d.changesData(f))
	}
	if next, mark.Highest = mark.Highest+1, mark.Highest+d.moreRows; mark.Highest != before {
		text, _ := json.Marshal(mark)
		domains[rowTrackingDomain] = string(text)
	}
	return adds, next, nil
}

// commitTime is what the next in-commit timestamp must exceed.
func (s *Snapshot) commitTime(ctx context.Context) (int64, error) {
	if s.version < 0 || s.headTime != 0 {
		return s.headTime, nil
	}
	c, err := s.log.ReadCommit(ctx, s.version)
	return c.Time.UnixMilli(), err
}
