package browser

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/engine/internal/weburl"
	"countersign/engine/modules/browser/internal/rendered"
	"countersign/engine/tool"
	"countersign/store/text"
)

// maxFormBytes limits the fields on a card.
const maxFormBytes = 128 << 10

// An action is a click as its card shows it.
type action struct {
	Control rendered.Locator `json:"control"`
	// Submits means that the control is a field, which gets Enter if it is for text, and otherwise only its new value.
	Submits bool   `json:"submits,omitempty"`
	Fills   []fill `json:"fills,omitempty"`
	// Text and Form are digests of the page's essence and of what the control sends.
	Text string `json:"text"`
	Form string `json:"form"`
	// Document is set for a page that cannot be loaded again. Any other is, and is then scrolled to Screen.
	Document string `json:"document,omitempty"`
	Screen   int    `json:"screen,omitempty"`
	// Confirm is the one question of the page that is answered with OK.
	Confirm string `json:"confirm,omitempty"`
}

type fill struct {
	Field rendered.Locator `json:"field"`
	Value string           `json:"value"`
}

type clickArgs struct {
	Ref string `json:"ref"`
}

func (c *call) planClick(ctx context.Context, args clickArgs) (tool.Plan, error) {
	s, err := c.session()
	if err != nil {
		return tool.Plan{}, err
	}
	if _, err := c.look(ctx, s); err != nil {
		return tool.Plan{}, err
	}
	control, err := s.open.control(args.Ref)
	if err != nil {
		return tool.Plan{}, err
	}
	var plan tool.Plan
	// A link that carries a token is how some sites make a change.
	// One within the page is clicked where loading it would lose what has been typed or done.
	losesWork := control.StaysInPage() && (s.open.acted || len(s.open.typed) > 0)
	if control.Href != "" && !s.holdsSecret(control.Href) && !losesWork {
		plan, err = c.planVisit(control.Href)
		if plan.Sends = map[string]string{"url": control.Href}; strings.HasSuffix(plan.Title, "…") {
			plan.Notes = append(plan.Notes, "The whole address is "+control.Href)
		}
	} else {
		plan, err = c.planAction(ctx, s, control, s.open.typed, false)
	}
	plan.Shown = []string{"ref"}
	return plan, err
}

// planAction freezes a click on the page as last read, and words its card.
func (c *call) planAction(ctx context.Context, s *session, control *rendered.Control, all []typed, submits bool) (tool.Plan, error) {
	p, doc := s.open.page, s.open.document
	at, err := weburl.Parse(doc.URL)
	switch {
	case err != nil || doc.Failed:
		return tool.Plan{}, errors.New("the open page is no site's; call browser_open")
	case control.Disabled && len(all) == 0:
		return tool.Plan{}, errors.New(s.open.refOf(control) + " is disabled; fill in its form first, or choose another")
	case control.Kind == rendered.Upload:
		return tool.Plan{}, errors.New("the browser cannot upload a file")
	}
	a := &action{Control: p.Locate(control), Submits: submits, Screen: s.open.screen}
	var filled []*rendered.Control
	for _, t := range all {
		field, err := s.open.control(t.ref)
		if err != nil {
			s.open.typed = slices.DeleteFunc(slices.Clone(s.open.typed), func(other typed) bool { return other == t })
			return tool.Plan{}, fmt.Errorf("the field %s has gone from the page, with what you typed there; call browser_read, and fill in what is missing", t.ref)
		}
		filled, a.Fills = append(filled, field), append(a.Fills, fill{p.Locate(field), t.text})
	}
	if empty := p.FirstEmpty(sender(p, control, submits), filled); empty != nil {
		return tool.Plan{}, fmt.Errorf("the field %s is required and empty; fill it in first", s.open.refOf(empty))
	}
	a.Text, a.Form = digests(p, control, filled)
	if s.open.question.control == a.Control {
		a.Confirm = s.open.question.text
	}
	if s.open.acted || s.holdsSecret(doc.URL) {
		a.Document = string(doc.ID)
		c.pool.change(func() { c.seat.awaitsCard = true })
	}
	f := frozen{Conversation: c.seat.conversation, Login: s.login.ID, URL: s.mask(doc.URL), Action: a}
	plan := tool.Plan{
		Summary: a.words() + " on " + s.shownAddress(doc.URL), Title: a.words() + " on " + at.URL.Host,
		Host: at.HostPort(), Private: s.isPrivate(), Outward: true, Precondition: f.String(),
		AlwaysApprove: "it can change or send something", Notes: s.cardNotes(f, at, sender(p, control, submits)),
	}
	if beside := p.Beside(control); beside != "" {
		plan.Notes = append(plan.Notes, "It is the one at "+s.quote(beside)+".")
	}
	if plan.Diff, plan.Sends = s.formOnCard(p.FieldsWith(control, filled), filled, a.Fills); len(plan.Diff) > maxFormBytes {
		return tool.Plan{}, fmt.Errorf("its form holds over %d KiB, which is more than a card can show", maxFormBytes>>10)
	}
	switch plan.Picture, err = c.cardPicture(ctx, s, control, !submits && !control.Disabled); {
	case errors.Is(err, errShowsSecret):
		plan.Notes, err = append(plan.Notes, approvals.Warning+"There is no picture, as the page shows a secret."), nil
	case len(all) > 0:
		plan.Notes = append(plan.Notes, "The lines with + are filled in first. The picture does not show them.")
	}
	return plan, err
}

// words is the start of a card's first line.
func (a *action) words() string {
	name := "a nameless " + a.Control.Kind
	if a.Control.Name != "" {
		name = "“" + text.Line(a.Control.Name, 80) + "”"
	}
	switch {
	case !a.Submits:
		return "Click " + name
	case a.Control.Kind == rendered.Textbox:
		return "Press Enter in " + name
	}
	return "Set " + name
}

// sender returns the control that sends the form. For Enter that is the form's first button, which a person could not guess.
func sender(p *rendered.Page, control *rendered.Control, submits bool) *rendered.Control {
	if submits && control.Kind == rendered.Textbox {
		return cmp.Or(p.DefaultButton(control), control)
	}
	return control
}

func (s *session) cardNotes(f frozen, at weburl.Address, sender *rendered.Control) []string {
	notes := []string{"Page: " + text.Shorten(f.URL, 500)}
	if s.login.ID != "" {
		notes[0] += " (signed in by " + s.login.By() + ")"
	}
	if sender.Kind == rendered.Button && f.Action.Submits {
		notes = append(notes, "Enter presses "+s.quote(sender.Name)+".")
	}
	goes := cmp.Or(sender.Href, sender.Aim, sender.Form.Action)
	if goes != "" && goes != f.URL && !strings.HasPrefix(goes, "javascript:") {
		note := "It goes to " + text.Line(s.mask(goes), 500)
		if to, err := weburl.Parse(goes); err != nil || to.Origin() != at.Origin() {
			note = approvals.Warning + note + " which is not on this site."
		}
		notes = append(notes, note)
	}
	if f.Action.Confirm != "" {
		notes = append(notes, approvals.Warning+"The page will ask "+s.quote(f.Action.Confirm)+", and the answer will be OK.")
	}
	return notes
}

// formOnCard lists the fields that hold something, as a diff in which the typed ones are new. It also returns the typed texts.
func (s *session) formOnCard(fields, filled []*rendered.Control, fills []fill) (diff string, sends map[string]string) {
	var lines strings.Builder
	sends = map[string]string{}
	add := func(mark string, field *rendered.Control, value string) {
		name := cmp.Or(field.Name, "(nameless)")
		if field.Hidden {
			name += " (hidden)"
		}
		// Further lines are indented, so that none can pass for another field.
		fmt.Fprintf(&lines, "%s %s: %s\n", mark, name, strings.ReplaceAll(cmp.Or(s.mask(value), "(empty)"), "\n", "\n"+mark+"     "))
	}
	for _, field := range fields {
		i := slices.Index(filled, field)
		switch replaced := i >= 0 || slices.ContainsFunc(filled, field.IsAlternativeTo); {
		case !field.HoldsSomething():
		case !replaced:
			add(" ", field, field.Value)
		case i < 0 || fills[i].Value != field.Value:
			add("-", field, field.Value)
		}
		if i >= 0 {
			add("+", field, fills[i].Value)
			sends[fmt.Sprint("field ", i)] = fills[i].Value
		}
	}
	return lines.String(), sends
}

// digests returns those of an [action].
func digests(p *rendered.Page, control *rendered.Control, filled []*rendered.Control) (text, form string) {
	sum := func(of ...any) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", of))) }
	sends := []any{control.Value, target(p, control)}
	for _, field := range p.FieldsWith(control, filled) {
		sends = append(sends, entry(field))
	}
	return sum(p.Essence(control)), sum(sends...)
}

// target says where a click on the control, or Enter in it, leads, and what it adds to its form.
func target(p *rendered.Page, control *rendered.Control) string {
	through := sender(p, control, control.IsField)
	return fmt.Sprintf("%q", append(control.Script(), control.Href, control.Aim, through.Form.Method, through.Form.Action, through.Name, through.Sends()))
}

// entry is a field in a form that can be compared.
func entry(field *rendered.Control) string {
	return fmt.Sprintf("%q", []string{field.Kind, field.Name, field.Sends(), field.Value})
}
