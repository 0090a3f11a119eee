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
	"countersign/store/text"
)

// Warning starts a note that stays on the card when the details are shortened.
const Warning = "⚠️ "

// FileHeading starts the line that names a file which a call runs. In a diff, the first such line
// ends the changes, and begins the text of those files.
const FileHeading = "==> "

const (
	// detailsOnCard is in bytes, which are never fewer than any messenger's units.
	detailsOnCard = 1600
	// The details share sharedOnCard with the lines around them, but get leastDetails in any case.
	sharedOnCard = 2300
	leastDetails = 640
	blocksOnCard = 9
	// An argument that is longer, or has several lines, gets a block of its own.
	longestInlineArgument = 200
)

var plainKey = text.NewName(`[\w.-]+`, 64)

// Details returns the notes, every argument and the diff, with invisible characters escaped. No
// value can pass for another argument: it is quoted, or stands in a block of its own.
func (p *Proposal) Details() channel.Text {
	if question, asks := p.question(); asks {
		return quoted(question)
	}
	return p.details(nil, p.Wording.Runs)
}

// Essentials is [Proposal.Details] without the arguments that the title, the command or the diff show in full.
func (p *Proposal) Essentials() channel.Text {
	if p.Kind() == Question {
		return p.Details()
	}
	return p.details(p.Wording.Shown, p.Wording.Runs)
}

// body is [Proposal.Details] without what the card's first lines show already.
func (p *Proposal) body() channel.Text {
	if question, asks := p.question(); asks {
		_, rest := splitQuestion(question)
		return quoted(rest)
	}
	runs := p.Wording.Runs
	if p.runsFitsLine() {
		runs = ""
	}
	return p.details(p.Wording.Shown, runs)
}

func quoted(content string) channel.Text {
	if content == "" {
		return nil
	}
	return channel.Text{{Kind: channel.QuoteBlock, Spans: []channel.Span{{Text: markup.Visible(content)}}}}
}

// details leaves out the arguments that are named as shown.
func (p *Proposal) details(shown []string, runs string) channel.Text {
	var args map[string]json.RawMessage
	if err := json.Unmarshal(p.Args, &args); err != nil {
		return channel.Text{channel.Code("", markup.Visible(string(p.Args)))}
	}
	for _, key := range shown {
		delete(args, key)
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
	if title := markup.Visible(p.title()); !fitsLine(title, longestTitleOnCard) {
		details = append(details, relay.Line("The action in full:"), channel.Code("", title))
	}
	if runs != "" {
		details = append(details, relay.Line("Runs:"), channel.Code("", markup.Visible(runs)))
	}
	if len(inline) > 0 {
		details = append(details, channel.Code("", strings.Join(inline, "\n")))
	}
	change, files, runsFiles := strings.Cut("\n"+strings.TrimSuffix(p.Diff, "\n"), "\n"+FileHeading)
	if change = strings.TrimPrefix(change, "\n"); change != "" {
		details = append(details, relay.Line("Change:"), channel.Code("diff", markup.Visible(change)))
	}
	if runsFiles {
		blocks = append(blocks, relay.Line("Files that it runs:"), channel.Code("", markup.Visible(FileHeading+files)))
	}
	return append(details, blocks...)
}

// notes gives each note one line, so that text which it quotes cannot pass for another. The
// warnings come first, in a block of their own.
func (p *Proposal) notes() (blocks channel.Text) {
	var warnings, others []string
	for _, note := range p.Notes {
		text, warns := strings.CutPrefix(note, Warning)
		if text = strings.Join(strings.Fields(markup.Visible(text)), " "); warns {
			warnings = append(warnings, Warning+text)
		} else {
			others = append(others, text)
		}
	}
	for _, lines := range [][]string{warnings, others} {
		if lines != nil {
			blocks = append(blocks, unlinked(strings.Join(lines, "\n")))
		}
	}
	return blocks
}

// shorten gives each block a fair share of the card, so that one long argument does not
// hide the others. The warnings get their room first, and share it in the same way.
func shorten(details channel.Text, room int) (shown channel.Text, shortened bool) {
	shown = slices.Clone(details[:min(len(details), blocksOnCard)])
	texts := make([]string, len(shown))
	for i, block := range shown {
		texts[i] = block.String()
	}
	rest, room := texts, min(max(room, leastDetails), detailsOnCard)
	if len(shown) > 0 && shown[0].Kind == channel.ParagraphBlock && strings.HasPrefix(texts[0], Warning) {
		warnings := strings.Split(texts[0], "\n")
		trimToFit(warnings, room*5/8)
		texts[0] = strings.Join(warnings, "\n")
		rest, room = texts[1:], room-len(texts[0])
	}
	trimToFit(rest, room)
	for i, text := range texts {
		if text != shown[i].String() {
			shown[i].Spans, shortened = []channel.Span{{Text: text}}, true
		}
	}
	return shown, shortened || len(shown) < len(details)
}

// trimToFit cuts the longest of the texts until all of them fit in about room bytes.
func trimToFit(texts []string, room int) {
	bySize := make([]int, len(texts))
	for i := range bySize {
		bySize[i] = i
	}
	slices.SortStableFunc(bySize, func(a, b int) int { return len(texts[a]) - len(texts[b]) })
	for n, i := range bySize {
		most := max(room, 0) / (len(texts) - n)
		room -= min(len(texts[i]), most)
		if len(texts[i]) > most {
			texts[i] = text.Clip(texts[i], most) + "…"
		}
	}
}

// wordInProse matches a word without the punctuation around it.
var wordInProse = regexp.MustCompile(`[^\s("](\S*[^\s.,;:)"])?`)

// unlinked sets in a fixed-width font the words of which a messenger would make links, mentions or commands.
func unlinked(prose string) channel.Block {
	var parts []any
	done := 0
	for _, at := range wordInProse.FindAllStringIndex(prose, -1) {
		if word := prose[at[0]:at[1]]; tappable.MatchString(word) {
			parts, done = append(parts, prose[done:at[0]], relay.Mono(word)), at[1]
		}
	}
	return relay.Line(append(parts, prose[done:])...)
}
