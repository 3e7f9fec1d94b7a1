package merging

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/load/exchange"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/internal/sql/expr"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/txlog"
)

// stepKind is what a step of a spread merge does.
type stepKind string

const (
	// storedKeys and loadedKeys deal out, by hash, the keys of some of the table's files or of the load's rows.
	storedKeys stepKind = "stored keys"
	loadedKeys stepKind = "loaded keys"
	// folding gives the stored rows of one hash the digests of their children, and deals them out again.
	folding stepKind = "fold"
	// joining matches the keys of one hash, and sends what it decides to where they came from.
	joining stepKind = "join"
	// removing takes rows out of some files, and adding writes some of the load's rows.
	removing stepKind = "remove"
	adding   stepKind = "add"
)

// The streams between steps. Those of keys are named for their join, as are its hits.
const (
	rowJoin     = "row"
	groupJoin   = "group"
	presentJoin = "present"
	loadedJoin  = "loaded"

	hitsOf    = "hits of "
	fates     = "fates"
	rootFates = "root fates"
	// unfolded has stored rows by their id, and sums has the digests of child rows by their parent's.
	unfolded = "unfolded"
	sums     = "sums"
	// leavers has the ids of the rows that leave a parent table.
	leavers = "leavers"
	// A join has these two inputs.
	loadedSide = "loaded side"
	storedSide = "stored side"
)

// The columns that only steps see. A row is at a place in a share: a number among the share's rows or,
// in a table, its file's number above rowBits and its own below.
const (
	shareColumn   = "_silt_share"
	placeColumn   = "_silt_place"
	versionColumn = "_silt_version"
	fateColumn    = "_silt_fate"

	rowBits = 40
)

// order describes one step.
type order struct {
	Key   string   `json:"key,omitempty"`
	Kind  stepKind `json:"kind"`
	Table string   `json:"table"`
	// Share names Files, or the root rows of the load from From to below To. With Present, those are its present keys.
	Share   int64        `json:"share,omitempty"`
	Files   []txlog.File `json:"files,omitempty"`
	From    int64        `json:"from,omitempty"`
	To      int64        `json:"to,omitempty"`
	Present bool         `json:"present,omitempty"`
	Sends   []send       `json:"sends,omitempty"`
	// Children, parents first, are part of the content of the load's rows.
	Children []string `json:"children,omitempty"`
	// In has the sections to read, by stream.
	In map[string][]exchange.Section `json:"in,omitempty"`

	Join *join `json:"join,omitempty"`
	// Loaded and Seen go into the journal.Step.
	Loaded string  `json:"loaded,omitempty"`
	Seen   []int64 `json:"seen,omitempty"`

	// Joins lists those that have a say in which rows leave.
	Joins []string `json:"joins,omitempty"`
	// HandsDown asks for the stream of leavers, and Feeds for change files even though only rows are added.
	HandsDown bool `json:"hands_down,omitempty"`
	Feeds     bool `json:"feeds,omitempty"`
	// Inserted counts the rows that earlier shares give new identity values.
	Inserted int64 `json:"inserted,omitempty"`
	// Probe is a step that removes rows, the first of which is looked for among those that are added.
	Probe *order `json:"probe,omitempty"`
	// OnlySum has the rows that would be removed or added summed up instead.
	OnlySum bool `json:"only_sum,omitempty"`
}

// send is one stream of keys.
type send struct {
	Stream string `json:"stream"`
	// Columns are sent as they are, and Version as one digest: a Long one that can be a key, or a Short one to compare with one other.
	Columns []string `json:"columns,omitempty"`
	Version []string `json:"version,omitempty"`
	Long    bool     `json:"long,omitempty"`
	Short   bool     `json:"short,omitempty"`
	// Required must have a value in each of the load's rows.
	Required []string `json:"required,omitempty"`
	// Keeps adds to stored rows what their successors take over.
	Keeps bool `json:"keeps,omitempty"`
	// By chooses the reader.
	By []string `json:"by"`
}

// join is a match that needs only the rows which agree in one key.
type join struct {
	Name string     `json:"name"`
	Spec merge.Spec `json:"spec"`
	// Fates says that the join decides on the load's rows too.
	Fates bool `json:"fates,omitempty"`
}

// scene is what all steps of a round share.
type scene struct {
	Record journal.Record `json:"record"`
	Shares int            `json:"shares"`
	Tables []sceneTable   `json:"tables"`
}

type sceneTable struct {
	Staged journal.Table  `json:"staged"`
	Layout journal.Layout `json:"layout"`
}

func layoutOf(meta txlog.Metadata) (l journal.Layout, err error) {
	if l.PartitionBy, l.Properties = meta.PartitionColumns, meta.Configuration; meta.Schema.NumFields() > 0 {
		l.Schema, err = deltaschema.Format(meta.Schema)
	}
	return l, err
}

func metadataOf(l journal.Layout) (meta txlog.Metadata, err error) {
	meta = txlog.Metadata{Schema: arrow.NewSchema(nil, nil), PartitionColumns: l.PartitionBy, Configuration: l.Properties}
	if l.Schema != "" {
		meta.Schema, err = deltaschema.Parse(l.Schema)
	}
	return meta, err
}

// Task is some steps for one machine. Both sections lie in the root's folder.
type Task struct {
	Scene  exchange.Section `json:"scene"`
	Orders exchange.Section `json:"orders"`
}

// Run carries out the steps, and commits nothing.
func (task Task) Run(ctx context.Context, f *family.Family) ([]journal.Step, error) {
	var shared scene
	var orders []*order
	if err := readJSON(ctx, f, task.Scene, &shared); err != nil {
		return nil, err
	}
	if err := readJSON(ctx, f, task.Orders, &orders); err != nil {
		return nil, err
	}
	if shared.Record.Merge == nil || len(orders) == 0 {
		return nil, errDamagedTask
	}
	steps := make([]journal.Step, len(orders))
	for i, o := range orders {
		var err error
		if steps[i], err = shared.run(ctx, f, o); err != nil {
			return nil, err
		}
		steps[i].Order = task.Orders.File
	}
	return steps, nil
}

var errDamagedTask = fault.Dataf("the task is damaged; use a line of silt commit as it is")

func readJSON[T any](ctx context.Context, f *family.Family, from exchange.Section, into *T) error {
	data, err := from.Bytes(ctx, f.Root.Store)
	if err == nil && json.Unmarshal(data, into) != nil {
		return errDamagedTask
	}
	return err
}

// step is an order being carried out. Its tables have the scene's metadata, whatever their logs say by now.
type step struct {
	*Merge
	*order
	t      *Table
	shares int
	out    *exchange.Writer
	result journal.Step
}

func (s *scene) run(ctx context.Context, f *family.Family, o *order) (journal.Step, error) {
	w, err := s.open(ctx, f, o)
	if err != nil {
		return journal.Step{}, err
	}
	defer w.out.Close()
	switch o.Kind {
	case storedKeys:
		err = w.sendStored(ctx)
	case loadedKeys:
		err = w.sendLoaded(ctx)
	case folding:
		err = w.fold(ctx)
	case joining:
		err = w.join(ctx)
	case removing, adding:
		err = w.write(ctx)
	default:
		err = errDamagedTask
	}
	if err == nil {
		w.result.Exchange, w.result.Streams, err = w.out.Upload(ctx, f.Root.Store)
	}
	if err != nil {
		w.Discard(ctx)
		return journal.Step{}, fmt.Errorf("table %s: %w", o.Table, err)
	}
	return w.result, nil
}

func (s *scene) open(ctx context.Context, f *family.Family, o *order) (w *step, err error) {
	p := plan.New(ctx, f, &s.Record)
	for _, table := range s.Tables {
		t := &plan.Table{Tx: txlog.Transaction{Metrics: map[string]int64{}}}
		if t.Member, err = f.Member(ctx, table.Staged.Name); err != nil {
			return nil, err
		}
		if t.Meta, err = metadataOf(table.Layout); err != nil {
			return nil, err
		}
		if t.Staged, err = staging.NewReader(f, t.Member, table.Staged, staging.Held{}); err != nil {
			return nil, err
		}
		t.Staged.Follow(t.Meta.Schema)
		t.Staged, p.Tables = t.Staged.Slice(o.From, o.To), append(p.Tables, t)
	}
	w = &step{Merge: New(p), order: o, shares: s.Shares, result: journal.Step{Key: o.Key, Table: o.Table, Files: fileDigests(o.Files), Loaded: o.Loaded, Seen: o.Seen}}
	if w.t = w.named(o.Table); w.t == nil {
		return nil, errDamagedTask
	}
	w.t.Live, w.out = o.Files, exchange.NewWriter(f.Memory.For(budget.Exchanging).Bytes())
	if where := s.Record.Rules.Where; where != "" {
		w.where, err = expr.Parse(where)
	}
	return w, err
}

func (m *Merge) named(table string) *Table {
	for _, t := range m.Tables {
		if t.Name == table {
			return t
		}
	}
	return nil
}

func (w *step) read(ctx context.Context, stream string) staging.Batches {
	return exchange.Read(ctx, w.Root.Store, w.In[stream])
}
