package commands

import (
	"cmp"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/store/refusal"
	"countersign/store/text"
)

func decide(verdict approvals.Verdict) func(*Request) (channel.Text, error) {
	return func(r *Request) (channel.Text, error) {
		code, words := FirstWord(r.Args)
		if words != "" && verdict == approvals.Yes {
			return nil, refusal.Errorf("nothing was approved: an approval covers the call as it stands, so send only the code, or reject it with your wish as the reason")
		}
		p, err := r.Control.DecideByCode(r.Tx, r.By, code, verdict, words)
		switch {
		case err != nil:
			return nil, err
		case p.State == approvals.Pending:
			return Say("Your approval of ", p.ID, " is recorded. It waits for a second person."), nil
		case p.State == approvals.Rejected:
			return Say("Rejected ", p.ID, ". It will not run."), nil
		case p.Granted != "":
			return Say("Approved ", p.ID, ", and ", p.GrantedAllows(), ". ", relay.Command("revoke "+p.Granted), " ends that."), nil
		case p.WaitsFor != "":
			return Say("Approved ", p.ID, ". It waits for ", p.WaitsFor, ", and runs only if that succeeds."), nil
		}
		return Say("Approved ", p.ID, "."), nil
	}
}

// details posts its answer itself, as the reply to a press is only a short note that soon vanishes.
func (r *Request) details() (channel.Text, error) {
	p, err := r.Control.ProposalOnCard(r.Tx, r.By, r.Args)
	if err != nil {
		return nil, err
	}
	if !r.Place.Direct {
		return nil, refusal.Errorf("others can read this chat; ask for the details in your direct chat with me")
	}
	return nil, r.reply(r.Tx, r.Incoming, r.Approvals.Explain(p, r.From.Name))
}

func (r *Request) dismiss() (channel.Text, error) {
	id, whatHappened := FirstWord(r.Args)
	done, err := r.Control.Dismiss(r.Tx, r.By, id, whatHappened)
	return Say(done), err
}

func (r *Request) pending() (channel.Text, error) {
	waiting, err := r.waitingForApproval()
	if err != nil {
		return nil, err
	}
	running, err := r.runningCalls()
	return append(waiting, running...), err
}

// runningCalls lists the approved calls that have started and not ended, if there are any.
func (r *Request) runningCalls() (channel.Text, error) {
	running, err := approvals.InState(r.Tx, approvals.Running, ListRows+1)
	if err != nil || len(running) == 0 {
		return nil, err
	}
	var rows []channel.Block
	for _, p := range running {
		readable, err := r.By.MayRead(r.Tx, p, r.Place.Direct)
		if err != nil {
			return nil, err
		}
		row := relay.Line("• ", p.ID, " · (private)")
		if readable {
			row = relay.Line("• ", p.ID, " · ", p.Agent, " · ", relay.Excerpt(p.Summary, 120))
		}
		rows = append(rows, row)
	}
	return Listing("Running now", rows, "countersign approvals list --all"), nil
}

func (r *Request) waitingForApproval() (channel.Text, error) {
	proposals, err := approvals.InState(r.Tx, approvals.Pending, ListRows+1)
	if err != nil || len(proposals) == 0 {
		return Say("Nothing waits for approval."), err
	}
	reports, err := control.ReportOn(r.Tx, proposals...)
	if err != nil {
		return nil, err
	}
	var rows []channel.Block
	for _, p := range reports {
		readable, err := r.By.MayRead(r.Tx, p.Proposal, r.Place.Direct)
		if err != nil {
			return nil, err
		}
		if !readable {
			rows = append(rows, relay.Line("• ", p.ID, " · (private)"))
			continue
		}
		lines := []channel.Block{relay.Line("• ", p.ID, " · ", cmp.Or(p.Agent, p.Trigger), " · ", p.Tool, " · ", relay.Excerpt(p.Summary, 120),
			" · expires in ", text.Duration(p.ExpiresAt.Sub(r.Tx.Now)))}
		code, err := r.ownCode(p.ID)
		if err != nil {
			return nil, err
		}
		if code != "" && p.Bars(r.From.Name) {
			lines = append(lines, relay.Line("   You asked for it, so you can only ", relay.Command("reject "+code)))
		} else if code != "" {
			lines = append(lines, relay.Line("   ", relay.Command("approve "+code), " or ", relay.Command("reject "+code)))
		}
		for _, trouble := range p.Troubles() {
			lines = append(lines, relay.Line("   ⚠️ ", trouble))
		}
		rows = append(rows, relay.Lines(lines...))
	}
	return Listing("Waiting for approval", rows, "countersign approvals list"), nil
}

// ownCode returns the code of a card that the person has been shown, but never in a room.
func (r *Request) ownCode(proposal string) (code string, err error) {
	if !r.Place.Direct {
		return "", nil
	}
	copies, err := relay.Copies(r.Tx, proposal)
	for _, c := range copies {
		if c.To.Person == r.From.Name && !c.ShownAt.IsZero() && (code == "" || c.To.Channel == r.Channel) {
			code = c.Code
		}
	}
	return code, err
}

func (r *Request) grants() (channel.Text, error) {
	grants, err := approvals.Grants(r.Tx)
	if err != nil || len(grants) == 0 {
		return Say("There are no grants. Always allow on a card makes one."), err
	}
	var rows []channel.Block
	for _, g := range grants {
		rows = append(rows, relay.Line("• ", g.ID, ": ", r.covers(g), ", ", g.Until(r.Settings().Zone), " (", g.GrantedBy, ", ", text.Time(g.CreatedAt, r.Settings().Zone), ")"))
	}
	return append(Listing("Allowed without a card", rows, "countersign grants list"), relay.Line(relay.Command("revoke ID"), " ends one.")), nil
}

// covers describes a grant. Its scope can be a whole command from someone's direct chat.
func (r *Request) covers(g approvals.Grant) string {
	if g.Private && g.Scope+g.OnlyCall != "" && (!r.Place.Direct || !r.By.IsApprover()) {
		return "a private " + g.Tool + " call"
	}
	return g.Covers()
}

func (r *Request) revoke() (channel.Text, error) {
	g, err := r.Control.Revoke(r.Tx, r.By, r.Args)
	if err != nil {
		return nil, err
	}
	now, err := g.AfterRevoking(r.Tx)
	return Say("Revoked ", g.ID, ": ", r.covers(g), now), err
}

func (r *Request) onCall() (channel.Text, error) {
	if r.Args != "" {
		names := strings.Fields(strings.ReplaceAll(strings.ToLower(r.Args), ",", " "))
		if slices.Equal(names, []string{"off"}) {
			names = nil
		} else if slices.Equal(names, []string{"me"}) {
			names = []string{r.From.Name}
		}
		if err := r.Control.SetOnCall(r.Tx, r.By, names); err != nil {
			return nil, err
		}
	}
	names, err := approvals.OnCall(r.Tx)
	if len(names) == 0 {
		return Say("Nobody is on call, so every approver gets each card at once. ", relay.Command("oncall NAME"), " changes that."), err
	}
	return Say("On call: ", relay.Strong(strings.Join(names, ", ")), ". The other approvers get a card only if it stays undecided. ", relay.Command("oncall off"), " ends that."), err
}
