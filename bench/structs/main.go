// Command structs loads a million Go structs, shaped like the benchmark's flat rows, through pipeline.Run.
package main

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"iter"
	"log"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/silt/silt/pipeline"
)

type order struct {
	ID        int64     `json:"id"`
	UserID    int64     `json:"user_id"`
	Amount    float64   `json:"amount"`
	Quantity  int64     `json:"quantity"`
	Active    bool      `json:"active"`
	Status    string    `json:"status"`
	Country   string    `json:"country"`
	Email     string    `json:"email"`
	Note      *string   `json:"note"`
	CreatedAt time.Time `json:"created_at"`
}

func orders(context.Context, *pipeline.State) iter.Seq2[order, error] {
	statuses, countries := []string{"new", "paid", "shipped", "returned"}, []string{"de", "fr", "us", "br", "jp", "in"}
	r := rand.New(rand.NewPCG(1, 1))
	return func(yield func(order, error) bool) {
		// The strings share one buffer, so that the time goes to silt and not to making them.
		var text strings.Builder
		keep := func(b []byte) string {
			if text.Cap()-text.Len() < len(b) {
				text.Reset()
				text.Grow(64 << 10)
			}
			text.Write(b)
			return text.String()[text.Len()-len(b):]
		}
		var note string
		scratch := make([]byte, 0, 64)
		for id := range int64(1_000_000) {
			scratch = append(strconv.AppendInt(append(scratch[:0], "user"...), r.Int64N(1e7), 10), "@example.com"...)
			o := order{
				id, r.Int64N(1e5), float64(r.IntN(1e5)) / 100, r.Int64N(20), r.IntN(2) == 0, statuses[r.IntN(4)], countries[r.IntN(6)],
				keep(scratch), nil, time.Unix(1_700_000_000+id, 0),
			}
			if r.IntN(10) >= 3 {
				scratch = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(scratch[:0], r.Uint64()), r.Uint64())
				note, o.Note = keep(hex.AppendEncode(scratch[16:], scratch)), &note
			}
			if !yield(o, nil) {
				return
			}
		}
	}
}

func main() {
	if _, err := pipeline.Run(context.Background(), pipeline.NewResource("t", orders)); err != nil {
		log.Fatal(err)
	}
}
