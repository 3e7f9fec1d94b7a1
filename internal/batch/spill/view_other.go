//go:build !linux

package spill

import "os"

func view(*os.File, int64) (data []byte, end func()) { return nil, nil }
