package spill

import (
	"testing"

	"github.com/zeebo/xxh3"
)

func TestSumsAreTheSameOnDisk(t *testing.T) {
	key := func(i int) xxh3.Uint128 { return xxh3.Hash128([]byte{byte(i), byte(i >> 8)}) }
	for _, memory := range []int64{1 << 10, 1 << 20} {
		s := NewSums(memory)
		defer s.Close()
		for i := range 6000 {
			if err := s.Add(key(i%2000), xxh3.Uint128{Hi: 1, Lo: uint64(i)}); err != nil {
				t.Fatal(err)
			}
		}
		if onDisk := s.slots == nil; onDisk != (memory == 1<<10) {
			t.Errorf("with %d bytes, on disk is %v", memory, onDisk)
		}
		for i := range 2100 {
			sum, found, err := s.Get(key(i))
			if err != nil || found != (i < 2000) || found && sum != (xxh3.Uint128{Hi: 3, Lo: uint64(3*i + 6000)}) {
				t.Fatalf("key %d: got %v, %v, %v", i, sum, found, err)
			}
		}
	}
}
