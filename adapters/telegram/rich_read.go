package telegram

import (
	"cmp"
	"encoding/json"
	"strings"
)

// maxRichDepth bounds the nesting that is followed. Telegram allows 16 levels, and each can take two here.
const maxRichDepth = 40

// A richBlock has the fields of every type of block, and those of a list's item. A field of type any is rich
// text: a string, a list of rich texts, or an object with a type and mostly a text of its own.
type richBlock struct {
	Type                           string
	Text, Summary, Caption, Credit any
	Expression, Language, Label    string
	Blocks, Items                  []richBlock
	Cells                          [][]struct{ Text any }
	Buttons                        []any
	Location                       *location
	HasCheckbox                    bool `json:"has_checkbox"`
	IsChecked                      bool `json:"is_checked"`
	media
}

// A richReader flattens a rich message into text that looks like Markdown. The marks also keep
// a quotation, a code block, a list or a table from passing for a command.
type richReader struct {
	reading
	me identity
}

func readRich(raw json.RawMessage, me identity) reading {
	if len(raw) == 0 {
		return reading{}
	}
	r := richReader{me: me}
	var root richBlock
	// After a field of the wrong type, Unmarshal still fills in the others.
	if json.Unmarshal(raw, &root) != nil {
		r.unread = "a part of the formatted message"
	}
	r.text = r.blocks(root.Blocks, "\n\n", 0)
	return r.reading
}

func (r *richReader) blocks(blocks []richBlock, separator string, depth int) string {
	if depth > maxRichDepth {
		return r.skip("deeply nested text")
	}
	var parts []string
	for _, b := range blocks {
		parts = append(parts, joinLines(r.block(b, depth+1), r.inline(b.Caption, depth), r.inline(b.Credit, depth)))
	}
	return joinFilled(parts, separator)
}

func (r *richReader) block(b richBlock, depth int) string {
	files := b.attachments()
	r.files = append(r.files, files...)
	body := joinLines(r.inline(b.Summary, depth), r.inline(b.Text, depth), b.Expression, r.blocks(b.Blocks, "\n\n", depth))
	switch b.Type {
	case "paragraph", "footer", "details", "collage", "slideshow", "anchor":
		return body
	case "heading":
		return "# " + body
	case "pre":
		return "```" + b.Language + "\n" + body + "\n```"
	case "mathematical_expression":
		return "$$" + body + "$$"
	case "blockquote", "expandable_blockquote", "pullquote", "thinking":
		return "> " + strings.ReplaceAll(body, "\n", "\n> ")
	case "divider":
		return "---"
	case "list":
		return r.list(b.Items, depth)
	case "table":
		return r.table(b, depth)
	case "buttons":
		var labels []string
		for _, button := range b.Buttons {
			labels = append(labels, "["+r.inline(button, depth)+"]")
		}
		return strings.Join(labels, " ")
	}
	switch {
	case len(files) > 0:
		return "[file: " + files[0].Name + "]"
	case b.Location != nil:
		return b.Location.inWords()
	case body != "":
		return "[" + shorten(b.Type, maxKindUnits) + "] " + body
	}
	return r.skip(newKind(b.Type))
}

func (r *richReader) list(items []richBlock, depth int) string {
	var lines []string
	for _, item := range items {
		marker := cmp.Or(item.Label, "-") + " "
		if item.HasCheckbox {
			marker += checkbox(item.IsChecked)
		}
		lines = append(lines, marker+strings.ReplaceAll(r.blocks(item.Blocks, "\n", depth), "\n", "\n  "))
	}
	return joinLines(lines...)
}

var escapeCell = strings.NewReplacer("|", `\|`, "\n", " ")

func (r *richReader) table(b richBlock, depth int) string {
	var lines []string
	for _, row := range b.Cells {
		var cells []string
		for _, cell := range row {
			cells = append(cells, escapeCell.Replace(r.inline(cell.Text, depth)))
		}
		lines = append(lines, "| "+strings.Join(cells, " | ")+" |")
	}
	return joinLines(lines...)
}

func (r *richReader) inline(text any, depth int) string {
	if text != nil && depth > maxRichDepth {
		return r.skip("deeply nested text")
	}
	switch text := text.(type) {
	case string:
		return text
	case []any:
		var out strings.Builder
		for _, part := range text {
			out.WriteString(r.inline(part, depth+1))
		}
		return out.String()
	case object:
		return r.styled(text, depth+1)
	}
	return ""
}

// styled reads rich text that is an object. A caption and a button have that shape too, without a type.
func (r *richReader) styled(o object, depth int) string {
	field := func(name string) string { return r.inline(o[name], depth) }
	kind := field("type")
	words := cmp.Or(field("text"), field("alternative_text"), field("expression"), field("button"))
	switch kind {
	case "mention":
		r.mentionsBot = r.mentionsBot || strings.EqualFold(words, "@"+r.me.name)
	case "text_mention":
		who, _ := o["user"].(object)
		r.mentionsBot = r.mentionsBot || who["id"] == float64(r.me.id)
	case "strikethrough":
		return "~~" + words + "~~"
	case "", "anchor":
	default:
		if _, hasText := o["text"]; words == "" && !hasText {
			return r.skip(newKind(kind))
		}
	}
	address := cmp.Or(field("url"), field("email_address"), field("phone_number"))
	return joinLines(words+addressAfter(words, address), field("credit"))
}

// skip notes that something was not read, and returns what stands in for it.
func (r *richReader) skip(what string) string {
	r.unread = cmp.Or(r.unread, what)
	return placeholder(what)
}
