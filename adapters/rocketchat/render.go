package rocketchat

import (
	"net/url"
	"regexp"
	"strings"

	"countersign/channel"
)

// gap is a zero-width space. It breaks up syntax that has no escape.
const gap = "\u200b"

var (
	lineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	// The parser gives up on a fence whose language has any other character.
	fenceLanguage = regexp.MustCompile(`^[\w-]+$`)
	languageNames = map[string]string{"c++": "cpp", "c#": "csharp", "f#": "fsharp"}

	atSign       = regexp.MustCompile(`@[\pL\pN_.-]+`)
	everybody    = regexp.MustCompile(`^@(all|here)\.*$`)
	addressStart = regexp.MustCompile(`[a-zA-Z0-9]/?$`)
	// The parser ends a room's name, a phone number or a mention at an @, and starts anew. An escape can have that effect too.
	endsBeforeAt = regexp.MustCompile(`[#@\\]|\+[\d(]`)
	queryKey     = regexp.MustCompile(`[?&][\w%]{3,9}=`)
)

// render writes t in Rocket.Chat's markup. What a person sees and copies is t's own
// text, except for a gap at the spots that would otherwise act.
func render(t channel.Text) string {
	blocks := make([]string, 0, len(t))
	for _, b := range t {
		if b.Kind == channel.CodeBlock {
			blocks = append(blocks, fence(b))
			continue
		}
		var lines []string
		for _, spans := range splitLines(b) {
			lines = append(lines, renderLine(spans))
		}
		text := strings.Join(lines, "\n")
		// A quote's last line shows its mark if it is blank.
		if quoted := strings.TrimRight(text, " \t\n"); b.Kind == channel.QuoteBlock && quoted != "" {
			text = "> " + strings.ReplaceAll(quoted, "\n", "\n> ")
		}
		blocks = append(blocks, text)
	}
	// The server looks for mentions and permalinks in the raw text, code included.
	return breakPermalinks(breakMentions(strings.Join(blocks, "\n\n")))
}

func fence(b channel.Block) string {
	language := b.Language
	if !fenceLanguage.MatchString(language) {
		language = languageNames[strings.ToLower(language)]
	}
	code := strings.TrimSuffix(lineBreaks.Replace(b.String()), "\n")
	for strings.Contains(code, "```") {
		code = strings.ReplaceAll(code, "```", "``"+gap+"`")
	}
	if strings.Trim(code, "\n") == "" {
		code = " " // an empty fence is no fence
	}
	return "```" + language + "\n" + code + "\n```"
}

// splitLines returns the spans of each line, with like neighbours joined. A heading
// is set in bold, because the markup's own headings allow no escapes.
func splitLines(b channel.Block) [][]channel.Span {
	lines := [][]channel.Span{nil}
	for _, s := range b.Spans {
		if b.Kind == channel.HeadingBlock {
			s.Style |= channel.Bold
		}
		for i, text := range strings.Split(lineBreaks.Replace(s.Text), "\n") {
			if i > 0 {
				lines = append(lines, nil)
			}
			line := &lines[len(lines)-1]
			switch n := len(*line); {
			case n > 0 && (*line)[n-1].Link == s.Link && ((*line)[n-1].Style == s.Style || s.Link != ""):
				(*line)[n-1].Text += text
			case text != "" || (s.Text == "" && s.Link != ""):
				*line = append(*line, channel.Span{Text: text, Style: s.Style, Link: s.Link})
			}
		}
	}
	return lines
}

// breakMentions leaves alone an @ inside an address or a path, where it mentions nobody.
func breakMentions(s string) string {
	var out strings.Builder
	done, previous := 0, 0
	for _, at := range atSign.FindAllStringIndex(s, -1) {
		i := at[0]
		word := s[previous:i]
		word = word[strings.LastIndexAny(word, " \n\",")+1:]
		inAddress := addressStart.MatchString(word) && !endsBeforeAt.MatchString(word) && isAlnum(s[i+1])
		if !inAddress || strings.HasPrefix(s[at[1]:], "@") || everybody.MatchString(s[i:at[1]]) {
			out.WriteString(s[done:i+1] + gap)
			done = i + 1
		}
		previous = i
	}
	return out.String() + s[done:]
}

// breakPermalinks keeps the server from quoting a linked message with the bot's access.
// It knows itself by an address that may differ from ours, so any host counts.
func breakPermalinks(s string) string {
	return queryKey.ReplaceAllStringFunc(s, func(pair string) string {
		if key, _ := url.QueryUnescape(pair[1 : len(pair)-1]); key == "msg" {
			return pair[:1] + gap + pair[1:]
		}
		return pair
	})
}

func isAlnum(c byte) bool {
	return c >= '0' && c <= '9' || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z'
}
