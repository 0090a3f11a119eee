package taskboard

import (
	"cmp"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/text"
)

const (
	// textOnCard is in characters. A longer text goes before the card in full.
	textOnCard = 1200
	// An address that is due more than singleNudges nudges gets them as one message.
	singleNudges = 3
	bundledLines = 30
)

func nudgeSubject(id string) string { return id + "/nudge" }

// assigneeAddress returns where to reach the person who is to do a task. The zero address
// means the operators. For a group, its Person is "group:NAME".
func (t *Task) assigneeAddress() relay.Address {
	name := strings.TrimPrefix(t.Assignee, "@")
	switch {
	case t.Question && t.ReportTo.Person == name:
		return t.ReportTo
	case t.Question && t.Assignee == Anyone:
		return t.Owner()
	case t.Assignee == Anyone:
		return relay.Address{}
	}
	return relay.Address{Person: name}
}

// AsksInRoom reports whether the task's card goes to a room, for that person to answer.
func (t *Task) AsksInRoom(person string) bool {
	to := t.assigneeAddress()
	inRoom := to.IsZero() || to.Channel != "" && !to.Place.Direct
	return inRoom && (t.Assignee == Anyone || t.Assignee == "@"+person)
}

func (b *Board) postCard(tx *store.Tx, t Task, card relay.Card, to relay.Address) (err error) {
	if card.Work, err = WorkOf(tx, t); err != nil {
		return err
	}
	addresses := []relay.Address{to}
	if to.IsZero() || people.IsGroup(to.Person) {
		if addresses, err = b.severalAt(tx, to); err != nil {
			return err
		}
	}
	return b.outbox.PostCard(tx, card, addresses)
}

// quoteCard returns a card that quotes a text which a person or an agent wrote.
func quoteCard(id string, headline channel.Block, content string) relay.Card {
	quote := func(text string) channel.Block {
		return channel.Block{Kind: channel.QuoteBlock, Spans: []channel.Span{{Text: text}}}
	}
	card := relay.Card{Subject: id, Text: channel.Text{headline}}
	if short := text.Shorten(content, textOnCard); short != content {
		card.Preface = channel.Text{relay.Line(relay.Strong(id + " in full")), quote(content)}
		content = short
	}
	if strings.TrimSpace(content) != "" {
		card.Text = append(card.Text, quote(content))
	}
	return card
}

// announce tells a person of their task or question.
func (b *Board) announce(tx *store.Tx, t Task) error {
	from := cmp.Or(t.Asker.Agent, t.Requester)
	who := strings.TrimPrefix(t.Assignee, "@")
	if t.Assignee == Anyone {
		who = "a person"
	}
	headline := relay.Line(relay.Strong("Task for "+who), " · ", t.ID)
	hint := "[answer]"
	if t.Question {
		headline, hint = relay.Line(relay.Strong("Question"), " · ", t.ID), "YOUR ANSWER (or reply to this message)"
	}
	if from != "" && (!t.Question || from != who) {
		headline = relay.Line(headline, " · from ", from)
	}
	if !strings.HasPrefix(text.Line(t.Text, longestTitle), strings.TrimSuffix(t.Title, "…")) {
		headline = relay.Lines(headline, relay.Line(markup.Visible(t.Title)))
	}
	card := quoteCard(t.ID, headline, t.Text)
	card.Choices = []relay.Choice{{Label: "Done", Verb: "done", Target: t.ID, Hint: hint, Tone: channel.Positive}}
	if len(t.Options) > 0 {
		card = withOptions(card, t)
	}
	return b.postCard(tx, t, card, t.assigneeAddress())
}

// askForReview sends the review card to whoever asked for the task. The card quotes the result
// only if that was reported to another address.
func (b *Board) askForReview(tx *store.Tx, t Task) error {
	result := t.Result
	if t.Owner() == t.ReportTo {
		result = ""
	}
	card := quoteCard(t.ID, relay.Lines(
		relay.Line(relay.Strong("Ready for review"), " · ", t.ID, " · by ", t.Assignee),
		relay.Line(markup.Visible(t.Title)),
		relay.Line("Acceptance: ", text.Line(t.Acceptance, 600))), result)
	card.Choices = []relay.Choice{
		{Label: "Accept", Verb: "accept", Target: t.ID, Tone: channel.Positive},
		{Label: "Send back", Verb: "sendback", Target: t.ID, Hint: "[what to change]", Tone: channel.Negative},
	}
	return b.postCard(tx, t, card, t.Owner())
}

// CloseCards takes the buttons off a task's cards, and adds a line that says why.
func (b *Board) CloseCards(tx *store.Tx, id, note string) error {
	if err := b.outbox.CloseCard(tx, id, note); err != nil {
		return err
	}
	return b.closeNudge(tx, id, note)
}

// closeNudge is [Board.CloseCards] for the nudge alone.
func (b *Board) closeNudge(tx *store.Tx, id, note string) error {
	return b.outbox.CloseCard(tx, nudgeSubject(id), note)
}

// sendNudges reminds the person whom each stalled task waits for, or else the operators.
func (b *Board) sendNudges(tx *store.Tx, stalls []stall) error {
	if len(stalls) == 0 {
		return nil
	}
	inRoom, err := b.outbox.NotifiesRoom(tx)
	if err != nil {
		return err
	}
	var order []relay.Address
	byAddress := map[relay.Address][]stall{}
	for _, s := range stalls {
		var to relay.Address
		switch {
		case s.Status == InReview:
			to = s.Owner()
		case s.Status == InProgress && s.Kind == ForPerson:
			to = s.assigneeAddress()
		}
		if to.IsZero() && inRoom && s.ReportTo.Place.Direct {
			s.Title, s.Result = "(private)", ""
		}
		if byAddress[to] == nil {
			order = append(order, to)
		}
		byAddress[to] = append(byAddress[to], s)
	}
	for _, to := range order {
		if len(byAddress[to]) > singleNudges {
			if err := b.post(tx, to, bundle(byAddress[to], tx.Now)); err != nil {
				return err
			}
			continue
		}
		for _, s := range byAddress[to] {
			if err := b.postCard(tx, s.Task, nudgeCard(s, tx.Now), to); err != nil {
				return err
			}
		}
	}
	return nil
}

func nudgeCard(s stall, now time.Time) relay.Card {
	lines := []channel.Block{relay.Line(relay.Strong("Reminder"), " · ", s.ID, " (", s.Assignee, ") ", s.why(now)), relay.Line(markup.Visible(s.Title))}
	if s.Status == Blocked && s.Result != "" {
		lines = append(lines, relay.Line(text.Sentence(text.Line(markup.Visible(s.Result), 400))))
	}
	if s.nudge >= maxNudges {
		lines = append(lines, relay.Line("This is the last reminder, unless you snooze it."))
	}
	return relay.Card{Subject: nudgeSubject(s.ID), Text: channel.Text{relay.Lines(lines...)}, Choices: []relay.Choice{
		{Label: "Snooze", Verb: "snooze", Target: s.ID, Hint: "[how long; default 1d]"},
		{Label: "Reopen", Verb: "reopen", Target: s.ID},
		{Label: "Cancel", Verb: "cancel", Target: s.ID, Tone: channel.Negative},
	}}
}

func bundle(stalls []stall, now time.Time) relay.Outgoing {
	lines := []channel.Block{relay.Line(relay.Strong("Reminder: " + text.Count(len(stalls), "task") + " are waiting"))}
	for _, s := range stalls[:min(len(stalls), bundledLines)] {
		lines = append(lines, relay.Line("• ", s.ID, " (", s.Assignee, ") ", text.Line(markup.Visible(s.Title), titleLength), ": ", s.why(now)))
	}
	if more := len(stalls) - bundledLines; more > 0 {
		lines = append(lines, relay.Line("… and ", more, " more"))
	}
	return relay.Outgoing{Kind: relay.Notice, Text: channel.Text{relay.Lines(lines...), relay.Line(
		"For each, send ", relay.Command("done ID"), ", ", relay.Command("snooze ID"), ", ", relay.Command("reopen ID"), " or ", relay.Command("cancel ID"), ".")}}
}
