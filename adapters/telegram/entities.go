package telegram

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
)

// An entity marks a stretch of a text, in UTF-16 units.
type entity struct {
	Type   string `json:"type"`
	Offset int    `json:"offset"`
	Length int    `json:"length"`
	URL    string `json:"url"`
	User   user   `json:"user"`
}

func (e entity) end() int { return e.Offset + e.Length }

func (e entity) within(units []uint16) bool {
	return e.Offset >= 0 && e.Length >= 0 && e.Offset <= len(units) && e.Length <= len(units)-e.Offset
}

func (e entity) in(units []uint16) string { return string(utf16.Decode(units[e.Offset:e.end()])) }

func mentions(text string, entities []entity, me identity) bool {
	units := utf16.Encode([]rune(text))
	return slices.ContainsFunc(entities, func(e entity) bool {
		if e.Type == "text_mention" {
			return e.User.ID == me.id
		}
		return e.Type == "mention" && e.within(units) && strings.EqualFold(e.in(units), "@"+me.name)
	})
}

// withAddresses puts the address of each hidden link after its words.
func withAddresses(text string, entities []entity) string {
	units := utf16.Encode([]rune(text))
	links := slices.DeleteFunc(slices.Clone(entities), func(e entity) bool { return e.Type != "text_link" || !e.within(units) })
	slices.SortStableFunc(links, func(a, b entity) int { return cmp.Compare(a.end(), b.end()) })
	var out strings.Builder
	copied := 0
	for i, link := range links {
		// A change of style can break one link into several.
		if i+1 < len(links) && links[i+1].URL == link.URL && links[i+1].Offset == link.end() {
			continue
		}
		out.WriteString(string(utf16.Decode(units[copied:link.end()])))
		out.WriteString(addressAfter(link.in(units), link.URL))
		copied = link.end()
	}
	return out.String() + string(utf16.Decode(units[copied:]))
}

// addressAfter returns what follows a link's words, which is nothing if they are the address.
func addressAfter(words, address string) string {
	if address == "" || address == words {
		return ""
	}
	return " (" + address + ")"
}

// quoteMark returns what keeps a text that opens with a quotation or a code block from passing for a command.
// Inline code gets no mark: the bot's messages show commands that way, and people paste them.
func quoteMark(text string, entities []entity) string {
	rest := strings.TrimLeftFunc(text[len(leadingMention.FindString(text)):], unicode.IsSpace)
	start := utf16Len(text[:len(text)-len(rest)])
	for _, e := range entities {
		if e.Offset <= start && (e.Type == "blockquote" || e.Type == "expandable_blockquote" || e.Type == "pre") {
			return "> "
		}
	}
	return ""
}
