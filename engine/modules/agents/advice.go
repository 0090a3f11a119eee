package agents

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/module"
	"countersign/engine/modules/agents/stats"
)

const (
	// mostProposals is how many of the newest approved proposals are looked at, and how many rejected ones.
	mostProposals = 250
	// mostWeighed is how many kinds of call are put to the policy, most approved first.
	mostWeighed    = 20
	mostAdvice     = 5
	leastApprovals = 2
)

// Advice is the configuration that would end the cards of a read-like call which people keep approving.
// It is for the operator, and no model gets it.
type Advice struct {
	// Call is in plain words: "GET requests to grafana.internal".
	Call     string `json:"call"`
	Approved int    `json:"approved"`
	// File is relative to the home, and Where is a sentence on the place of Lines in it.
	File  string `json:"file"`
	Where string `json:"where"`
	// Lines are TOML, without a final line break.
	Lines string `json:"lines"`
	// Check is a sentence on what the operator vouches for by pasting them.
	Check string `json:"check"`
}

func (a Advice) text() string {
	return fmt.Sprintf("%s: approved %d times. To end these cards, edit %s. %s\n\n%s\n\n%s", a.Call, a.Approved, a.File, a.Where, a.Lines, a.Check)
}

// AdviceFor returns the advice on an agent's last days, most approved first. It is never nil without an error.
func AdviceFor(h *module.Host, id string, days int) ([]Advice, error) {
	settings := h.Settings()
	a, err := settings.Named(id)
	if err = cmp.Or(err, stats.CheckDays(days)); err != nil {
		return nil, err
	}
	all := []Advice{}
	// While the settings are invalid, the files are not those in force, so no line can be checked.
	if settings.CheckContext() != nil {
		return all, nil //nolint:nilerr // doctor and the operators' notice report invalid settings
	}
	var commandTools []string
	for _, set := range settings.Context.Toolsets {
		if set.CommandTool != "" {
			commandTools = append(commandTools, set.CommandTool)
		}
	}
	tallies, err := approvals.Tallies(h.DB, a.ID, time.Now().AddDate(0, 0, -days), commandTools, mostProposals)
	if err != nil {
		return nil, err
	}
	habits, err := habitsOf(h, a, tallies)
	if err != nil {
		return nil, err
	}
	for _, each := range habits[:min(len(habits), mostWeighed)] {
		if len(all) >= mostAdvice && all[mostAdvice-1].Approved >= each.approved {
			break
		}
		advice, err := each.advice(forecast{h.DB, settings, a})
		if err != nil {
			return nil, err
		}
		// A line that a secret would be masked in could be neither shown nor pasted.
		if advice.Approved >= leastApprovals && h.DB.Secrets.Scrub(advice.Lines) == advice.Lines {
			all = append(all, advice)
			slices.SortStableFunc(all, func(a, b Advice) int { return b.Approved - a.Approved })
		}
	}
	return all[:min(len(all), mostAdvice)], nil
}

// A habit is the read-like calls that one piece of advice would be about.
type habit struct {
	variants []variant
	approved int
	rejected bool
}

// A variant is those of them that the same lines would free, for the same reasons. Its tally is that of the newest, with the count of all.
type variant struct {
	module.Suggestion
	calls approvals.Tally
}

// habitsOf returns the habits that nobody has rejected, most approved first.
func habitsOf(h *module.Host, a *agent.Agent, tallies []approvals.Tally) (habits []*habit, err error) {
	advisers, byCall := module.Each[module.Adviser](h.Modules), map[string]*habit{}
	for _, calls := range tallies {
		for _, adviser := range advisers {
			s, err := adviser.Advise(h, a, calls)
			if err != nil {
				return nil, err
			}
			if s.Call == "" || !slices.Contains(a.Tools, s.Toolset) {
				continue
			}
			if byCall[s.Call] == nil {
				byCall[s.Call] = &habit{}
				habits = append(habits, byCall[s.Call])
			}
			byCall[s.Call].add(variant{s, calls})
		}
	}
	habits = slices.DeleteFunc(habits, func(b *habit) bool { return b.rejected || b.approved < leastApprovals })
	slices.SortStableFunc(habits, func(a, b *habit) int { return b.approved - a.approved })
	return habits, nil
}

func (b *habit) add(v variant) {
	if v.calls.Rejected {
		b.rejected = true
		return
	}
	b.approved += v.calls.Count
	i := slices.IndexFunc(b.variants, func(other variant) bool {
		return other.Suggestion == v.Suggestion && other.calls.Tainted == v.calls.Tainted && other.calls.Facts.Repeatable == v.calls.Facts.Repeatable
	})
	if i < 0 {
		b.variants = append(b.variants, v)
		return
	}
	newest := &b.variants[i].calls
	if newest.Count += v.calls.Count; newest.Scope != v.calls.Scope {
		newest.Scope = "" // no one grant covers them all
	}
}

// advice counts the calls that would still get a card today. It is zero unless its lines end all of those.
func (b *habit) advice(f forecast) (Advice, error) {
	var advice Advice
	var blocks []string
	for _, v := range b.variants {
		lines, asks, err := f.linesFor(v)
		switch {
		case err != nil || asks && lines == "":
			return Advice{}, err
		case !asks:
			continue
		case !slices.Contains(blocks, lines):
			blocks = append(blocks, lines)
		}
		advice = Advice{Call: v.Call, Approved: advice.Approved + v.calls.Count, File: "countersign.toml", Where: v.Where, Check: v.Check}
		if v.Where == "" {
			advice.File, advice.Where = path.Join("agents", filepath.Base(f.agent.Dir), agent.SettingsFile), "Add this at the end of the file."
		}
	}
	advice.Lines = strings.Join(blocks, "\n\n")
	return advice, nil
}
