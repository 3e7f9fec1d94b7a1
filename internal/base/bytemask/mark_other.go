//go:build !amd64 || purego

package bytemask

func mark(dst, text []byte, x, y byte) (high bool) { return markPortable(dst, text, x, y) }
