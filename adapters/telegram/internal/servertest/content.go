package servertest

import (
	"encoding/json"
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	maxRawBytes = 32768
	maxMarks    = 100 // later ones are dropped in silence
)

var (
	clean = strings.NewReplacer("\t", " ", "\r", "")

	tagPattern       = regexp.MustCompile(`^<(/?)([^\s>]*)([^>]*)(>?)`)
	hrefPattern      = regexp.MustCompile(`href="([^"]*)"`)
	referencePattern = regexp.MustCompile(`&(?:lt|gt|amp|quot|#\d+|#x[0-9a-fA-F]+);`)
	mentionPattern   = regexp.MustCompile(`(?:^|[^\pL\pN_])(@\w{2,32})\b`)
	commandPattern   = regexp.MustCompile(`(?:^|[^\pL\pN_/<>])(/\w{1,64}(?:@\w{3,32})?)\b`)
	addressPattern   = regexp.MustCompile(`(?i)https?://\S|\bwww\.\w`)

	markTypes = map[string]string{
		"b": "bold", "strong": "bold", "i": "italic", "em": "italic", "u": "underline", "ins": "underline",
		"s": "strikethrough", "strike": "strikethrough", "del": "strikethrough", "a": "text_link",
		"code": "code", "pre": "pre", "blockquote": "blockquote", "tg-spoiler": "spoiler", "span": "spoiler",
		"tg-emoji": "custom_emoji", "tg-time": "date_time",
	}
)

// A mark is a Bot API message entity. It counts in UTF-16 units.
type mark struct {
	Type   string `json:"type"`
	Offset int    `json:"offset"`
	Length int    `json:"length"`
	URL    string `json:"url,omitempty"`
}

// A content is a text after parsing, and what Telegram would find in it.
type content struct {
	text         string
	marks        []mark
	pings, links bool
	commands     []string
	// rich is set in a rich message, whose text has a line for each row of a table.
	rich json.RawMessage
}

func parseContent(raw, mode, entities string) (content, *reply) {
	c := content{text: raw}
	var err error
	switch {
	case !utf8.ValidString(raw):
		return c, badRequest("strings must be encoded in UTF-8")
	case len(raw) > maxRawBytes:
		return c, badRequest("text is too long")
	case strings.EqualFold(mode, "HTML"):
		c.text, c.marks, err = parseHTML(raw)
	case mode != "":
		return c, badRequest("unsupported parse_mode")
	case entities != "":
		err = json.Unmarshal([]byte(entities), &c.marks)
	}
	if err != nil {
		return c, badRequest("can't parse entities: " + err.Error())
	}
	c.marks = c.marks[:min(len(c.marks), maxMarks)]
	units := utf16.Encode([]rune(c.text))
	for _, m := range c.marks {
		if m.Offset < 0 || m.Length < 0 || m.Offset+m.Length > len(units) {
			return c, badRequest("can't parse entities: an entity ends after the end of the text")
		}
		c.pings = c.pings || m.Type == "text_mention" || strings.HasPrefix(m.URL, "tg://user")
		c.links = c.links || addressPattern.MatchString(m.URL)
		if m.Type == "code" || m.Type == "pre" {
			copy(units[m.Offset:], slices.Repeat([]uint16{' '}, m.Length))
		}
	}
	prose := clean.Replace(string(utf16.Decode(units)))
	c.pings = c.pings || mentionPattern.MatchString(prose)
	c.links = c.links || addressPattern.MatchString(prose)
	for _, found := range commandPattern.FindAllStringSubmatch(prose, -1) {
		c.commands = append(c.commands, found[1])
	}
	return c, nil
}

// detect returns the entities that Telegram adds to a person's text.
func detect(text string) []mark {
	marks := []mark{}
	for kind, pattern := range map[string]*regexp.Regexp{"mention": mentionPattern, "bot_command": commandPattern} {
		for _, at := range pattern.FindAllStringSubmatchIndex(text, -1) {
			marks = append(marks, mark{Type: kind, Offset: utf16Len(text[:at[2]]), Length: at[3] - at[2]})
		}
	}
	slices.SortFunc(marks, func(a, b mark) int { return a.Offset - b.Offset })
	return marks
}

// A parseError is worded as Telegram words it.
type parseError string

func (e parseError) Error() string { return string(e) }

func parseErrorf(format string, args ...any) error { return parseError(fmt.Sprintf(format, args...)) }

func parseHTML(raw string) (string, []mark, error) {
	type openTag struct {
		name string
		mark int // index, or -1 for the code tag that gives a pre its language
	}
	var (
		text  strings.Builder
		units int
		marks []mark
		stack []openTag
	)
	for at := 0; at < len(raw); {
		if raw[at] != '<' {
			run, _, _ := strings.Cut(raw[at:], "<")
			decoded := unescape(run)
			text.WriteString(decoded)
			units, at = units+utf16Len(decoded), at+len(run)
			continue
		}
		tag := tagPattern.FindStringSubmatch(raw[at:])
		closing, name, attributes, top := tag[1] != "", strings.ToLower(tag[2]), tag[3], len(stack)-1
		switch {
		case tag[4] == "":
			return "", nil, parseErrorf("Unclosed start tag at byte offset %d", at)
		case closing && top < 0:
			return "", nil, parseErrorf("Unexpected end tag at byte offset %d", at)
		case closing && stack[top].name != name:
			return "", nil, parseErrorf(`Unmatched end tag at byte offset %d, expected "</%s>", found "</%s>"`, at, stack[top].name, name)
		case closing:
			if i := stack[top].mark; i >= 0 {
				marks[i].Length = units - marks[i].Offset
			}
			stack = stack[:top]
		case markTypes[name] == "", name == "span" && !strings.Contains(attributes, "tg-spoiler"):
			return "", nil, parseErrorf("Unsupported start tag %q at byte offset %d", name, at)
		case name == "code" && top >= 0 && stack[top].name == "pre":
			stack = append(stack, openTag{name, -1})
		default:
			m := mark{Type: markTypes[name], Offset: units}
			if href := hrefPattern.FindStringSubmatch(attributes); href != nil {
				m.URL = unescape(href[1])
			}
			stack, marks = append(stack, openTag{name, len(marks)}), append(marks, m)
		}
		at += len(tag[0])
	}
	if len(stack) > 0 {
		return "", nil, parseErrorf("Can't find end tag corresponding to start tag %q", stack[len(stack)-1].name)
	}
	return text.String(), marks, nil
}

// unescape knows only the four named references that Telegram does.
func unescape(s string) string { return referencePattern.ReplaceAllStringFunc(s, html.UnescapeString) }

func utf16Len(s string) int { return len(utf16.Encode([]rune(s))) }
