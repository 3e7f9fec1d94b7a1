package txlog

import (
	"fmt"
	"maps"
	"slices"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/storage"
)

// keptText limits the commit text that one snapshot holds on to.
const keptText = 32 << 20

// Snapshot is a table at one version. It never changes and is safe for concurrent use.
// It holds no list of files: those are streamed from the log when asked for.
type Snapshot struct {
	log      *Log
	version  int64
	protocol *Protocol
	logged   *metadataAction
	metadata Metadata
	txns     map[string]txnAction
	domains  map[string]string

	// checkpoint, which may be nil, and the tail after it hold the file actions.
	checkpoint *checkpoint
	tail       []*segment
	tailText   int

	// head is the file of this version, by which a table that was made anew is noticed.
	head       storage.Object
	headDigest uint64
	// headTime is the version's in-commit timestamp, or 0 if it has none or was not read.
	headTime int64
	// purged is the version of the newest purge among the commits that were applied, or 0.
	purged int64
}

func emptySnapshot(l *Log) *Snapshot {
	return &Snapshot{log: l, version: -1, txns: map[string]txnAction{}, domains: map[string]string{}}
}

// Version numbers the snapshot.
func (s *Snapshot) Version() int64 { return s.version }

// Protocol says what readers and writers of the table must support.
func (s *Snapshot) Protocol() Protocol {
	p := *s.protocol
	p.ReaderFeatures, p.WriterFeatures = slices.Clone(p.ReaderFeatures), slices.Clone(p.WriterFeatures)
	return p
}

// ProtocolFor returns the protocol that the table has once a commit has set its metadata to m.
func (s *Snapshot) ProtocolFor(m Metadata) Protocol {
	return s.Protocol().upgrade(neededFeatures(m), m.Configuration)
}

// Metadata returns the table's schema and properties, as a copy that the caller may edit.
func (s *Snapshot) Metadata() Metadata {
	m := s.metadata
	m.PartitionColumns, m.Configuration = slices.Clone(m.PartitionColumns), maps.Clone(m.Configuration)
	return m
}

// Txns returns the latest version that each application has recorded, by its appId.
func (s *Snapshot) Txns() map[string]int64 {
	versions := make(map[string]int64, len(s.txns))
	for app, txn := range s.txns {
		versions[app] = txn.Version
	}
	return versions
}

// Domains returns the configuration of each metadata domain.
func (s *Snapshot) Domains() map[string]string { return maps.Clone(s.domains) }

// CheckWrite returns nil if silt can honour all that the table asks of a writer,
// and otherwise an error that names what it cannot.
func (s *Snapshot) CheckWrite() error {
	err := s.protocol.checkWrite()
	if err == nil {
		err = checkWritableTypes(s.metadata.Schema)
	}
	if err != nil {
		return fmt.Errorf("cannot write to %s: %w", s.log.store.URL(), err)
	}
	return nil
}

func (s *Snapshot) clone() *Snapshot {
	c := *s
	c.txns, c.domains, c.tail = maps.Clone(s.txns), maps.Clone(s.domains), slices.Clip(s.tail)
	return &c
}

func (s *Snapshot) apply(seg *segment) {
	s.version, s.head, s.headDigest, s.headTime = seg.version, seg.object, seg.digest, 0
	for _, a := range seg.header {
		if s.applyAction(a); a.Txn != nil && a.Txn.AppID == property.Purged {
			s.purged = seg.version
		}
	}
	kept := &segment{version: seg.version, object: seg.object}
	if s.tailText+len(seg.text) <= keptText {
		kept.text = seg.text
		s.tailText += len(seg.text)
	}
	s.tail = append(s.tail, kept)
}

func (s *Snapshot) applyAction(a action) {
	if a.Protocol != nil {
		s.protocol, s.metadata = a.Protocol, Metadata{}
	}
	if a.Metadata != nil {
		s.logged, s.metadata = a.Metadata, Metadata{}
	}
	if a.Txn != nil {
		s.txns[a.Txn.AppID] = *a.Txn
	}
	if d := a.Domain; d != nil && d.Removed {
		delete(s.domains, d.Domain)
	} else if d != nil {
		s.domains[d.Domain] = d.Configuration
	}
	if a.CommitInfo != nil {
		s.headTime = parseInfo(a.CommitInfo).inCommitTimestamp()
	}
}

// adoptCheckpoint shortens the tail by a newer checkpoint, without reading it:
// should it prove damaged, Files falls back.
func (s *Snapshot) adoptCheckpoint(found *listing) {
	for _, c := range found.checkpoints {
		if s.rebase(c) {
			return
		}
	}
}

func (s *Snapshot) rebase(c *checkpoint) bool {
	i := slices.IndexFunc(s.tail, func(seg *segment) bool { return seg.version == c.version })
	if i < 0 {
		return false
	}
	s.checkpoint, s.tail, s.tailText = c, slices.Clone(s.tail[i+1:]), 0
	for _, seg := range s.tail {
		s.tailText += len(seg.text)
	}
	return true
}

// finish checks that the table can be read, and parses its metadata if that has changed.
func (s *Snapshot) finish() (err error) {
	if s.protocol == nil || s.logged == nil {
		return fault.Dataf("the log of %s has no protocol or no metaData action up to %s", s.log.store.URL(), s.head.Name)
	}
	if s.metadata.Schema != nil {
		return nil
	}
	if err = s.protocol.checkRead(); err == nil {
		s.metadata, err = s.logged.parse()
	}
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", s.log.store.URL(), err)
	}
	// The protocol says to ignore a mapping mode that it does not back.
	if property.Mapping(s.metadata.Configuration) != "" && s.protocol.MinReaderVersion != 2 && !s.protocol.Supports(columnMapping) {
		delete(s.metadata.Configuration, property.ColumnMapping)
	}
	return nil
}
