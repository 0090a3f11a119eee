package gate

import (
	"slices"

	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/tool"
)

// LooksUp reports whether all that a decided call does is get information: it only reads, or it fetches a page or searches.
func (c *Call) LooksUp() bool {
	return (c.OnlyReads() || c.Facts.WebRead) && !c.savesFetch() && !c.Files.Writes && !c.Files.Deletes
}

// MayOverlap reports whether other calls can be under way beside this decided one. The tools without a toolset change
// what the gate goes by, as loading a skill does. Code can do anything in the workspace, and a browser has one page.
func (c *Call) MayOverlap() bool {
	set := c.Tool.Set
	return c.LooksUp() && set.Name != "" && !set.RunsCode && !set.Browses
}

// MayStartEarly reports whether a prepared call can start while earlier calls of its step are under way: whatever
// they bring into the conversation, [Gate.Decide] would say of it then what it says now. It decides nothing itself.
func (g *Gate) MayStartEarly(c *Call, earlier []*Call) (bool, error) {
	policy, err := g.policy(g.DB, c)
	if err != nil {
		return false, err
	}
	c.Facts.ReadOnly = policy.ReadOnly
	switch {
	case !c.MayOverlap() || slices.ContainsFunc(earlier, c.dependsOn):
		return false, nil
	case !c.Outward():
		return true, nil
	case g.Settings().IsStrict(c.Agent): // any result may be foreign, if only by a redirect
		return false, nil
	case c.Facts.ReadOnly:
		return true, nil
	}
	return g.webReadIsSettled(c, earlier)
}

// dependsOn reports whether a call could end differently for running beside an earlier one.
func (c *Call) dependsOn(earlier *Call) bool {
	switch {
	case c.Tool.Name == earlier.Tool.Name && string(c.Input.Args) == string(earlier.Input.Args):
		return true // if the first is in doubt, the second needs a person
	case c.Plan.Fetches != "" && c.Plan.Fetches == earlier.Plan.Fetches:
		return true // the parts of a page come from one download
	case c.Plan.Searches && earlier.Plan.Searches:
		return true // providers take as little as one search a second, and each reserves its fee
	}
	// A read-only program may still leave its output in the workspace.
	return c.Tool.Files != nil && earlier.Tool.Effect == tool.Outward && earlier.Plan.Method == "" && !earlier.Plan.Searches
}

// webReadIsSettled is [Gate.MayStartEarly] for a search or a fetch. It follows [Gate.checkWebRead].
func (g *Gate) webReadIsSettled(c *Call, earlier []*Call) (bool, error) {
	if !c.Plan.Searches {
		if _, byPerson, err := taint.Given(g.DB, c.Conversation.ID, c.Plan.Fetches); err != nil || byPerson {
			return byPerson, err
		}
		// Any other address is free now only because nothing foreign has been read yet.
		if read, err := taint.Conversation(c.Conversation.ID).Source(g.DB); err != nil || read == "" {
			return false, err
		}
	}
	if allowed, err := taint.WebAllowed(g.DB, c.Run.Root); err != nil || allowed {
		return allowed, err
	}
	private, err := journal.PrivateMaterial(g.DB, c.Conversation.ID)
	return private == "" && !slices.ContainsFunc(earlier, func(each *Call) bool { return privateMaterial(each) != "" }), err
}
