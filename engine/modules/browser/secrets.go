package browser

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"

	"countersign/store/scrub"
	"countersign/store/text"
)

// A scrubber takes about a thousand times the memory of its values, and a page decides what those are. So only
// this many bytes of the newest short ones are masked in every encoding, and the rest of the newest as they are.
const (
	longestEncoded = 512
	encodedBytes   = 8 << 10
	plainBytes     = 4 << 20
)

// secrets masks a session's cookies and tokens. They stay out of the instance's scrubber, where a site
// could have any word masked. The zero value knows none, and it is safe for concurrent use.
type secrets struct {
	mu sync.Mutex
	// values are newest first.
	values  []string
	encoded *scrub.Scrubber
	plain   *strings.Replacer
}

// add keeps the earlier values too, as a page may still show a cookie that has been replaced.
func (s *secrets) add(values []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var kept []string
	seen, room := map[string]bool{}, plainBytes
	for _, value := range slices.Concat(values, s.values) {
		if len(value) >= scrub.MinLength && len(value) <= room && !seen[value] {
			kept, seen[value], room = append(kept, value), true, room-len(value)
		}
	}
	if slices.Equal(kept, s.values) {
		return
	}
	s.values, s.encoded, room = kept, scrub.New(), encodedBytes
	for _, value := range kept {
		if len(value) <= min(room, longestEncoded) {
			s.encoded.Add(value)
			room -= len(value)
		}
	}
	var pairs []string
	// Of two values that start alike, the longer must be tried first.
	for _, value := range slices.SortedFunc(slices.Values(kept), func(a, b string) int { return len(b) - len(a) }) {
		pairs = append(pairs, value, scrub.Mask, url.QueryEscape(value), scrub.Mask)
	}
	s.plain = strings.NewReplacer(pairs...)
}

func (s *secrets) maskers() (*scrub.Scrubber, *strings.Replacer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.encoded, s.plain
}

func (s *secrets) mask(content string) string {
	encoded, plain := s.maskers()
	if plain == nil {
		return content
	}
	return encoded.Scrub(plain.Replace(content))
}

// knows reports whether the content holds one of the values. A key that is recognised only by its shape does not count.
func (s *secrets) knows(content string) bool {
	encoded, plain := s.maskers()
	return plain != nil && (encoded.Knows(content) || plain.Replace(content) != content)
}

var (
	// secretName matches the names under which sites keep what proves a login.
	secretName = text.Pattern(`(?i)token|auth([^o]|oriz|$)|sess|jwt|secret|cred|csrf|xsrf|(sid|key)$`)
	// random matches a UUID, or a long run of letters and digits.
	random    = text.Pattern(`[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|[[:alnum:]]{16,}`)
	token     = text.Pattern(`[\w.~+/=%-]{16,}`)
	jsonField = text.Pattern(`"([^"\\]{1,64})\\*": ?\\*"([^"\\]{16,})`)
)

// secrets returns what must be masked in a page. Sites also keep a language, a path or a host's name in these
// places, and masking such a word would garble the page, so a value needs a telling name or look.
func (p profile) secrets() (values []string) {
	for _, c := range p.Cookies {
		decoded, _ := url.QueryUnescape(c.Value) // what cannot be decoded is masked as it is
		isPlace := strings.HasPrefix(decoded, "/") || strings.Contains(decoded, "://")
		guarded := c.HTTPOnly && strings.ContainsAny(decoded, "0123456789") && !strings.Contains(decoded, "@")
		if len(c.Value) >= 8 && (secretName().MatchString(c.Name) || !isPlace && (guarded || random().MatchString(c.Value))) {
			values = append(values, c.Value, decoded)
		}
	}
	for _, s := range p.Storage {
		for _, area := range []map[string]string{s.Local, s.Session} {
			for _, key := range slices.Sorted(maps.Keys(area)) {
				values = append(values, tokensIn(key, area[key])...)
			}
		}
	}
	return values
}

// tokensIn returns the secrets in a stored value, which is often JSON with much else in it.
func tokensIn(key, value string) (tokens []string) {
	for _, field := range jsonField().FindAllStringSubmatch(value, -1) {
		if secretName().MatchString(field[1]) {
			tokens = append(tokens, field[2])
		}
	}
	if !secretName().MatchString(key) {
		return tokens
	}
	for _, each := range token().FindAllString(value, -1) {
		if each == strings.Trim(value, `"`) || random().MatchString(each) && strings.ContainsAny(each, "0123456789") {
			tokens = append(tokens, each)
		}
	}
	return tokens
}
