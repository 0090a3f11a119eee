package servertest

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"
)

// Telegram's limits on a rich message.
const (
	maxRichCharacters = 32768
	maxRichBlocks     = 500
	maxRichDepth      = 16
	maxTableColumns   = 20
)

type richBlock struct {
	Type   string
	Text   any
	Size   int
	Blocks []richBlock
	Cells  [][]struct {
		Text          any
		Align, Valign string
	}
}

// sendRichMessage takes only blocks, and of those the types that have no media.
func (s *Server) sendRichMessage(r *Request) reply {
	var input struct {
		Blocks        json.RawMessage `json:"blocks"`
		SkipDetection bool            `json:"skip_entity_detection"`
	}
	var blocks []richBlock
	if json.Unmarshal([]byte(r.Params["rich_message"]), &input) != nil || json.Unmarshal(input.Blocks, &blocks) != nil {
		return *badRequest("can't parse InputRichMessage JSON object")
	}
	var p richParser
	c := content{text: p.blocks(blocks, 1), rich: encode(object{"blocks": input.Blocks})}
	switch {
	case p.problem != "":
		return *badRequest("can't parse InputRichBlock: " + p.problem)
	case strings.TrimSpace(c.text) == "":
		return *badRequest("RICH_MESSAGE_CONTENT_REQUIRED")
	case p.count > maxRichBlocks, utf8.RuneCountInString(c.text) > maxRichCharacters:
		return *badRequest("rich message is too long")
	}
	c.pings = p.pings
	if !input.SkipDetection {
		detected, _ := parseContent(c.text, "", "")
		c.pings, c.commands = c.pings || detected.pings, detected.commands
	}
	return s.post(r, c)
}

// A richParser checks blocks, and returns what a person reads in them.
type richParser struct {
	count   int
	pings   bool
	problem string
}

func (p *richParser) require(ok bool, problem string) bool {
	if !ok && p.problem == "" {
		p.problem = problem
	}
	return ok
}

func (p *richParser) blocks(blocks []richBlock, depth int) string {
	if !p.require(depth <= maxRichDepth, "Too deep nesting") {
		return ""
	}
	var parts []string
	for _, b := range blocks {
		p.count++
		switch b.Type {
		case "paragraph", "pre", "footer", "heading":
			p.require(b.Text != nil, `Can't find field "text"`)
			p.require(b.Type != "heading" || (b.Size >= 1 && b.Size <= 6), `Can't find field "size"`)
			parts = append(parts, p.text(b.Text, depth))
		case "blockquote":
			parts = append(parts, p.blocks(b.Blocks, depth+1))
		case "table":
			parts = append(parts, p.table(b, depth))
		default:
			p.require(false, "Unsupported block type")
		}
	}
	return strings.Join(parts, "\n\n")
}

func (p *richParser) table(b richBlock, depth int) string {
	p.require(len(b.Cells) > 0, `Can't find field "cells"`)
	var lines []string
	for _, row := range b.Cells {
		p.count++
		p.require(len(row) <= maxTableColumns, "Too many columns")
		var cells []string
		for _, cell := range row {
			p.require(slices.Contains([]string{"left", "center", "right"}, cell.Align), "Invalid horizontal alignment")
			p.require(slices.Contains([]string{"top", "middle", "bottom"}, cell.Valign), "Invalid vertical alignment")
			cells = append(cells, p.text(cell.Text, depth+1))
		}
		lines = append(lines, strings.Join(cells, " | "))
	}
	return strings.Join(lines, "\n")
}

func (p *richParser) text(text any, depth int) string {
	if !p.require(depth <= maxRichDepth, "Too deep nesting") {
		return ""
	}
	switch text := text.(type) {
	case string:
		return text
	case []any:
		var out strings.Builder
		for _, part := range text {
			out.WriteString(p.text(part, depth+1))
		}
		return out.String()
	case object:
		kind, _ := text["type"].(string)
		address, _ := text["url"].(string)
		known := []string{"bold", "italic", "underline", "strikethrough", "spoiler", "code", "url", "mention", "text_mention"}
		p.require(slices.Contains(known, kind), "Unsupported rich text type")
		p.pings = p.pings || strings.HasSuffix(kind, "mention") || strings.HasPrefix(address, "tg://user")
		return p.text(text["text"], depth+1)
	}
	p.require(text == nil, "Unsupported rich text type")
	return ""
}
