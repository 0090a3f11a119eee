package taskboard

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store/refusal"
)

// The limits on a question's options. The length is in characters.
const (
	maxOptions   = 6
	optionLength = 80
)

// CleanOptions checks a question's options, and returns each on one line and without control characters, so
// that a person sees what they choose. What is wrong is a [refusal.Error].
func CleanOptions(typed []string) (options []string, err error) {
	if len(typed) > maxOptions {
		return nil, refusal.Errorf("a question can have %d options at most, and this has %d; offer the likeliest, as the person can type any other", maxOptions, len(typed))
	}
	for i, option := range typed {
		option = strings.Join(strings.Fields(strings.Map(dropControl, option)), " ")
		switch {
		case option == "":
			return nil, refusal.Errorf("option %d is empty; give it a text, or leave it out", i+1)
		case utf8.RuneCountInString(option) > optionLength:
			return nil, refusal.Errorf("option %d is over %d characters; put the details in the question", i+1, optionLength)
		case slices.Contains(options, option):
			return nil, refusal.Errorf("option %d repeats an earlier one; give each once", i+1)
		}
		options = append(options, option)
	}
	return options, nil
}

// dropControl is a mapping for [strings.Map]. It keeps the two joiners, which emoji and Persian need.
func dropControl(r rune) rune {
	if unicode.In(r, unicode.Cc, unicode.Cf) && !unicode.IsSpace(r) && r != '\u200c' && r != '\u200d' {
		return -1
	}
	return r
}

// Choices returns a button for each of a question's options. The number keeps a label from posing as Approve, and the command short.
func (t Task) Choices() (choices []relay.Choice) {
	for i, option := range t.Options {
		number := strconv.Itoa(i + 1)
		choices = append(choices, relay.Choice{Label: number + ". " + option, Verb: "choose", Target: t.ID, Args: number, Unlisted: i > 0})
	}
	return choices
}

// withOptions gives a question's card its buttons. The text lists them too, as a phone cuts long labels.
func withOptions(card relay.Card, t Task) relay.Card {
	card.Choices = t.Choices()
	card.Choices[0].Hint = "(with your number). For any other answer, reply to this message."
	var lines []channel.Block
	for _, choice := range card.Choices {
		lines = append(lines, relay.Line(choice.Label))
	}
	card.Text = append(card.Text, relay.Lines(lines...))
	return card
}
