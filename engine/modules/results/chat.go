package results

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/commands"
	"countersign/store/text"
)

// inChat is how many claims of each sort, and how many results, a reply lists.
const inChat = 5

// ChatCommands implements [commands.Chatter].
func (Module) ChatCommands() []commands.Command {
	return []commands.Command{{
		After: "agents", Name: "results", Args: "[AGENT]", Help: "show an agent's results, claims and score", Run: showInChat,
		For: func(r *commands.Request) bool { return slices.ContainsFunc(r.Agents().Agents, hasToolset) },
	}}
}

func showInChat(r *commands.Request) (reply channel.Text, err error) {
	agents := slices.DeleteFunc(slices.Clone(r.Agents().Agents), func(a *agent.Agent) bool { return !hasToolset(a) || !a.Serves(r.From.Name) })
	if r.Args != "" {
		a, err := r.Agents().OpenTo(r.From.Name, r.Args)
		if err != nil {
			return nil, err
		}
		agents = []*agent.Agent{a}
	}
	if len(agents) == 0 {
		return commands.Say("No agent of yours keeps results. The operator can add ", relay.Mono(toolset), " to its tools."), nil
	}
	for _, a := range agents {
		v := view{agent: a.ID}
		if r.Place.Direct {
			v.owner = r.From.Name
		}
		score, err := v.scorecard(r.Tx)
		if err != nil {
			return nil, err
		}
		lines := []channel.Block{relay.Line(relay.Strong(a.ID))}
		for _, line := range score.Lines() {
			lines = append(lines, relay.Line(line))
		}
		reply = append(reply, relay.Lines(lines...))
		if len(agents) == 1 {
			details, err := detailsInChat(r, v, score)
			return append(reply, details...), err
		}
	}
	return append(reply, relay.Line(relay.Command("results AGENT"), " shows more.")), nil
}

func detailsInChat(r *commands.Request, v view, score Scorecard) (details channel.Text, err error) {
	if len(score.Calibration) > 0 {
		details = append(details, channel.Code("", plotInText(score.Calibration)))
	}
	section := func(heading string, lines []channel.Block) {
		if len(lines) > 0 {
			details = append(details, relay.Lines(slices.Insert(lines, 0, relay.Line(relay.Strong(heading)))...))
		}
	}
	// An agent's words are set as an excerpt, in which they are no link and no command.
	words := func(said string) channel.Span { return relay.Excerpt(r.Tx.Scrub(said), 160) }
	claimLines := func(claims []Claim) (lines []channel.Block) {
		for _, c := range claims {
			status := c.Status()
			if c.Price == nil { // a price rule names its own day
				// What is due at midnight is about the day before.
				status += " · due " + c.DueAt.Add(-time.Second).In(r.Settings().Zone).Format("2 Jan 2006")
			}
			lines = append(lines, relay.Line(c.ID, " · ", c.Chance(), " · ", status, " · ", words(c.Brief())))
		}
		return lines
	}
	open, err := v.openClaims(r.Tx, inChat)
	if err != nil {
		return nil, err
	}
	section("Due next", claimLines(open))
	resolved, err := v.resolvedClaims(r.Tx, inChat)
	if err != nil {
		return nil, err
	}
	section("Resolved last", claimLines(resolved))
	results, err := v.results(r.Tx, math.MaxInt64, inChat)
	var lines []channel.Block
	for _, each := range results {
		lines = append(lines, relay.Line(text.Time(each.At, r.Settings().Zone), " · ", each.Type, " · ", words(each.Title)))
	}
	section("Latest results", lines)
	return details, err
}

// plotInText draws the calibration narrowly enough for a phone.
func plotInText(calibration []Bin) string {
	lines := []string{"said  came true"}
	for _, bin := range calibration {
		filled := int(math.Round(bins * bin.TrueRate))
		bar := strings.Repeat("█", filled) + strings.Repeat("░", bins-filled)
		lines = append(lines, fmt.Sprintf("%3.0f%%  %s %3.0f%% of %d", 100*bin.Confidence, bar, 100*bin.TrueRate, bin.Claims))
	}
	return strings.Join(lines, "\n")
}
