package relay

import (
	"cmp"
	"slices"
	"strings"

	"countersign/channel"
	"countersign/store"
)

// A cardView is what one copy of a card says at the moment.
type cardView struct {
	preface, text channel.Text
	actions       []channel.Action
	version       int
}

const (
	// firstVersion is assumed of a post that we only learn of later, as it may be that old.
	firstVersion = 1
	// voidVersion is the version of every void copy.
	voidVersion = -1
)

func loadCardView(q store.Querier, code string) (cardView, error) {
	var choices []Choice
	var void bool
	f, err := store.One(q, func(f *cardView) []any {
		return []any{store.JSON(&f.preface), store.JSON(&f.text), store.JSON(&choices), &f.version, &void}
	}, `SELECT preface, text, choices, version, void FROM card_copies JOIN cards ON cards.id = card WHERE code = ?`, code)
	if void {
		return cardView{text: channel.Plain("This card is no longer valid."), version: voidVersion}, nil
	}
	if len(f.text) == 0 {
		f.text = channel.Plain("(empty card)")
	}
	if err != nil || len(choices) == 0 {
		return f, err
	}
	typed := []channel.Block{Line("Press a button, or send:")}
	for _, choice := range choices {
		command := choice.Verb + " " + cmp.Or(choice.Target, code)
		f.actions = append(f.actions, channel.Action{Label: choice.Label, Command: command, Tone: choice.Tone})
		typed = append(typed, Line(Command(command), strings.TrimRight(" "+choice.Hint, " ")))
	}
	f.text = slices.Concat(channel.Text{Line(cardMark+" ", f.text[0])}, f.text[1:], channel.Text{Lines(typed...)})
	return f, nil
}
