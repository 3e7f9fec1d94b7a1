package fault

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w./:=,+-]+$`)

// Command spells a call of silt for a message, so that a shell takes each word as it is.
func Command(words ...string) string {
	command := "silt"
	for _, word := range words {
		if !plainWord.MatchString(word) {
			word = "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
		}
		command += " " + word
	}
	return command
}
