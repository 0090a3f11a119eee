package approvals

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/store/words"
)

const (
	// detailsOnCard is in bytes, which are never fewer than any messenger's units.
	detailsOnCard = 1600
	blocksOnCard  = 9
	// An argument that is longer, or has several lines, gets a block of its own.
	longestInlineArgument = 200
	longestNote           = 2000
)

var plainKey = regexp.MustCompile(`^[\w.-]{1,64}$`)

// Details returns the notes, every argument and the diff, with invisible characters escaped. No
// value can pass for another argument: it is quoted, or stands in a block of its own.
func (p *Proposal) Details() channel.Text {
	var args map[string]json.RawMessage
	if err := json.Unmarshal(p.Args, &args); err != nil {
		return channel.Text{channel.Code("", markup.Visible(string(p.Args)))}
	}
	if question := ""; p.Agent == "" && json.Unmarshal(args["question"], &question) == nil {
		return channel.Text{{Kind: channel.QuoteBlock, Spans: []channel.Span{{Text: markup.Visible(question)}}}}
	}
	var inline []string
	var blocks channel.Text
	for _, key := range slices.Sorted(maps.Keys(args)) {
		label := key
		if !plainKey.MatchString(key) {
			label = strconv.QuoteToASCII(key)
		}
		var text string
		isText := json.Unmarshal(args[key], &text) == nil && strings.TrimSpace(text) != ""
		if isText && (len(text) > longestInlineArgument || strings.ContainsAny(text, "\n\"\\")) {
			blocks = append(blocks, relay.Line(label, ":"), channel.Code("", markup.Visible(text)))
		} else {
			inline = append(inline, label+": "+markup.Visible(string(args[key])))
		}
	}
	details := p.notes()
	if len(inline) > 0 {
		details = append(details, channel.Code("", strings.Join(inline, "\n")))
	}
	if p.Diff != "" {
		details = append(details, relay.Line("Change:"), channel.Code("diff", markup.Visible(strings.TrimSuffix(p.Diff, "\n"))))
	}
	return append(details, blocks...)
}

// notes gives each note one line, so that text which it quotes cannot pass for another.
func (p *Proposal) notes() channel.Text {
	var lines []channel.Block
	for _, note := range p.Notes {
		lines = append(lines, relay.Line(words.Line(markup.Visible(note), longestNote)))
	}
	if lines == nil {
		return nil
	}
	return channel.Text{relay.Lines(lines...)}
}

// shorten gives each block a fair share of the card, so that one long argument does not
// hide the others.
func shorten(details channel.Text) (shown channel.Text, shortened bool) {
	shown = slices.Clone(details[:min(len(details), blocksOnCard)])
	shortened = len(shown) < len(details)
	bySize := make([]int, len(shown))
	for i := range bySize {
		bySize[i] = i
	}
	slices.SortStableFunc(bySize, func(a, b int) int { return len(shown[a].String()) - len(shown[b].String()) })
	room := detailsOnCard
	for n, i := range bySize {
		text, share := shown[i].String(), room/(len(shown)-n)
		if len(text) > share {
			text, shortened = strings.ToValidUTF8(text[:share], ""), true
			shown[i].Spans = []channel.Span{{Text: text + "…"}}
		}
		room -= len(text)
	}
	return shown, shortened
}
