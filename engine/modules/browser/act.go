package browser

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"

	"countersign/engine/modules/browser/internal/rendered"
	"countersign/engine/tool"
	"countersign/store"
)

// matchTimeout is how long a page that has been loaded again may take to become what its card showed.
const matchTimeout = 3 * time.Second

// A mismatch says how a page differs from its card, in our own words.
type mismatch string

func (m mismatch) Error() string { return string(m) }

const (
	errOtherText = mismatch("the page's text is no longer what the card showed")
	errOtherForm = mismatch("the form is no longer what the card showed")
)

// act does an approved action, if its page is still what the card showed.
func (c *call) act(ctx context.Context, f frozen) (tool.Result, error) {
	if !c.Approved {
		return tool.Result{}, errors.New("a click needs a person's approval")
	}
	s, o, err := c.pageOf(ctx, f)
	if err != nil {
		return tool.Result{}, fmt.Errorf("nothing was clicked: %w", err)
	}
	if o.failure != "" || o.noPage {
		o.failure = "nothing was clicked: " + cmp.Or(o.failure, "its page could not be opened again")
		return c.report(ctx, s, o)
	}
	strike, err := c.prepare(ctx, s, f)
	if errors.As(err, new(mismatch)) {
		return c.report(ctx, s, outcome{failure: "nothing was clicked, as " + err.Error() + "; check the page as it is now, and ask again if that is still right"})
	}
	if err != nil {
		return tool.Result{}, fmt.Errorf("nothing was clicked: %w", err)
	}
	o, unknown := s.perform(ctx, f, strike, o.log.Misses)
	// When a login has expired, a site turns a request away with a redirect, which looks like a success.
	if looksDone := o.failure == ""; !unknown && (len(o.log.Documents) > 0 || !looksDone) {
		if err := s.checkLogin(ctx, &o); err != nil {
			o.notes = append(o.notes, "Whether the login still works could not be checked: "+err.Error()+".")
		}
		unknown = o.expired && looksDone
	}
	result, err := c.report(ctx, s, o)
	if err != nil { // what was sent stands, whatever has become of the page
		result = tool.Result{Text: s.mask(strings.Join(o.notes, "\n")) + "\nThe page could not be read afterwards: " + err.Error(), Source: "the site " + s.origin, Failure: o.failure}
	}
	s.open.question.text, s.open.question.control = o.question, f.Action.Control
	if unknown {
		return result, tool.ErrUnknown
	}
	return result, nil
}

// pageOf returns the browser with the action's page, loaded again if that can be done.
func (c *call) pageOf(ctx context.Context, f frozen) (*session, outcome, error) {
	if f.Action.Document == "" {
		s, o, err := c.load(ctx, f)
		if err == nil && f.Action.Screen > 0 && !o.noPage {
			_, err = s.scrollTo(ctx, f.Action.Screen)
		}
		return s, o, err
	}
	s, err := c.session()
	if err != nil || string(s.open.document.ID) != f.Action.Document {
		return nil, outcome{}, errors.New("its page cannot be loaded again, as an earlier click led to it, and it is no longer open; call browser_open, and ask again")
	}
	c.pool.change(func() { c.seat.awaitsCard = false })
	s.proxy.SetMayShow(c.MayRedirect)
	return s, outcome{}, s.recordUse(ctx, c.Run)
}

// A match is an action's controls in one snapshot.
type match struct {
	page    *rendered.Page
	control *rendered.Control
	filled  []*rendered.Control
}

// find reads the page, and looks for the action's controls in it.
func (c *call) find(ctx context.Context, s *session, f frozen) (m match, err error) {
	if m.page, err = c.look(ctx, s); err != nil {
		return m, err
	}
	if doc := s.open.document; s.mask(doc.URL) != f.URL || f.Action.Document != "" && string(doc.ID) != f.Action.Document {
		return m, mismatch("the page has moved to another address")
	}
	for _, each := range f.Action.Fills {
		m.filled = append(m.filled, m.page.Find(each.Field))
	}
	if m.control = m.page.Find(f.Action.Control); m.control == nil || slices.Contains(m.filled, nil) {
		return m, mismatch("the page no longer has that control, or one of its fields")
	}
	return m, nil
}

// findAsShown is [call.find] for a page that must be as its card showed it.
func (c *call) findAsShown(ctx context.Context, s *session, f frozen) (m match, err error) {
	for until := time.Now().Add(matchTimeout); ; {
		if m, err = c.find(ctx, s, f); err == nil {
			switch text, form := digests(m.page, m.control, m.filled); {
			case text != f.Action.Text:
				err = errOtherText
			case form != f.Action.Form:
				err = errOtherForm
			}
		}
		if !errors.As(err, new(mismatch)) || time.Now().After(until) || !store.Sleep(ctx, quietTime) {
			return m, err
		}
	}
}

// prepare does all of an action but its last step, which it returns. Until then a private page has no leave to send.
func (c *call) prepare(ctx context.Context, s *session, f frozen) (strike func(context.Context) error, _ error) {
	shown, err := c.findAsShown(ctx, s, f)
	if errors.Is(err, errOtherForm) || errors.Is(err, errOtherText) {
		s.open.typed = nil
		for i, field := range shown.filled {
			s.open.typed = append(s.open.typed, typed{field.Node, s.open.refOf(field), f.Action.Fills[i].Value})
		}
		// Some forms have a hidden field that is new at each load, so the next card is about this very one.
		s.open.acted = s.open.acted || errors.Is(err, errOtherForm)
	}
	if err != nil {
		return nil, err
	}
	a, now := f.Action, shown
	fills := a.Fills
	// A list or a checkbox acts as soon as it changes.
	setsOnly := a.Submits && a.Control.Kind != rendered.Textbox
	if setsOnly {
		fills = fills[:len(fills)-1]
	}
	s.open.typed = nil
	for i, each := range fills {
		s.open.acted = true
		if err := inTime(ctx, func(ctx context.Context) error { return s.browser.Fill(ctx, now.filled[i].Node, each.Value) }); err != nil {
			return nil, cmp.Or(s.browser.Ended(), error(mismatch("a field could not be filled in")))
		}
		if i == len(fills)-1 {
			if _, err := s.settle(ctx, 0); err != nil {
				return nil, err
			}
		}
		if now, err = c.find(ctx, s, f); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	switch {
	case setsOnly:
		strike = func(ctx context.Context) error {
			return s.browser.Fill(ctx, now.control.Node, a.Fills[len(fills)].Value)
		}
	case a.Submits:
		strike, err = s.browser.PressEnter, c.focus(ctx, s, f, &now)
	default:
		var point image.Point
		point, err = c.aim(ctx, s, f, &now)
		strike = func(ctx context.Context) error { return s.browser.Click(ctx, point) }
	}
	if err != nil {
		return nil, err
	}
	if err := checkFilled(shown, now, fills); err != nil {
		return nil, err
	}
	if valid, err := s.browser.IsValid(ctx, now.control.Node); err == nil && !valid && !setsOnly {
		return nil, mismatch("a field of the form is required and empty, or has a value that the form does not take")
	}
	return strike, nil
}

// aim moves the mouse onto the control, and reads the page once more, as that can change it.
func (c *call) aim(ctx context.Context, s *session, f frozen, now *match) (image.Point, error) {
	box, err := s.browser.Reveal(ctx, now.control.Spot)
	point := middle(box)
	if err == nil {
		err = s.browser.MoveTo(ctx, point)
	}
	var hit cdp.BackendNodeID
	if err == nil {
		hit, err = s.browser.NodeAt(ctx, point)
	}
	if err != nil {
		return point, cmp.Or(s.browser.Ended(), error(mismatch("the control cannot be brought into view")))
	}
	if *now, err = c.find(ctx, s, f); err == nil && !now.page.Covers(now.control, hit) {
		err = mismatch("something else covers the control")
	}
	return point, err
}

func middle(box image.Rectangle) image.Point { return box.Min.Add(box.Size().Div(2)) }

// focus is [call.aim] for a field that is to get Enter.
func (c *call) focus(ctx context.Context, s *session, f frozen, now *match) (err error) {
	lost := mismatch("the page does not leave the keys in that field")
	if s.browser.Focus(ctx, now.control.Node) != nil {
		return cmp.Or(s.browser.Ended(), error(lost))
	}
	if *now, err = c.find(ctx, s, f); err != nil {
		return err
	}
	if has, _ := s.browser.HasFocus(ctx, now.control.Node); !has { // an error means the same
		return cmp.Or(s.browser.Ended(), error(lost))
	}
	return nil
}

// checkFilled makes sure that the form holds what the card said, now that the page's scripts have seen the typing.
func checkFilled(before, now match, fills []fill) error {
	for i, each := range fills {
		if !now.filled[i].Holds(each.Value) {
			return mismatch("the page has changed or refused what was typed into a field")
		}
	}
	// An editor copies its text into a field that nobody sees.
	copies := map[cdp.BackendNodeID]bool{}
	for _, field := range now.page.FieldsWith(now.control, now.filled) {
		copies[field.Node] = field.Hidden && slices.ContainsFunc(fills, func(f fill) bool {
			first, _, _ := strings.Cut(strings.TrimSpace(f.Value), "\n")
			return f.Field.Kind == rendered.Textbox && first != "" && strings.Contains(field.Value, first)
		})
	}
	others := func(m match) (entries []string) {
		for _, field := range m.page.FieldsWith(m.control, m.filled) {
			if field.HoldsSomething() && !copies[field.Node] && !slices.Contains(m.filled, field) && !slices.ContainsFunc(m.filled, field.IsAlternativeTo) {
				entries = append(entries, entry(field))
			}
		}
		return entries
	}
	switch {
	case !slices.Equal(others(before), others(now)) || target(before.page, before.control) != target(now.page, now.control):
		return mismatch("the page has changed the rest of the form meanwhile")
	case now.control.Disabled:
		return mismatch("the control is disabled")
	}
	return nil
}
