package restapi

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/silt/silt/internal/config"
)

const hidden = "***"

// searched is how much of a body is looked at for a message.
const searched = 64 << 10

var secretName = regexp.MustCompile(`(?i)token|secret|passw|pwd|credential|signature|session|cookie|authoriz|api.?key|(^|[_.-])(key|sig|auth|code|jwt)$`)

// pagingName matches the names that look secret, as page_token does, and are a position.
var pagingName = regexp.MustCompile(`(?i)pag(e|ing|ination)|next|skip|continu|cursor|scroll|after|offset|start`)

// secrets are the texts that must reach no message and no bucket.
type secrets struct {
	lock sync.Mutex
	// known has the longest first, so that no secret is hidden only in part.
	known []secret
}

type secret struct {
	text      string
	spellings *regexp.Regexp
}

func (s *secrets) add(secrets ...string) {
	s.lock.Lock()
	defer s.lock.Unlock()
	for _, whole := range secrets {
		// The last word is the token of a header such as "Bearer abc".
		for _, text := range []string{whole, whole[strings.LastIndexByte(whole, ' ')+1:]} {
			// A shorter text is in any message, and hiding it there would tell what it is.
			if len(text) >= 4 && !slices.ContainsFunc(s.known, func(k secret) bool { return k.text == text }) {
				s.known = append(s.known, secret{text, spellingsOf(text)})
			}
		}
	}
	slices.SortFunc(s.known, func(a, b secret) int { return cmp.Compare(len(b.text), len(a.text)) })
}

// spellingsOf matches text with any of its signs escaped as in a URL, JSON or HTML, since each server escapes a different few.
func spellingsOf(text string) *regexp.Regexp {
	// The start of a longer text is enough to know it by, and a pattern has a limit on its size.
	const longest = 8 << 10
	var pattern strings.Builder
	for _, r := range text[:min(len(text), longest)] {
		switch {
		case r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)):
			pattern.WriteRune(r)
		case r == ' ' || r == '+':
			pattern.WriteString(`(?:%(?:25)?2[0Bb]|\\u002[Bb]|&#?\w+;|[ +])`)
		default:
			fmt.Fprintf(&pattern, `(?:(?:%%(?:25)?[[:xdigit:]]{2}){1,%d}|(?:\\u[[:xdigit:]]{4}){1,%d}|&#?\w+;|\\?\x{%x})`, utf8.RuneLen(r), utf16.RuneLen(r), r)
		}
	}
	if len(text) > longest {
		pattern.WriteString(`\S*`)
	}
	return regexp.MustCompile(pattern.String())
}

// addFrom adds the values of a table that are secret by their name, or by where they are set.
func (s *secrets) addFrom(table config.Section) {
	for _, key := range table.Keys() {
		v := table.Value(key)
		if _, inner := v.(config.Tree); inner {
			s.addFrom(table.Sub(key))
		} else if secretName.MatchString(key) || table.IsSecret(key) {
			s.add(texts(v)...)
		}
	}
}

func (s *secrets) addQuery(query url.Values) {
	for name, values := range query {
		if secretName.MatchString(name) {
			s.add(values...)
		}
	}
}

func (s *secrets) scrub(text string) string {
	s.lock.Lock()
	defer s.lock.Unlock()
	for _, secret := range s.known {
		text = secret.spellings.ReplaceAllLiteralString(text, hidden)
	}
	return text
}

func (s *secrets) is(text string) bool     { return s.scrub(text) == hidden }
func (s *secrets) within(text string) bool { return s.scrub(text) != text }

// show spells a URL for a message.
func (s *secrets) show(u *url.URL) string {
	shown, pairs := *u, strings.Split(u.RawQuery, "&")
	for i, pair := range pairs {
		if name, _, has := strings.Cut(pair, "="); has && secretName.MatchString(name) {
			pairs[i] = name + "=" + hidden
		}
	}
	shown.User, shown.Fragment, shown.RawQuery = nil, "", strings.Join(pairs, "&")
	return s.scrub(shown.String())
}

// excerpt returns the start of a body, on one line.
func (s *secrets) excerpt(body []byte) string {
	const shown = 300
	words := strings.FieldsFunc(s.scrub(string(body[:min(len(body), searched)])), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	text := strings.Join(words, " ")
	if len(text) > shown {
		text = text[:shown] + "..."
	}
	return cmp.Or(strings.ToValidUTF8(text, ""), "(no body)")
}
