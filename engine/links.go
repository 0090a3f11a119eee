package engine

import (
	"fmt"
	"slices"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/tools/shell"
	"countersign/engine/tool"
	"countersign/store"
)

// judgeWebRead decides on a search or a fetch of a run that has read foreign text. What it
// searches for and which links it follows tells their servers something, so both are free
// only while the conversation holds nothing private, or once a person has allowed them for the job.
func (c *gatedCall) judgeWebRead(ruling approvals.Result) (approvals.Result, error) {
	marked := ruling.Tighten("the run has read foreign text")
	if !c.plan.Searches {
		given, byPerson, err := taint.Given(c.db, c.conversation.ID, c.plan.Fetches)
		switch {
		case err != nil || ruling.Rule != approvals.Auto:
			return marked, err
		case byPerson:
			return ruling, nil
		case !given || listsHost(c.agent.AllowHosts, c.plan.Host):
			return marked, nil
		}
	}
	private, err := journal.PrivateMaterial(c.db, c.conversation.ID)
	if err != nil {
		return marked, err
	}
	if allowed, err := taint.WebAllowed(c.db, c.run.Root); err != nil || private != "" && !allowed {
		c.opensWeb = true
		c.plan.Notes = append(c.plan.Notes, fmt.Sprintf("%sApproving also lets %s search, and follow up to %d links from pages, for the rest of this job. "+
			"Which ones it picks can tell their servers something of what it has read.", approvals.Warning, c.agent.ID, taint.MaxPageFetches))
		return ruling.Tighten("the run has read foreign text and private material (" + private + ")"), err
	}
	if c.plan.Searches || c.dry() { // a trial's allowance is shared with whoever asked for it
		return ruling, nil
	}
	var free bool
	err = c.db.WriteRetry(c.service, func(tx *store.Tx) (err error) {
		free, err = taint.TakePageFetch(tx, c.run.Root)
		return err
	})
	if err != nil || !free {
		return marked, err
	}
	// Neither a redirect nor a name may take a page's address to a private host.
	c.call.AllowHosts = nil
	return ruling, nil
}

// webQuestion returns the run's open card that would allow this call too, or "".
func (c *gatedCall) webQuestion() (string, error) {
	if !c.opensWeb {
		return "", nil
	}
	open, err := approvals.OpenIn(c.db, c.run.ID)
	if i := slices.IndexFunc(open, func(p approvals.Proposal) bool { return p.Facts.OpensWeb }); i >= 0 {
		return open[i].ID, err
	}
	return "", err
}

// privateMaterial names what a call's result brings into a conversation, or returns "" if
// that is public or says nothing. An unknown tool's result counts as private.
func privateMaterial(a *agent.Agent, t *toolbox.Tool, facts approvals.Facts, files tool.Files) string {
	switch {
	case facts.WebRead && !listsHost(a.AllowHosts, facts.Host), t.Set == "":
		return ""
	case files.Reads != "" && files.Reads != taint.Symlinks, t.Set == shell.Name:
		return "files"
	case t.Effect == tool.Write && slices.Contains([]string{"files", "memory", "tasks"}, t.Set):
		return ""
	}
	return "the result of " + t.Name
}

// redirectCheck returns [tool.Call.MayRedirect] for a call with those facts.
func (e *Engine) redirectCheck(a *agent.Agent, t *toolbox.Tool, facts approvals.Facts) func(string) error {
	return func(host string) error {
		named, err := e.judge(e.db, a, t, tool.Plan{}, facts)
		if err != nil {
			return err
		}
		there := facts
		there.Host = host
		ruling, err := e.judge(e.db, a, t, tool.Plan{}, there)
		if err != nil || ruling.Rule.Compare(named.Rule) <= 0 && (ruling.Rule == approvals.Auto || slices.Equal(ruling.Approvers, named.Approvers)) {
			return err
		}
		return fmt.Errorf("the policy is stricter for the host that it leads to: %s", ruling.Why)
	}
}
