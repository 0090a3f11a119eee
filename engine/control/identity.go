package control

import (
	"errors"
	"fmt"
	"slices"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/internal/identity"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// ChangePeople is the one way to change who is listed, with which role and accounts. It brings
// cards, approvals, grants and open work into line, and returns in sentences what that has ended.
// Those named in out count as removed even if they stay listed.
func (c *Control) ChangePeople(tx *store.Tx, change func() error, out ...string) (ended []string, err error) {
	err = c.Workflow.PastUnreadable(tx, func() (err error) {
		ended, err = c.Workflow.ChangePeople(tx, change, out...)
		return err
	})
	return ended, err
}

// Pair makes a stranger's account a person's, if they sent an open pairing code in a direct
// chat. Anything else gets no answer.
func (c *Control) Pair(tx *store.Tx, in relay.Incoming, code string) error {
	if !in.Place.Direct {
		return nil
	}
	person, right, err := people.Redeem(tx, in.Channel, in.Account, code)
	if err != nil || !right {
		return err
	}
	reply := func(text channel.Block) error {
		return c.Workflow.Outbox.Post(tx, in.Address(), relay.Outgoing{Kind: relay.Reply, Text: channel.Text{text}})
	}
	others, err := people.Approvers(tx)
	if err != nil {
		return err
	}
	paired := in
	paired.From = person
	pair := func() error { return people.Pair(tx, paired.Actor(), person.Name, in.Channel, in.Account) }
	if _, err := c.ChangePeople(tx, pair); refusal.Is(err) {
		return reply(relay.Line("This account was not paired: ", err, "."))
	} else if err != nil {
		return err
	}
	in = paired // until now it was a stranger's chat, and nothing could be addressed to the person there
	if err := reply(relay.Line("This account is now paired as ", relay.Strong(person.Name), " (", person.Role, "). ", relay.Command("help"), " lists the commands.")); err != nil {
		return err
	}
	notice := workflow.Notice("", fmt.Sprintf("%s (%s) has paired the account %s on %s. If that is a surprise, run `countersign people rm %[1]s --channel %[4]s`.",
		person.Name, person.Role, in.Account, in.Channel))
	for _, p := range others {
		if p.Name == person.Name {
			delete(p.Accounts, in.Channel)
		}
		for _, name := range c.Workflow.Outbox.Channels() {
			if chats := relay.DirectChats(p, []string{name}); len(chats) > 0 {
				if err := c.Workflow.Outbox.Post(tx, chats[0], notice); err != nil {
					return err
				}
				break
			}
		}
	}
	return nil
}

// A FolderPlan is how the agents' folders differ from what is stored.
type FolderPlan = identity.Plan

// CompareFolders reads the agents' folders in dir. While one of them makes the settings
// invalid, the plan is empty.
func CompareFolders(q store.Querier, dir string) (*FolderPlan, error) {
	plan, err := identity.Compare(q, dir)
	if errors.Is(err, identity.ErrFolders) {
		return &FolderPlan{}, nil
	}
	return plan, err
}

// FollowFolders carries out a plan that was made in the same transaction. No run or call of
// an agent that it moves may be under way.
func (c *Control) FollowFolders(tx *store.Tx, plan *FolderPlan) error {
	return c.Workflow.FollowFolders(tx, plan)
}

// RunsApprovedCall reports whether an approved call of one of the agents is under way.
func RunsApprovedCall(q store.Querier, ids []string) (bool, error) {
	running, err := approvals.InState(q, approvals.Running, -1)
	return slices.ContainsFunc(running, func(p approvals.Proposal) bool { return slices.Contains(ids, p.Agent) }), err
}

// KnownAgents is what the database holds of the agents' identities.
type KnownAgents struct {
	// Folders are those of the agents that exist, by id.
	Folders map[string]agent.Folder
	// Former is for [agent.Registry.Former].
	Former map[string]string
}

// Known reads the agents' identities.
func Known(q store.Querier) (KnownAgents, error) {
	all, err := identity.All(q)
	known := KnownAgents{Folders: map[string]agent.Folder{}, Former: identity.Fates(all)}
	for _, i := range all {
		if !identity.IsGone(i.ID) {
			known.Folders[i.ID] = i.Folder
		}
	}
	return known, err
}

// Has reports whether what is stored under the agent's id belongs to it.
func (k KnownAgents) Has(a *agent.Agent) bool {
	folder, found := k.Folders[a.ID]
	return found && a.Folder != nil && folder.Same(*a.Folder)
}

// Adopt gives an agent the key of an earlier agent whose folder is gone. All that is stored of
// the earlier one then moves to it, as if that folder had come back.
func (c *Control) Adopt(tx *store.Tx, by Actor, id, earlier string) error {
	if err := by.MustBeApprover("give an agent what an earlier one had"); err != nil {
		return err
	}
	a, err := c.Agents().Named(id)
	if err != nil {
		return err
	}
	all, err := identity.All(tx)
	if err != nil {
		return err
	}
	var gone []string
	for _, i := range all {
		if !identity.IsGone(i.ID) {
			continue
		}
		if i.ID != earlier {
			gone = append(gone, i.ID)
			continue
		}
		if err := i.HandTo(tx, a.Dir); err != nil {
			return err
		}
		return audit.Append(tx, by.Audit, "agent.adopted", a.ID, audit.Detail{"earlier": earlier})
	}
	if len(gone) == 0 {
		return refusal.Errorf("no agent's folder is gone, so there is nothing to adopt")
	}
	return refusal.Errorf("%q is no agent whose folder is gone; %s", text.Line(earlier, 60), text.Suggest(earlier, gone))
}
