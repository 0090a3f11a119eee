package approvals

import (
	"cmp"
	"encoding/json"
	"strings"

	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/store/text"
)

// A Wording is how a card puts a call. Without one, the card has the summary and lists every argument.
type Wording struct {
	// Title replaces the summary as the first line, and Runs is the command that the call runs.
	Title string `json:"title,omitempty"`
	Runs  string `json:"runs,omitempty"`
	// Shown names the arguments that the first line, Runs or the diff show in full.
	Shown []string `json:"shown,omitempty"`
	// Covers says which calls the tool's own Scope stands for, without repeating an argument.
	Covers string `json:"covers,omitempty"`
	Scope  string `json:"scope,omitempty"`
	// TaintBeatsGrant means that such a call needs a person after foreign text, even with a grant.
	TaintBeatsGrant bool `json:"taint_beats_grant,omitempty"`
}

func (w Wording) scrubbed(scrub func(string) string) Wording {
	w.Title, w.Runs, w.Scope = scrub(w.Title), scrub(w.Runs), scrub(w.Scope)
	return w
}

// title returns the action in plain words.
func (p *Proposal) title() string {
	if question, asks := p.question(); asks {
		lead, _ := splitQuestion(question)
		return lead
	}
	return cmp.Or(p.Wording.Title, p.Summary)
}

// question returns the text of a proposal that only asks something.
func (p *Proposal) question() (string, bool) {
	var args struct{ Question string }
	asks := p.Kind() == Question && json.Unmarshal(p.Args, &args) == nil && args.Question != ""
	return args.Question, asks
}

// splitQuestion returns the start of a question, for a card's first line, and whatever that leaves out.
func splitQuestion(question string) (lead, rest string) {
	lead, _, _ = strings.Cut(question, "\n")
	if end := strings.Index(lead, "? "); end >= 0 {
		lead = lead[:end+1]
	}
	if trimmed := strings.TrimSpace(lead); fitsLine(markup.Visible(trimmed), longestTitleOnCard) {
		return trimmed, strings.TrimSpace(question[len(lead):])
	}
	return "Answer a question", question
}

// fitsLine reports whether a text is unchanged on one line of that many characters.
func fitsLine(content string, limit int) bool { return text.Line(content, limit) == content }

// runsFitsLine is false for a command with a backtick too, which would end the fixed-width font in some messengers.
func (p *Proposal) runsFitsLine() bool {
	return fitsLine(markup.Visible(p.Wording.Runs), longestInlineArgument) && !strings.Contains(p.Wording.Runs, "`")
}

// runsLine is empty if the call runs no command, or one that needs a block of its own.
func (p *Proposal) runsLine() channel.Block {
	if p.Wording.Runs == "" || !p.runsFitsLine() {
		return channel.Block{}
	}
	return relay.Line("Runs: ", relay.Excerpt(p.Wording.Runs, longestInlineArgument))
}

func (p *Proposal) grant() Grant { return Grant{Agent: p.Agent, Tool: p.Tool, Scope: p.Scope} }

// ToolScope returns the scope that the tool gave the call, without the conditions of a rule that singles it out.
func (p *Proposal) ToolScope() string {
	if rest, narrowed := strings.CutPrefix(p.Scope, p.Wording.Scope); narrowed && strings.HasPrefix(strings.TrimSpace(rest), "where ") {
		return p.Wording.Scope
	}
	return p.Scope
}

// AlwaysAllows says in few words which calls Always allow would cover.
func (p *Proposal) AlwaysAllows() string {
	// A rule that singles the call out adds its conditions to the tool's scope.
	conditions, narrowed := strings.CutPrefix(p.Scope, p.Wording.Scope)
	if p.Wording.Covers == "" || !narrowed {
		return p.grant().Covers() + p.GrantException()
	}
	return p.Wording.Covers + " by " + p.callerName() + markup.Visible(conditions) + p.GrantException()
}

// GrantException ends a sentence on what Always allow covers. It is empty if foreign text does not suspend the grant.
func (p *Proposal) GrantException() string {
	if p.Wording.TaintBeatsGrant {
		return ", except after outside text"
	}
	return ""
}
