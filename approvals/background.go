package approvals

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/store/text"
)

// A Background is what led to a call. It informs the person, and decides nothing.
type Background struct {
	// About describes the outside event that the work is for, and completes "For". It is foreign text.
	About string `json:"about,omitempty"`
	// AgentReason is what the model wrote beside the call.
	AgentReason string `json:"agent_reason,omitempty"`
	// Sources are where the foreign text that the agent has read came from, oldest first.
	Sources []string `json:"sources,omitempty"`
	// MoreSources means that there are, or may be, others.
	MoreSources   bool           `json:"more_sources,omitempty"`
	OutsideValues []OutsideValue `json:"outside_values,omitempty"`
	// Stale means that only foreign text from earlier requests makes the call need a person.
	Stale bool `json:"stale_foreign_text,omitempty"`
	// HostsToTrust are set if only text from these hosts makes the call need a person.
	HostsToTrust []string `json:"hosts_to_trust,omitempty"`
}

// An OutsideValue is part of an argument that stands in foreign text, and not in a person's own words.
type OutsideValue struct {
	Value  string `json:"value"`
	Source string `json:"source"`
	// Quote is the foreign text around the value.
	Quote string `json:"quote,omitempty"`
	// Private means that the quote is only for the person from whose direct chat the call comes.
	Private bool `json:"private,omitempty"`
}

const (
	sourcesOnCard = 3
	valuesOnCard  = 3
	// These are in characters.
	longestSource     = 60
	longestValue      = 80
	reasonOnCard      = 240
	longestFullReason = 2000
)

// scrubbedBackground returns a background as it is stored. It masks before it shortens, as a piece of a secret would not be recognised.
func scrubbedBackground(b Background, scrub func(string) string) Background {
	b.About, b.AgentReason = scrub(b.About), text.Line(scrub(b.AgentReason), longestFullReason)
	b.OutsideValues = slices.Clone(b.OutsideValues)
	for i, v := range b.OutsideValues {
		b.OutsideValues[i] = OutsideValue{Value: scrub(v.Value), Source: scrub(v.Source), Quote: scrub(v.Quote), Private: v.Private}
	}
	return b
}

// AllSources returns the sources of the foreign text behind the call. A proposal without a background knows only the first.
func (p *Proposal) AllSources() []string {
	if len(p.Sources) == 0 && p.Taint != "" {
		return []string{p.Taint}
	}
	return p.Sources
}

// purposeLine says what the call is for and who asked, or is empty.
func (p *Proposal) purposeLine(limit int) channel.Block {
	title := inert(UnlikeCard(p.Trigger), limit, 0)
	switch {
	case p.Kind() == Question:
		return relay.Line("Asked by ", title)
	case p.About != "":
		return relay.Line("For ", inert(UnlikeCard(p.About), limit, 0), " (", p.Task, ")")
	case p.Task != "" && p.Requester != "":
		return relay.Line("For task ", p.Task, " from ", p.Requester, ": ", title)
	case p.Task != "":
		return relay.Line("For task ", p.Task, ": ", title)
	case p.Requester != "" && title.Text != "":
		return relay.Line("Asked by ", p.Requester, ": ", title)
	case p.Requester != "":
		return relay.Line("Asked by ", p.Requester)
	case p.Kind() == ManualCall:
		return relay.Line("Asked by the operator")
	}
	return channel.Block{}
}

// cardLabel matches the words that start a card's own lines.
var cardLabel = regexp.MustCompile(`(?i)\b(runs|change|order|approvals|unchecked|outside text|or send) ?[:：꞉∶]`)

// UnlikeCard takes from other people's and models' words the signs and labels by which a card's own
// lines are known, as a lock screen shows no fonts and wraps lines anywhere.
func UnlikeCard(words string) string {
	words = strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.So, unicode.Variation_Selector) && r != '°' {
			return -1
		}
		return r
	}, words)
	return cardLabel.ReplaceAllString(text.Line(words, longestFullReason), "$1 –")
}

// sourceSpan leaves a source of one word as it is, as that may be an address such as http://order:8080.
func sourceSpan(source string, limit int) channel.Span {
	if strings.ContainsFunc(source, unicode.IsSpace) {
		source = UnlikeCard(source)
	}
	return inert(source, limit, 0)
}

// reasonLine gives the agent's reason, or is empty if no agent has made the call.
func (p *Proposal) reasonLine(limit int) channel.Block {
	if p.Kind() != AgentCall {
		return channel.Block{}
	}
	reason := UnlikeCard(p.AgentReason)
	if reason == "" {
		return relay.Line(p.Agent, " gave no reason.")
	}
	return relay.Line(p.Agent, " says, unchecked: ", relay.Excerpt(reason, limit))
}

// sourcesLine names the first source and the newest ones, up to most, or is empty.
func (p *Proposal) sourcesLine(most, limit int) channel.Block {
	sources := p.AllSources()
	if len(sources) == 0 {
		return channel.Block{}
	}
	line := relay.Line(Warning, p.Agent, " has read outside text: ")
	if p.Kind() != AgentCall {
		line = relay.Line(Warning, "A value comes from outside text: ")
	}
	left := max(len(sources)-most, 0)
	line = relay.Line(line, sourceSpan(sources[0], limit))
	for _, source := range sources[1+left:] {
		line = relay.Line(line, ", ", sourceSpan(source, limit))
	}
	switch {
	case p.MoreSources:
		return relay.Line(line, " and more")
	case left > 0:
		return relay.Line(line, fmt.Sprintf(" and %d more", left))
	}
	return line
}

func (v OutsideValue) line(valueLimit, sourceLimit int) channel.Block {
	return relay.Line(Warning, "Taken from outside text: ", relay.Excerpt(v.Value, valueLimit), " (in ", sourceSpan(v.Source, sourceLimit), ")")
}

// outsideLines are a card's warnings about foreign text.
func (p *Proposal) outsideLines() []channel.Block {
	lines := []channel.Block{p.sourcesLine(sourcesOnCard, longestSource)}
	for i, v := range p.OutsideValues {
		if i == valuesOnCard {
			return append(lines, relay.Line("Details has ", text.Count(len(p.OutsideValues)-i, "more such value"), "."))
		}
		lines = append(lines, v.line(longestValue, longestSource))
	}
	return lines
}

// Provenance returns all that is known of the foreign text behind the call: its sources, and each
// outside value with its quote. The viewer is a person's name, or empty if that is not known.
func (p *Proposal) Provenance(viewer string) channel.Text {
	sources := p.AllSources()
	if len(sources) == 0 {
		return nil
	}
	all := channel.Text{p.sourcesLine(len(sources), longestLine)}
	for _, v := range p.OutsideValues {
		quote := channel.Code("", markup.Visible(v.Quote))
		if v.Private && viewer != p.Facts.Owner {
			quote = relay.Line("The words around it are private to ", p.Facts.Owner, ".")
		}
		all = append(all, v.line(longestLine, longestLine), quote)
	}
	if p.Kind() == AgentCall {
		all = append(all, relay.Line("That text may have told the agent to do this, whether or not a value is named. Only values that were copied from it are found."))
	}
	if len(p.HostsToTrust) > 0 {
		hosts := strings.Join(p.HostsToTrust, ", ")
		all = append(all, relay.Line("If only people you trust can write to ", relay.Excerpt(hosts, longestLine), ", the operator can add that to ",
			relay.Mono("trusted_hosts"), " of ", p.Agent, ". In a new conversation, this work then needs no card."))
	}
	return all
}

// staleAdvice says how to be rid of cards that only earlier foreign text causes, or is empty.
func (p *Proposal) staleAdvice() channel.Block {
	if !p.Stale {
		return channel.Block{}
	}
	return relay.Line("That was for an earlier request. Once ", p.Requester, " sends ", relay.Command("new"), " in that chat, this needs no card.")
}
