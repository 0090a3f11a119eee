package browser

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"countersign/engine/instance"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/toolbox"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store/health"
	"countersign/store/text"
)

// callTimeout is for all that one call does, from the browser's start to the last download.
const callTimeout = 5 * time.Minute

// Toolsets implements [module.ToolProvider].
func (Module) Toolsets(h *module.Host, _ instance.Tables) []module.Toolset {
	screen := fmt.Sprintf(`"screen":{"type":"integer","minimum":1,"maximum":%d,"description":"Scroll to this screenful first; 1 is the top."}`, mostScreens)
	set := tool.Set{Name: toolsetName, Description: "Read and use pages that need JavaScript or a login.", Tools: []tool.Tool{
		{
			Name: "browser_open", Description: "Open a page, and read its text and controls. Each control has a ref such as e12.",
			Schema: toolbox.Schema(`"url":{"type":"string"}`, "url"), Effect: tool.Outward, Consent: tool.Auto,
			Plan: inTurn(h, (*call).planOpen), Run: inTurn(h, runPlanned[openArgs]),
		},
		{
			Name: "browser_read", Description: "Read the open page as it is now, or its next part.",
			Schema: toolbox.Schema(`"offset":{"type":"integer","minimum":0},` + screen), Effect: tool.Read, Consent: tool.Auto,
			Plan: inTurn(h, planLook("Read")), Run: inTurn(h, (*call).read),
		},
		{
			Name: "browser_screenshot", Description: "Look at the open page.",
			Schema: toolbox.Schema(screen), Effect: tool.Read, Consent: tool.Auto,
			Plan: inTurn(h, planLook("Look at")), Run: inTurn(h, (*call).screenshot),
		},
		{
			Name: "browser_type", Description: `Fill in a field: its whole text, an option's label, or "checked" or "unchecked". ` +
				"The page gets it with your next browser_click, so fill all fields first. Set submit only if there is no button to click.",
			Schema: toolbox.Schema(`"ref":{"type":"string"},"text":{"type":"string"},"submit":{"type":"boolean"}`, "ref", "text"),
			Effect: tool.Write, Consent: tool.Auto,
			Plan: inTurn(h, (*call).planType), Run: inTurn(h, (*call).typeText),
		},
		{
			Name: "browser_click", Description: "Follow a link, or click a control. A person must approve a click, together with what you have typed.",
			Schema: toolbox.Schema(`"ref":{"type":"string"}`, "ref"), Effect: tool.Outward, Consent: tool.Auto,
			Plan: inTurn(h, (*call).planClick), Run: inTurn(h, runPlanned[clickArgs]),
		},
	}}
	return []module.Toolset{{
		Set: set, Browses: true,
		Note: func(agent string) (string, error) { return loginNote(h, agent) },
		Try: func(ctx context.Context, _ string) []health.Result {
			return []health.Result{checkChromium(ctx, h.Settings())}
		},
	}}
}

func loginNote(h *module.Host, agent string) (string, error) {
	all, err := logins(h.DB, agent)
	var sites []string
	for _, l := range all {
		sites = append(sites, l.Sites...)
	}
	if sites == nil {
		return "", err
	}
	return "browser_open is signed in at " + strings.Join(sites, ", ") + ".", err
}

// A call is a tool call that has its conversation's turn at the browser.
type call struct {
	module.Call
	pool *pool
	seat *seat
}

// inTurn is [tool.WithArgs] for a function that needs the conversation's browser.
func inTurn[A, R any](h *module.Host, f func(*call, context.Context, A) (R, error)) func(context.Context, tool.Call) (R, error) {
	return module.WithHost(h, func(ctx context.Context, c module.Call, args A) (none R, _ error) {
		p := module.ConnectionsOf[*pool](h)
		if in := p.signInOf(c.Agent); in != nil {
			return none, errors.New("a person is signing this agent in to a site, and its browser is theirs meanwhile; try again in a few minutes")
		}
		run, err := journal.GetRun(c.DB, c.Run)
		if err != nil {
			return none, err
		}
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		st, err := p.take(ctx, run.Conversation)
		if err != nil {
			return none, err
		}
		defer p.leave(st)
		return f(&call{c, p, st}, ctx, args)
	})
}

// session returns the browser in which the conversation has a page open.
func (c *call) session() (*session, error) {
	const reopen = "call browser_open, and type again whatever you had typed"
	s := c.seat.session
	if s == nil || s.open.document.ID == "" {
		return nil, fmt.Errorf("no page is open: the browser is closed after %s without a call, and at a restart; %s", text.Duration(configOf(c.Settings()).Idle), reopen)
	}
	if cause := s.unfit(c.DB); cause != nil {
		c.pool.closeSession(c.seat, cause)
		return nil, fmt.Errorf("the page is no longer open, as %w; %s", cause, reopen)
	}
	return s, nil
}

// A frozen is what a call's plan has decided on. It is the plan's precondition, and so part of its card.
type frozen struct {
	// Conversation keeps two conversations, which have a browser each, from sharing a card.
	Conversation int64 `json:"conversation"`
	// Login is the id of the one to use, if any.
	Login string `json:"login,omitempty"`
	// URL is the page to open, or to act on.
	URL string `json:"url"`
	// Action is nil for a call that only opens it.
	Action *action `json:"action,omitempty"`
}

func (f frozen) String() string {
	encoded, _ := json.Marshal(f) // it has only texts, numbers and flags
	return string(encoded)
}

// runPlanned does what a plan has frozen, which has all that the arguments say.
func runPlanned[A any](c *call, ctx context.Context, _ A) (tool.Result, error) { //nolint:revive // it stands in for a method
	var f frozen
	if err := json.Unmarshal([]byte(c.Precondition), &f); err != nil {
		return tool.Result{}, errors.New("its plan cannot be read; make the call again")
	}
	if f.Action != nil {
		return c.act(ctx, f)
	}
	return c.open(ctx, f)
}
