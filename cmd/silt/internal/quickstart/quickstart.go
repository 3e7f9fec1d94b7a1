// Package quickstart puts off the first garbage collection until the heap has 32 MiB. Libraries allocate enough
// as they start to set off several, which took a sixth of a small load's time. It is a package of its own, with few
// imports, so that it starts before they do.
package quickstart

import (
	"os"
	"runtime"
	"runtime/debug"
)

func init() {
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(800)
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
