package spill

import (
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// view maps a file, or returns nil. The pages that have been read are given back all the while.
func view(file *os.File, size int64) (data []byte, end func()) {
	at, err := unix.MmapPtr(int(file.Fd()), 0, nil, uintptr(size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, nil
	}
	data = unsafe.Slice((*byte)(at), size)
	ticks, stop := time.NewTicker(10*time.Millisecond), make(chan struct{})
	var trimming sync.WaitGroup
	trimming.Go(func() {
		for {
			select {
			case <-ticks.C:
				_ = unix.Madvise(data, unix.MADV_DONTNEED) // It only saves memory.
			case <-stop:
				return
			}
		}
	})
	return data, func() {
		close(stop)
		trimming.Wait()
		// A request that was given up may still be reading, so the addresses stay valid.
		_, _ = unix.MmapPtr(-1, 0, at, uintptr(size), unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_FIXED)
	}
}
