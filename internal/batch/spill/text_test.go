package spill

import (
	"bytes"
	"testing"
	"time"
)

func TestTextComesBackWhole(t *testing.T) {
	piece := bytes.Repeat([]byte("0123456"), 1<<16)
	for _, pieces := range []int{0, 2, mostHeld/len(piece) + 3} {
		for _, borrowed := range []bool{false, true} {
			var text Text
			for range pieces {
				if _, err := text.Write(piece); err != nil {
					t.Fatal(err)
				}
			}
			all, err := text.Bytes(borrowed)
			for range 2 {
				if err != nil || !bytes.Equal(all, bytes.Repeat(piece, pieces)) {
					t.Errorf("%d pieces came back as %d bytes: %v", pieces, len(all), err)
				}
				time.Sleep(15 * time.Millisecond) // Mapped pages are given back meanwhile.
			}
			text.Close()
		}
	}
}
