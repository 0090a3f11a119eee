package gate

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/netguard"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/trial"
	"countersign/engine/internal/workflow"
	"countersign/engine/tool"
	"countersign/store"
)

const hasReadForeignText = "the run has read foreign text"

// checkForeignText makes an outward call need a person once its run has read foreign text. Only
// read-only calls, searches and fetches can stay free.
func (g *Gate) checkForeignText(ctx context.Context, c *Call, sofar approvals.Rule) ([]limit, error) {
	read, err := taint.Conversation(c.Conversation.ID).Source(g.DB)
	if err != nil {
		return nil, err
	}
	strict := g.Settings().IsStrict(c.Agent)
	switch c.Taint = cmp.Or(read, c.Plan.Foreign); {
	case c.Taint == "" || !c.Outward(), g.Settings().StaysFree(c.Agent, c.Facts.ReadOnly):
		return nil, nil
	case read == "":
		return afterForeignText("it can read foreign text in the workspace"), nil
	case c.Facts.WebRead && !strict:
		return g.checkWebRead(ctx, c, sofar)
	}
	return afterForeignText(hasReadForeignText), nil
}

// checkWebRead decides on a search or a fetch of a run that has read foreign text. What it
// searches for and which links it follows tells their servers something, so both are free
// only while the conversation holds nothing private, or once a person has allowed them for the job.
func (g *Gate) checkWebRead(ctx context.Context, c *Call, sofar approvals.Rule) ([]limit, error) {
	if !c.Plan.Searches {
		given, byPerson, err := taint.Given(g.DB, c.Conversation.ID, c.Plan.Fetches)
		switch {
		case err != nil:
			return nil, err
		case byPerson && sofar == approvals.Auto:
			return nil, nil
		case !given || sofar != approvals.Auto || c.readsPrivately():
			return afterForeignText(hasReadForeignText), nil
		}
	}
	private, err := journal.PrivateMaterial(g.DB, c.Conversation.ID)
	if err != nil {
		return nil, err
	}
	allowed, err := taint.WebAllowed(g.DB, c.Run.Root)
	if err != nil {
		return nil, err
	}
	if private != "" && !allowed {
		c.Facts.OpensWeb = true
		c.Plan.Notes = append(c.Plan.Notes, fmt.Sprintf("%sApproving also lets %s search, and follow up to %d links from pages, for the rest of this job. "+
			"Which ones it picks can tell their servers something of what it has read.", approvals.Warning, c.Agent.ID, taint.MaxPageFetches))
		return afterForeignText(hasReadForeignText + " and private material (" + private + ")"), nil
	}
	// A trial fetches nothing, so it must not use up the allowance that it shares with whoever asked for it.
	if c.Plan.Searches || trial.IsTrial(c.Conversation) {
		return nil, nil
	}
	var free bool
	err = g.DB.WriteRetry(ctx, func(tx *store.Tx) (err error) {
		free, err = taint.TakePageFetch(tx, c.Run.Root)
		return err
	})
	if err != nil || !free {
		return afterForeignText(hasReadForeignText), err
	}
	// Neither a redirect nor a name may take a page's address to a private host.
	c.Input.AllowHosts = nil
	return nil, nil
}

// Trace completes an outcome's [workflow.Material] with the foreign and private text that the call
// has read. Call it after the call, because a writer marks a file before it writes.
func (g *Gate) Trace(q store.Querier, c *Call, o workflow.Outcome) (_ workflow.Outcome, err error) {
	if c.Tool != nil {
		o.Private = privateMaterial(c)
	}
	if o.Source == "" && c.Files.Reads != "" {
		o.Source, err = taint.WorkspaceOf(&g.Settings().Registry, c.Agent).Source(q, c.Files.Reads)
	}
	return o, err
}

// privateMaterial names what a call's result brings into a conversation, or returns "" if
// that is public or says nothing. Only the set that loads tools and skills has no name.
func privateMaterial(c *Call) string {
	switch set := c.Tool.Set; {
	case (c.Facts.WebRead || set.Browses) && !c.readsPrivately(), set.Name == "":
		return ""
	case c.Files.Reads != "" && c.Files.Reads != taint.Symlinks, set.RunsCode:
		return "files"
	case c.Tool.Effect == tool.Write && set.QuietWrites, slices.Contains(set.Echoes, c.Tool.Name):
		return ""
	}
	return "the result of " + c.Tool.Name
}

// readsPrivately reports whether a fetch gets what strangers cannot.
func (c *Call) readsPrivately() bool {
	return c.Facts.Private || netguard.ListsHost(c.Agent.AllowHosts, c.Facts.Host)
}

// isForeign reports whether text from the source taints the agent's run.
func isForeign(a *agent.Agent, source string) bool {
	u, err := url.Parse(source)
	if err != nil || u.Host == "" {
		return source != ""
	}
	return !netguard.Trusts(a.TrustedHosts, u)
}
