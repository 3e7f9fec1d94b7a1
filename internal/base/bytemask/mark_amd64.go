//go:build !purego

package bytemask

import "golang.org/x/sys/cpu"

func mark(dst, text []byte, x, y byte) (high bool) {
	if !cpu.X86.HasAVX2 {
		return markPortable(dst, text, x, y)
	}
	return markAVX2(dst, text[:len(dst)*8], x, y)
}

//go:noescape
func markAVX2(dst, text []byte, x, y byte) (high bool)
