package jsonscan

import "math/bits"

// LeadingDigits counts the digits at the start of eight bytes, which w holds in little-endian order.
func LeadingDigits(w uint64) int {
	// A carry reaches only the bytes after the first that is no digit.
	w ^= lowBits * '0'
	return bits.TrailingZeros64((w+lowBits*(0x80-10)|w)&highBits) >> 3
}

// DigitsValue returns the number that the first n bytes of w spell. They are digits, and n is from 1 to 8.
func DigitsValue(w uint64, n int) uint64 {
	// Each step joins neighbours: into pairs, fours and one eight.
	w = w << (uint(-8*n) & 63) & (lowBits * 0x0f)
	w = w * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	w = w * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return w * (10000<<32 + 1) >> 32
}
