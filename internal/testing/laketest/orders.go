package laketest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
)

// Order is a row with two levels of children.
type Order struct {
	ID      int64  `json:"id"`
	Shop    string `json:"shop"`
	Group   int64  `json:"grp"`
	Region  string `json:"region"`
	Value   int64  `json:"value"`
	Deleted bool   `json:"deleted"`
	Items   []Item `json:"items"`
}

type Item struct {
	N    int64    `json:"n"`
	Tags []string `json:"tags"`
}

func (o Order) String() string {
	return fmt.Sprintf("%d %s %d %s %d %v %v", o.ID, o.Shop, o.Group, o.Region, o.Value, o.Deleted, o.Items)
}

func Texts(orders []Order) []string {
	lines := make([]string, len(orders))
	for i, o := range orders {
		lines[i] = o.String()
	}
	return lines
}

// Orders puts the family of t together again, and fails on a child without a parent.
// A version that scd2 has retired is marked. The column region may have been renamed to area.
func (l Lake) Orders() []string {
	l.Helper()
	number := func(value any) int64 {
		n, err := value.(json.Number).Int64()
		l.Must(err)
		return n
	}
	children := func(table string) map[any][]Row {
		byParent := map[any][]Row{}
		for _, r := range l.Rows(table) {
			byParent[r["_dlt_parent_id"]] = append(byParent[r["_dlt_parent_id"]], r)
		}
		for _, rows := range byParent {
			slices.SortFunc(rows, func(a, b Row) int { return int(number(a["_dlt_list_idx"]) - number(b["_dlt_list_idx"])) })
		}
		return byParent
	}
	items, tags, parents := children("t__items"), children("t__items__tags"), map[any]bool{}
	var lines []string
	for _, r := range l.Rows("t") {
		o := Order{number(r["id"]), r["shop"].(string), number(r["grp"]), cmp.Or(r["region"], r["area"]).(string), number(r["value"]), r["deleted"].(bool), nil}
		parents[r["_dlt_id"]] = true
		for _, child := range items[r["_dlt_id"]] {
			it := Item{N: number(child["n"])}
			parents[child["_dlt_id"]] = true
			for _, tag := range tags[child["_dlt_id"]] {
				it.Tags = append(it.Tags, tag["value"].(string))
			}
			o.Items = append(o.Items, it)
		}
		if r["_dlt_valid_to"] != nil {
			lines = append(lines, "retired "+o.String())
		} else {
			lines = append(lines, o.String())
		}
	}
	for _, byParent := range []map[any][]Row{items, tags} {
		for parent, rows := range byParent {
			if !parents[parent] {
				l.Fatalf("%v has no parent", rows)
			}
		}
	}
	return lines
}

// Nested returns an order whose children show which writer made it.
func Nested(id, writer int) Order {
	return Order{ID: int64(id), Shop: "s", Region: "r", Value: int64(writer), Items: slices.Repeat([]Item{{N: int64(writer), Tags: []string{fmt.Sprint(writer)}}}, 1+writer%3)}
}
