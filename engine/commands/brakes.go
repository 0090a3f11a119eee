package commands

import (
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store/words"
)

func (r *request) budget() (channel.Text, error) {
	b, err := r.control.Budget(r.tx)
	var rows []channel.Block
	for _, line := range b.Agents {
		rows = append(rows, relay.Line("• ", line.Agent, ": ", line))
	}
	text := listing("Spent today: "+b.String(), rows, "countersign budget")
	if b.Waiting > 0 {
		text = append(text, relay.Line("Waiting for the budget: ", words.Count(b.Waiting, "run"), "."))
	}
	return text, err
}

func (r *request) onCall() (channel.Text, error) {
	if r.args != "" {
		names := strings.Fields(strings.ReplaceAll(strings.ToLower(r.args), ",", " "))
		if slices.Equal(names, []string{"off"}) {
			names = nil
		} else if slices.Equal(names, []string{"me"}) {
			names = []string{r.From.Name}
		}
		if err := r.control.SetOnCall(r.tx, r.by, names); err != nil {
			return nil, err
		}
	}
	names, err := approvals.OnCall(r.tx)
	if len(names) == 0 {
		return say("Nobody is on call, so every approver gets each card at once. ", relay.Command("oncall NAME"), " changes that."), err
	}
	return say("On call: ", relay.Strong(strings.Join(names, ", ")), ". The other approvers get a card only if it stays undecided. ", relay.Command("oncall off"), " ends that."), err
}

// withQuarantines adds to a reply which of the agents stay held by a quarantine. None means all.
func (r *request) withQuarantines(text channel.Text, agents ...string) (channel.Text, error) {
	all, err := guard.Quarantines(r.tx)
	for _, q := range all {
		if len(agents) == 0 || slices.Contains(agents, q.Agent) {
			text = append(text, relay.Line(q.Agent, " is quarantined, and starts nothing until that is lifted on the admin page."))
		}
	}
	return text, err
}
