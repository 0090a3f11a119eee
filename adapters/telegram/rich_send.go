package telegram

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/go-telegram/bot/models"

	"countersign/channel"
)

// Telegram's limits on a rich message. What fits an ordinary message is within its others.
const (
	maxRichBlocks   = 500 // a table's rows and a quotation's paragraph count too
	maxTableColumns = 20
	headingSize     = 4 // of 1, the largest, to 6
)

var richStyles = []struct {
	style channel.Style
	name  string
}{{channel.Mono, "code"}, {channel.Strike, "strikethrough"}, {channel.Italic, "italic"}, {channel.Bold, "bold"}}

// richBlocks returns m as the blocks of a rich message, or nil if it goes as an ordinary one. That is so
// unless it has a table, and also if it may be edited later. Blocks leave Telegram no markup to parse.
func richBlocks(m channel.Message) []object {
	if len(m.Actions) > 0 || m.Status || !slices.ContainsFunc(m.Text, isTable) {
		return nil
	}
	var blocks []object
	count, tables := 0, 0
	for _, b := range m.Text {
		if rows := tableRows(b); rows != nil {
			blocks = append(blocks, object{"type": "table", "cells": rows, "is_bordered": true})
			count, tables = count+1+len(rows), tables+1
		} else if spans := layout(b, linkHidden); len(spans) > 0 {
			blocks = append(blocks, textBlock(b, spans))
			count += 2
		}
	}
	if tables == 0 || count > maxRichBlocks {
		return nil
	}
	return blocks
}

func isCell(s channel.Span) bool { return s.Cell.Row > 0 && s.Cell.Column > 0 }

func isTable(b channel.Block) bool {
	return b.Kind == channel.CodeBlock && slices.ContainsFunc(b.Spans, isCell)
}

// tableRows returns the cells of a table, or nil if the block is none or is too large for one.
func tableRows(b channel.Block) [][]object {
	if !isTable(b) {
		return nil
	}
	cells := slices.DeleteFunc(slices.Clone(b.Spans), func(s channel.Span) bool { return !isCell(s) })
	first, last, columns := cells[0].Cell.Row, 0, 0
	for _, s := range cells {
		first, last, columns = min(first, s.Cell.Row), max(last, s.Cell.Row), max(columns, s.Cell.Column)
	}
	if columns > maxTableColumns || last-first >= maxRichBlocks {
		return nil
	}
	grid := make([][maxTableColumns]channel.Span, last-first+1)
	for _, s := range cells {
		cell := &grid[s.Cell.Row-first][s.Cell.Column-1]
		cell.Text, cell.Cell = cell.Text+s.Text, s.Cell
	}
	rows := make([][]object, len(grid))
	for r := range grid {
		for _, s := range grid[r][:columns] {
			rows[r] = append(rows[r], object{
				"text": validUTF8(s.Text), "is_header": first+r == 1, "align": cmp.Or(s.Cell.Align, "left"), "valign": "top",
			})
		}
	}
	return rows
}

func textBlock(b channel.Block, spans []channel.Span) object {
	switch b.Kind {
	case channel.CodeBlock:
		code := object{"type": "pre", "text": spans[0].Text}
		if languageName.MatchString(b.Language) {
			code["language"] = b.Language
		}
		return code
	case channel.HeadingBlock:
		return object{"type": "heading", "size": headingSize, "text": richText(spans)}
	case channel.QuoteBlock:
		return object{"type": "blockquote", "blocks": []object{{"type": "paragraph", "text": richText(spans)}}}
	}
	return object{"type": "paragraph", "text": richText(spans)}
}

func richText(spans []channel.Span) []any {
	parts := make([]any, len(spans))
	for i, s := range spans {
		parts[i] = s.Text
		for _, format := range richStyles {
			if s.Style&format.style != 0 {
				parts[i] = object{"type": format.name, "text": parts[i]}
			}
		}
		if s.Link != "" {
			parts[i] = object{"type": "url", "url": s.Link, "text": parts[i]}
		}
	}
	return parts
}

func (a *adapter) sendRich(ctx context.Context, m channel.Message, topic int, blocks []object) (*models.Message, error) {
	params := object{
		"chat_id":              m.To.Chat,
		"disable_notification": m.Silent,
		// Without detection, no name, command or address in a cell can be tapped, and none pings.
		"rich_message": object{"blocks": blocks, "skip_entity_detection": true},
	}
	if topic != 0 {
		params["message_thread_id"] = topic
	}
	// The library would fail a message that has been posted over anything in the echo that it cannot decode.
	var posted envelope
	err := a.api.call(ctx, "sendRichMessage", params, &posted)
	return &models.Message{ID: int(posted.ID), Chat: models.Chat{ID: posted.Chat.ID}}, err
}

// refusesRich reports an answer after which nothing was posted, and an ordinary message may still go.
func refusesRich(err error) bool {
	return hasStatus(err, http.StatusBadRequest) || hasStatus(err, http.StatusForbidden) || lacksMethod(err)
}
