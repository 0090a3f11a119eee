package rocketchat

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"countersign/channel"
)

var (
	// bareURL is linked by the client as it stands, so a backslash in it would show.
	bareURL    = regexp.MustCompile(`(?:^|\s)(https?://[a-zA-Z0-9]+(?:[.-][a-zA-Z0-9]+)*(?::\d+)?/[\w/.~*#?&=%+:@,;!$-]*)`)
	linkTarget = regexp.MustCompile(`^(?i:https?://|mailto:)`)
	angleLink  = regexp.MustCompile(`^<(t:\d|[^\s|>]+\|)`)
	emoji      = regexp.MustCompile(`^:[\w+.-]+:($|[\s:*_~])`)
	blockStart = regexp.MustCompile(`^(#{1,4}|\*)[ \t]`)
)

// A piece is part of a line: text to be escaped, or finished markup.
type piece struct {
	text   string
	markup bool
}

// renderLine writes one line. Markup never reaches across lines, so a character needs
// an escape only if a partner follows on this one. Escapes do not work inside a style,
// so a span that would need one loses its style and keeps its text.
func renderLine(spans []channel.Span) string {
	var pieces []piece
	plain := func(text string) {
		if n := len(pieces); n > 0 && !pieces[n-1].markup {
			pieces[n-1].text += text
		} else if text != "" {
			pieces = append(pieces, piece{text: text})
		}
	}
	var before byte // the last character so far
	bracket := false
	for i, s := range spans {
		lead := s.Text[:len(s.Text)-len(strings.TrimLeftFunc(s.Text, unicode.IsSpace))]
		core := strings.TrimSpace(s.Text)
		trail := s.Text[len(lead)+len(core):]
		joined := (lead == "" && isAlnum(before)) || (trail == "" && i+1 < len(spans) && !startsWithBreak(spans[i+1].Text))
		if joined {
			s.Style &^= channel.Italic // the parser takes it for part of a word
		}
		if marked := markUp(core, s, bracket); marked != "" {
			plain(lead)
			pieces = append(pieces, piece{text: marked, markup: true})
			plain(trail)
		} else {
			text := channel.Paragraph(s).String()
			plain(text)
			if open := strings.LastIndexAny(text, "[]"); open >= 0 {
				bracket = text[open] == '['
			}
		}
		if s.Text != "" {
			before = s.Text[len(s.Text)-1]
		}
	}
	return join(pieces)
}

func startsWithBreak(s string) bool { return s != "" && strings.ContainsAny(s[:1], " \t.,;:!?)") }

// markUp returns core with the span's link and styles, or "" if it must go as plain text.
// After an open bracket, the parser would take everything up to a link as its label.
func markUp(core string, s channel.Span, afterBracket bool) string {
	var out string
	switch {
	case core == "":
		return ""
	case s.Link != "":
		target := escapeTarget(s.Link)
		if core == s.Link || afterBracket || !linkTarget.MatchString(target) || breakPermalinks(target) != target ||
			strings.ContainsAny(core, "[]`") || !inert(core) {
			return ""
		}
		out = "[" + core + "](" + target + ")"
	case s.Style&channel.Mono != 0:
		if strings.Contains(core, "`") {
			return ""
		}
		return "`" + core + "`"
	case s.Style == 0 || !inert(core) || strings.ContainsAny(core, "[`"):
		return ""
	default:
		if takesUnderscore.MatchString(core) {
			s.Style &^= channel.Italic
		}
		if core = breakEmoticons(core); eyes.MatchString(core) && !endsInLabel.MatchString(core) {
			core += gap
		}
		out = core
	}
	for _, m := range []struct {
		style channel.Style
		mark  string
	}{{channel.Strike, "~"}, {channel.Italic, "_"}, {channel.Bold, "*"}} {
		// An address would swallow the closing mark.
		if s.Style&m.style != 0 && !strings.Contains(out, m.mark) && (s.Link != "" || !endsInAddress.MatchString(core)) {
			out = m.mark + out + m.mark
		}
	}
	if out == core {
		return ""
	}
	return out
}

var endsInAddress = regexp.MustCompile(`(://|\w\.[a-zA-Z]{2,}[/?#:]|@)\S*$`)

// inert reports whether text needs no escape, whatever follows it.
func inert(text string) bool {
	const partners = " * _ ~ ` || ]("
	return !strings.HasSuffix(text, `\`) && !strings.ContainsAny(text, "*~") && escape(text, text+partners, 0) == text
}

func escapeTarget(link string) string {
	var out strings.Builder
	for _, c := range []byte(link) {
		if c <= ' ' || c >= 0x7f || strings.IndexByte("()[]<>\\`|\"*", c) >= 0 {
			fmt.Fprintf(&out, "%%%02X", c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

func join(pieces []piece) string {
	var whole, out strings.Builder
	for _, p := range pieces {
		whole.WriteString(p.text)
	}
	line, at := whole.String(), 0
	opened := false // plain text has held a character that can open a link
	for i, p := range pieces {
		text := p.text
		switch {
		case !p.markup:
			text = breakEmoticons(escapeNames(escape(text, line, at), i+1 < len(pieces)))
			opened = opened || strings.Contains(text, "[")
			if i+1 < len(pieces) && (mergesWithMarkup.MatchString(text) || eyes.MatchString(text) && pieces[i+1].text[0] == '*') {
				text += gap
			}
			if i > 0 && strings.HasSuffix(pieces[i-1].text, "*") && mouth.MatchString(text) {
				text = gap + text
			}
		case opened && text[0] == '`':
			text = strings.ReplaceAll(text, "](", "]"+gap+"(")
		}
		if p.markup && i > 0 && pieces[i-1].markup {
			out.WriteString(gap)
		}
		out.WriteString(text)
		at += len(p.text)
	}
	rendered := out.String()
	switch {
	case strings.HasPrefix(rendered, ">"), ruleOrTable.MatchString(rendered):
		return gap + rendered
	case blockStart.MatchString(rendered):
		return `\` + rendered
	}
	return rendered
}

// mergesWithMarkup finds text whose end would merge with markup that follows at once.
var mergesWithMarkup = regexp.MustCompile(`[!\\*_~\]#@]$`)

// escape neutralises text, which stands at the given offset in line.
func escape(text, line string, offset int) string {
	var out strings.Builder
	urls := bareURL.FindAllStringSubmatchIndex(text, -1)
	last := map[byte]int{}
	for _, c := range []byte("*_~`") {
		last[c] = strings.LastIndexByte(line, c)
	}
	lastSpoiler, lastLink := strings.LastIndex(line, "||"), strings.LastIndex(line, "](")
	lastInPath := strings.LastIndex(line, `\_`) // the parser pairs that with an underscore inside a word
	for i := range len(text) {
		for len(urls) > 0 && i >= urls[0][3] {
			urls = urls[1:]
		}
		c, at := text[i], offset+i
		rest := line[at:]
		inURL := len(urls) > 0 && i >= urls[0][2]
		// A backslash has no escape, but shows if the escape of the next character follows it.
		afterBackslash := i > 0 && text[i-1] == '\\' && strings.IndexByte("*_~`#.", c) >= 0
		if afterBackslash || last[c] > at && !inURL && (c != '_' || lastInPath > at || !insideWord(text, i)) {
			out.WriteByte('\\')
		}
		out.WriteByte(c)
		var acts bool
		switch c {
		case '\\':
			acts = i+1 < len(text) && strings.IndexByte("([", rest[1]) >= 0 // KaTeX
		case ']':
			acts = strings.HasPrefix(rest, "](")
		case '!':
			acts = strings.HasPrefix(text[i:], "![") && lastLink > at
		case '|':
			acts = strings.HasPrefix(rest, "||") && lastSpoiler > at+1
		case '<':
			acts = angleLink.MatchString(rest[:min(len(rest), maxLookahead)]) || longWord(rest)
		case ':':
			acts = (i == 0 || !isAlnum(text[i-1])) && emoji.MatchString(rest[:min(len(rest), maxLookahead)])
		}
		if acts {
			out.WriteString(gap)
		}
	}
	return out.String()
}

// maxLookahead keeps the work per character bounded.
const maxLookahead = 256

func longWord(s string) bool {
	return len(s) > maxLookahead && !strings.ContainsAny(s[:maxLookahead], " >")
}

// insideWord reports whether the underscore at i continues a word, as in file_write.
// There the parser takes up to two of them literally.
func insideWord(text string, i int) bool {
	if i > 1 && text[i-1] == '_' {
		i--
	}
	return i > 0 && isAlnum(text[i-1])
}
