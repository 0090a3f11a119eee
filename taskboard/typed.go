package taskboard

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store/refusal"
	"countersign/store/text"
)

// This file reads a spec's values as people and agents type them.

// Names are the agents, people and channels that a spec may refer to.
type Names struct {
	Agents, Channels []string
	// People has each person, and each group with its prefix.
	People []string
	// Idle maps each agent that takes no tasks to the reason.
	Idle map[string]string
}

// assignee checks one assignee as it was typed, and returns it in lower case.
func (n Names) assignee(typed string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(typed))
	agent, fresh := strings.CutPrefix(name, freshPrefix)
	person, isPerson := strings.CutPrefix(name, "@")
	typed = text.Line(typed, 60)
	switch {
	case n.Idle[agent] != "":
		return "", refusal.Error(n.Idle[agent])
	case people.IsGroup(person) && slices.Contains(n.People, person):
		return "@" + person, nil
	case people.IsGroup(person):
		return "", refusal.Errorf("there is no group %q; %s", typed, text.Suggest(person, n.People))
	case name == Anyone, slices.Contains(n.Agents, agent), isPerson && slices.Contains(n.People, person):
		return name, nil
	case isPerson && !fresh && slices.Contains(n.Agents, person):
		return "", refusal.Errorf("there is no person %q; for the agent, write %s without the @", typed, person)
	case isPerson && !fresh:
		return "", refusal.Errorf("there is no person %q; %s", typed, text.Suggest(person, append([]string{"human"}, n.People...)))
	case name == "human" || slices.Contains(n.People, name):
		return "", refusal.Errorf("there is no agent %q; for a person, write @%s", typed, name)
	}
	return "", refusal.Errorf("there is no agent %q; %s", strings.TrimPrefix(typed, freshPrefix), text.Suggest(agent, n.Agents))
}

// Assignees checks assignees as they were typed, with commas or spaces between them, and
// returns them in lower case. An unknown or idle one is a [refusal.Error].
func (n Names) Assignees(typed ...string) ([]string, error) {
	var all []string
	for _, each := range strings.FieldsFunc(strings.Join(typed, ","), func(r rune) bool { return r == ',' || r == ' ' }) {
		name, err := n.assignee(each)
		if err != nil {
			return nil, err
		}
		all = append(all, name)
	}
	return all, nil
}

// Address reads an address, and checks that its person or channel exists.
func (n Names) Address(typed string) (relay.Address, error) {
	a, err := relay.ParseAddress(typed)
	switch {
	case err != nil:
	case a.IsGroup():
		err = refusal.Errorf("%s is a group, and this goes to one chat; name a person, such as @alice, or a room that the group reads", text.Line(typed, 60))
	case a.Channel == "" && !slices.Contains(n.People, a.Person):
		err = refusal.Errorf("there is no person %q; %s", a.Person, text.Suggest(a.Person, n.People))
	case a.Channel != "" && !slices.Contains(n.Channels, a.Channel):
		err = refusal.Errorf("there is no channel %q; %s", a.Channel, text.Suggest(a.Channel, n.Channels))
	}
	return a, err
}

// ParseWaitFor reads a collector's rule.
func ParseWaitFor(typed string) (WaitFor, error) {
	rule := WaitFor(strings.ToLower(strings.TrimSpace(typed)))
	if rule != All && rule != First && rule != Majority {
		return "", refusal.Errorf("%q is not a rule to wait for; choose from all, first, majority", text.Line(typed, 40))
	}
	return rule, nil
}

// ParsePriority reads a number, or low, normal, high or urgent.
func ParsePriority(typed string) (int, error) {
	typed = strings.ToLower(strings.TrimSpace(typed))
	if priority, named := map[string]int{"low": -1, "normal": 0, "medium": 0, "high": 1, "urgent": 2}[typed]; named {
		return priority, nil
	}
	priority, err := strconv.Atoi(typed)
	if err != nil || priority < -maxPriority || priority > maxPriority {
		return 0, refusal.Errorf("%q is not a priority; use low, normal, high, urgent, or a number from -%d to %[2]d, the highest first", text.Line(typed, 40), maxPriority)
	}
	return priority, nil
}

// ParseBudget reads dollars, and returns billionths of a dollar.
func ParseBudget(typed string) (int64, error) {
	dollars, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(typed), "$"), 64)
	if err != nil || !isBudget(dollars) {
		return 0, refusal.Errorf("%q is not a budget; give dollars above zero with a decimal point, such as 0.50", text.Line(typed, 40))
	}
	return nano(dollars), nil
}

// ParseCatchUp reads true, false, or how late is still worth it.
func ParseCatchUp(typed string) (time.Duration, error) {
	switch strings.ToLower(strings.TrimSpace(typed)) {
	case "true", "yes", "on":
		return 0, nil
	case "false", "no", "off":
		return lateAfter, nil
	}
	window, err := text.ParseDuration(typed)
	if err != nil {
		return 0, refusal.Errorf("%q is not true, false or a duration such as 2h", text.Line(typed, 40))
	}
	return window, nil
}
