package telegram

import (
	"regexp"
	"strings"
	"unicode/utf16"

	"github.com/go-telegram/bot/models"

	"countersign/channel"
)

// Telegram's limits on one message.
const (
	maxTextUnits = 4096  // UTF-16 units, after parsing
	maxTextBytes = 32768 // before parsing
	// maxEntities stays under the hundred or so past which Telegram drops formatting,
	// which would arm the names that were set as code.
	maxEntities = 90
)

var (
	escapeText      = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	escapeAttribute = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;")
	languageName    = regexp.MustCompile(`^[\w+#-]{1,40}$`)
)

// A rendering is a text in the fields that a send or an edit has for it.
type rendering struct {
	text     string
	mode     models.ParseMode
	entities []models.MessageEntity
}

func fits(t channel.Text) bool {
	// Splitting asks often, mostly about far too much text.
	units := 0
	for _, b := range t {
		for _, s := range b.Spans {
			if units += utf16Len(validUTF8(s.Text)); units > maxTextUnits {
				return false
			}
		}
	}
	var w htmlWriter
	w.text(t)
	return w.units <= maxTextUnits && w.out.Len() <= maxTextBytes && w.entities <= maxEntities
}

func renderHTML(t channel.Text) rendering {
	var w htmlWriter
	w.text(t)
	return rendering{text: w.out.String(), mode: models.ParseModeHTML}
}

// renderPlain leaves Telegram nothing to parse. Code is still marked, by position, so
// that names and commands stay disarmed. So are links, if their addresses do not fit into the text.
func renderPlain(t channel.Text) rendering {
	if r := plainWith(t, linkSpelled); utf16Len(r.text) <= maxTextUnits && len(r.entities) <= maxEntities {
		return r
	}
	return plainWith(t, linkHidden)
}

func plainWith(t channel.Text, links linkMode) rendering {
	var out strings.Builder
	var entities []models.MessageEntity
	offset := 0
	for i, b := range t {
		if i > 0 {
			out.WriteString("\n\n")
			offset += 2
		}
		for _, s := range layout(b, links) {
			length := utf16Len(s.Text)
			if s.Style == channel.Mono {
				entities = append(entities, models.MessageEntity{Type: models.MessageEntityTypeCode, Offset: offset, Length: length})
			}
			if s.Link != "" {
				entities = append(entities, models.MessageEntity{Type: models.MessageEntityTypeTextLink, Offset: offset, Length: length, URL: s.Link})
			}
			out.WriteString(s.Text)
			offset += length
		}
	}
	return rendering{text: out.String(), entities: entities}
}

// An htmlWriter writes Telegram's HTML and counts what it will come to.
type htmlWriter struct {
	out      strings.Builder
	units    int
	entities int
}

func (w *htmlWriter) text(t channel.Text) {
	for i, b := range t {
		if i > 0 {
			w.characters("\n\n")
		}
		w.block(b)
	}
}

func (w *htmlWriter) block(b channel.Block) {
	spans := layout(b, linkHidden)
	switch {
	case len(spans) == 0:
	case b.Kind == channel.CodeBlock && languageName.MatchString(b.Language):
		w.open(`<pre><code class="language-` + b.Language + `">`)
		w.characters(spans[0].Text)
		w.out.WriteString("</code></pre>")
	case b.Kind == channel.CodeBlock:
		w.open("<pre>")
		w.characters(spans[0].Text)
		w.out.WriteString("</pre>")
	case b.Kind == channel.QuoteBlock:
		w.open("<blockquote>")
		w.spans(spans)
		w.out.WriteString("</blockquote>")
	default:
		w.spans(spans)
	}
}

var styleTags = []struct {
	style channel.Style
	name  string
}{{channel.Bold, "b"}, {channel.Italic, "i"}, {channel.Strike, "s"}, {channel.Mono, "code"}}

func (w *htmlWriter) spans(spans []channel.Span) {
	for _, s := range spans {
		closing := ""
		if s.Link != "" {
			w.open(`<a href="` + escapeAttribute.Replace(s.Link) + `">`)
			closing = "</a>"
		}
		for _, tag := range styleTags {
			if s.Style&tag.style != 0 {
				w.open("<" + tag.name + ">")
				closing = "</" + tag.name + ">" + closing
			}
		}
		w.characters(s.Text)
		w.out.WriteString(closing)
	}
}

func (w *htmlWriter) open(tag string) {
	w.out.WriteString(tag)
	w.entities++
}

func (w *htmlWriter) characters(s string) {
	w.out.WriteString(escapeText.Replace(s))
	w.units += utf16Len(s)
}

func utf16Len(s string) int {
	n := 0
	for _, r := range s {
		n += utf16.RuneLen(r)
	}
	return n
}

// shorten cuts s to at most limit UTF-16 units, and marks the cut.
func shorten(s string, limit int) string {
	s = validUTF8(s)
	if utf16Len(s) <= limit {
		return s
	}
	n := 0
	for i, r := range s {
		if n += utf16.RuneLen(r); n >= limit {
			return s[:i] + "…"
		}
	}
	return s
}
