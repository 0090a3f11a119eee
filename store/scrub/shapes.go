package scrub

import "strings"

// A class is a set of ASCII characters.
type class uint8

const (
	digit class = 1 << iota
	upper
	lower
	dash      // - and _
	plusSlash // + and /
	dot
	lineBreak // also an escaped one

	alnum      = digit | upper | lower
	token      = alnum | dash
	base64Char = token | plusSlash
)

var classes = func() (all [256]class) {
	for c, members := range map[class]string{
		digit: "0123456789", upper: "ABCDEFGHIJKLMNOPQRSTUVWXYZ", lower: "abcdefghijklmnopqrstuvwxyz",
		dash: "-_", plusSlash: "+/", dot: ".", lineBreak: "\r\n\\",
	} {
		for i := range len(members) {
			all[members[i]] = c
		}
	}
	return all
}()

func (c class) has(b byte) bool { return classes[b]&c != 0 }

// run counts the members at the start of s.
func (c class) run(s string) int {
	n := 0
	for n < len(s) && c.has(s[n]) {
		n++
	}
	return n
}

// A shape is a prefix and then at least so many characters of a class.
type shape struct {
	prefix string
	body   class
	least  int
}

// shapes is indexed by the first byte of the prefix.
var shapes = func() (all [256][]shape) {
	for _, s := range []shape{
		{"sk-proj-", token, 32}, {"sk-svcacct-", token, 32}, {"sk-admin-", token, 32}, {"sk-", alnum, 32},
		{"sk-or-", token, 32}, {"sk-ant-", token, 32},
		{"ghp_", alnum, 30}, {"gho_", alnum, 30}, {"ghu_", alnum, 30}, {"ghs_", alnum, 30}, {"ghr_", alnum, 30}, {"github_pat_", token, 40},
		{"glpat-", token | dot, 20}, {"gldt-", token, 20}, {"glrt-", token | dot, 20}, {"glptt-", token, 20},
		{"xoxb-", token, 20}, {"xoxp-", token, 20}, {"xoxa-", token, 20}, {"xoxr-", token, 20}, {"xoxs-", token, 20},
		{"xoxe-", token, 20}, {"xapp-", token, 20},
		{"AKIA", upper | digit, 16}, {"ASIA", upper | digit, 16},
		{"AIza", token, 35}, {"GOCSPX-", token, 24}, {"ya29.", token | dot, 30},
		{"sk_live_", alnum, 16}, {"sk_test_", alnum, 16}, {"rk_live_", alnum, 16}, {"rk_test_", alnum, 16}, {"whsec_", alnum, 24},
		{"AGE-SECRET-KEY-1", alnum, 50}, {"AGE-SECRET-KEY-PQ-1", alnum, 50},
	} {
		all[s.prefix[0]] = append(all[s.prefix[0]], s)
	}
	return all
}()

// mayStartKey holds the bytes at which findShapes has to look closer.
var mayStartKey = func() (all [256]bool) {
	for b := range all {
		all[b] = shapes[b] != nil || strings.IndexByte(":%-e", byte(b)) >= 0
	}
	return all
}()

// length returns the length of the key at the start of s, or 0. It scans past the shortest body only once
// that has matched, which keeps the search linear.
func (k shape) length(s string) int {
	body, ok := strings.CutPrefix(s, k.prefix)
	if !ok || len(body) < k.least || k.body.run(body[:k.least]) < k.least {
		return 0
	}
	if k.body.has('-') && (lower|dash|dot).run(body[:k.least]) == k.least {
		return 0 // words with hyphens
	}
	if !k.body.has('a') && len(body) > k.least && alnum.has(body[k.least]) {
		return 0 // a longer id in capitals
	}
	return len(k.prefix) + len(strings.TrimRight(body[:k.body.run(body)], "."))
}

// findShapes appends where keys of a well-known shape are in text.
func findShapes(text string, spans []Span) []Span {
	noJWTBefore := 0
	for i := 0; i < len(text); i++ {
		if !mayStartKey[text[i]] {
			continue
		}
		start, n := i, 0
		switch b := text[i]; {
		case b == ':' || b == '%':
			start, n = botToken(text, i)
		case b == '-':
			n = privateKey(text[i:])
		case !startsWord(text, i):
		case i >= noJWTBefore && strings.HasPrefix(text[i:], "eyJ"):
			noJWTBefore = i + token.run(text[i:])
			n = jwt(text[i:])
		default:
			for _, k := range shapes[b] {
				n = max(n, k.length(text[i:]))
			}
		}
		if n > 0 {
			spans = append(spans, Span{start, i + n})
			i += n - 1
		}
	}
	return spans
}

// startsWord reports whether a word starts at i. An escape such as \n or %20 counts as a gap.
func startsWord(text string, i int) bool {
	return i == 0 || !alnum.has(text[i-1]) ||
		i >= 2 && text[i-2] == '\\' || i >= 3 && text[i-3] == '%' || i >= 6 && text[i-6:i-4] == `\u`
}

// botToken looks around a colon, as a Telegram token follows "bot" in a URL without a gap.
// It returns the token's start, and its length from the colon on.
func botToken(text string, colon int) (start, n int) {
	const leastID, longestID, leastKey = 5, 16, 33
	for _, separator := range [...]string{":", "%3A", "%3a"} {
		key, ok := strings.CutPrefix(text[colon:], separator)
		if !ok || !strings.HasPrefix(key, "AA") {
			continue
		}
		for start = colon; start > max(0, colon-longestID) && digit.has(text[start-1]); {
			start--
		}
		// An id in capitals and digits, such as a UUID, is no key.
		if n = token.run(key); colon-start >= leastID && n >= leastKey && (upper|digit|dash).run(key) < n {
			return start, len(separator) + n
		}
	}
	return colon, 0
}

func jwt(s string) int {
	end := 0
	for i, least := range [...]int{12, 3, 16} {
		if i > 0 {
			if !strings.HasPrefix(s[end:], ".") {
				return 0
			}
			end++
		}
		n := token.run(s[end:])
		if n < least {
			return 0
		}
		end += n
	}
	return end
}

// privateKey returns the length of the PEM block at the start of s, or 0. A block that
// breaks off counts, and a mere mention of the armour does not.
func privateKey(s string) int {
	const rule, longestLabel, longestBody, leastLine = "-----", 48, 32 << 10, 32
	rest, ok := strings.CutPrefix(s, rule+"BEGIN ")
	if !ok {
		return 0
	}
	label, _, ok := strings.Cut(rest[:min(len(rest), longestLabel)], rule)
	if !ok || !strings.Contains(label, "PRIVATE KEY") {
		return 0
	}
	rest = rest[len(label)+len(rule):]
	body, _, _ := strings.Cut(rest[:min(len(rest), longestBody)], rule)
	start, line := 0, 0
	for ; start < len(body); start += line + 1 {
		if line = (alnum | plusSlash).run(body[start:]); line >= leastLine {
			break
		}
	}
	if line < leastLine {
		return 0
	}
	if end, closed := strings.CutPrefix(strings.TrimLeft(rest[len(body):], "-"), "END "+label+rule); closed {
		return len(s) - len(end)
	}
	return len(s) - len(rest) + start + (alnum | plusSlash | lineBreak).run(body[start:])
}
