package cast

import "github.com/silt/silt/internal/base/jsonscan"

// Short is a text of one to eight bytes, which is read all at once. Its methods agree with ParseInt,
// ParseFloat and ParseBool on all that they accept, and leave signs and exponents to those.
type Short struct {
	// Word holds the text in little-endian order, and anything after it.
	Word uint64
	Size int
}

// Int reads an integer.
func (s Short) Int() (int64, bool) {
	return int64(jsonscan.DigitsValue(s.Word, s.Size)), jsonscan.LeadingDigits(s.Word) >= s.Size && (byte(s.Word) != '0' || s.Size == 1)
}

// Float reads an integer or a decimal fraction.
func (s Short) Float() (float64, bool) {
	whole := jsonscan.LeadingDigits(s.Word)
	if whole >= s.Size {
		n, ok := s.Int()
		return float64(n), ok
	}
	shift, places := uint(8*whole)&63, s.Size-1-whole
	if whole == 0 || places == 0 || byte(s.Word>>shift) != '.' || byte(s.Word) == '0' && whole > 1 {
		return 0, false
	}
	before := uint64(1)<<shift - 1
	digits := s.Word&before | s.Word>>8&^before
	return float64(int64(jsonscan.DigitsValue(digits, s.Size-1))) / powersOfTen[places], jsonscan.LeadingDigits(digits) >= s.Size-1
}

// Bool reads true as 1 and false as 0.
func (s Short) Bool() (int64, bool) {
	const truth, fals = 't' | 'r'<<8 | 'u'<<16 | 'e'<<24, 'f' | 'a'<<8 | 'l'<<16 | 's'<<24 | 'e'<<32
	isFalse := uint64(s.Size - len("true"))
	lower := (s.Word | 0x2020202020) & (1<<(uint(8*s.Size)&63) - 1)
	return int64(1 - isFalse), isFalse <= 1 && lower^-isFalse&(truth^fals) == truth
}
