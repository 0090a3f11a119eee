package gate

import (
	"net/url"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/outside"
	"countersign/engine/internal/workflow"
	"countersign/store"
)

// mostSources is how many sources a proposal keeps, and mostHosts how many it may advise trusting.
const (
	mostSources = 20
	mostHosts   = 3
)

// Request returns a decided call with all that its card says. The reason is what the model wrote beside it.
func (g *Gate) Request(q store.Querier, c *Call, reason string) (r approvals.Request, err error) {
	r = workflow.NewRequest(c.Action(), c.Plan)
	r.Facts, r.Taint, r.AgentReason = c.Facts, c.Taint, reason
	r.Requester, r.Task, r.Trigger, r.Run = c.Conversation.With.Person, c.Run.Task, c.Run.Trigger, c.Run.ID
	r.Wording.TaintBeatsGrant = c.Outward() && (g.Settings().IsStrict(c.Agent) || !c.Facts.ReadOnly && !c.Facts.WebRead)
	if r.About, err = workflow.About(q, r.Task); err != nil {
		return r, err
	}
	closed, err := journal.ClosedAs(q, c.Run, c.Tool.Name, c.Input.Args)
	if err != nil {
		return r, err
	}
	// These are about this very call, unlike the policy's reasons, which are left to Details.
	if closed == journal.CallUnknown {
		r.Notes = append(r.Notes, approvals.Warning+"The same call was made before, and whether it took effect is unknown.")
	}
	if c.Plan.AlwaysApprove != "" && !c.Tool.Set.Browses { // that holds for every click, and so says nothing of this one
		r.Notes = append(r.Notes, "It needs approval because "+c.Plan.AlwaysApprove+".")
	}
	if c.Taint == "" {
		return r, nil
	}
	return r, g.traceForeignText(q, c, &r.Background)
}

// traceForeignText fills in what a card says of the foreign text behind a call.
func (g *Gate) traceForeignText(q store.Querier, c *Call, b *approvals.Background) error {
	read, err := readingOf(q, c.Run, readingBytes)
	if err != nil {
		return err
	}
	others, err := otherOwnWords(q, c)
	if err != nil {
		return err
	}
	values := c.Input.Args
	if sends := c.sends(); sends != nil {
		values = sends
	}
	b.OutsideValues = outside.Values(values, read.passages, append(others, read.ownWords...))
	for i, v := range b.OutsideValues {
		b.OutsideValues[i].Private = c.Facts.Owner != "" && isPrivate(v.Source)
	}
	b.Sources, b.MoreSources = read.sources, read.partial || len(read.sources) > mostSources
	if len(b.Sources) > mostSources {
		b.Sources = slices.Concat(b.Sources[:1], b.Sources[len(b.Sources)-mostSources+1:])
	}
	if c.Plan.Foreign != "" && !slices.Contains(b.Sources, c.Plan.Foreign) {
		b.Sources = append(b.Sources, c.Plan.Foreign)
	}
	// No advice helps code, which reads marked files from any conversation. And nobody is told how to
	// get past a card on which foreign text has chosen a value.
	if c.Plan.Foreign != "" || len(b.OutsideValues) > 0 {
		return nil
	}
	free, err := g.freeButForForeignText(q, c)
	if err != nil || !free {
		return err
	}
	b.HostsToTrust = read.fetchedHosts()
	// Only a chat can be started anew, and that helps only if the request itself reads nothing foreign.
	b.Stale = !read.fresh && c.Conversation.Key == "" && c.Run.Task == "" && c.Conversation.With.Person != ""
	return nil
}

// freeButForForeignText reports whether the call would have run at once in a conversation without foreign text.
func (g *Gate) freeButForForeignText(q store.Querier, c *Call) (bool, error) {
	standing, err := g.standingRule(q, c)
	if err != nil || standing.Rule != approvals.Auto {
		return false, err
	}
	closed, err := journal.ClosedAs(q, c.Run, c.Tool.Name, c.Input.Args)
	return closed == "", err
}

// fetchedHosts returns the hosts of the sources, if the conversation has asked each of them itself.
// Trusting a host does nothing for text that came by another way, such as a task.
func (r reading) fetchedHosts() (hosts []string) {
	if r.partial {
		return nil
	}
	calls := strings.Join(r.calls, "\n")
	for _, source := range r.sources {
		u, err := url.Parse(source)
		if err != nil || u.Host == "" {
			return nil
		}
		if slices.Contains(hosts, u.Host) {
			continue
		}
		if len(hosts) == mostHosts || !strings.Contains(calls, "://"+u.Host) {
			return nil
		}
		hosts = append(hosts, u.Host)
	}
	return hosts
}
