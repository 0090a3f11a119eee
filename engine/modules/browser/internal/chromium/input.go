package chromium

import (
	"context"
	"errors"
	"image"
	"math"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/dom"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
)

// ErrOutOfSight is for a control that has no place in the window.
var ErrOutOfSight = errors.New("the control cannot be brought into view")

// Reveal scrolls a node to the middle, where no fixed header or banner lies over it, and returns the part of the window that it takes.
func (b *Browser) Reveal(ctx context.Context, node cdp.BackendNodeID) (image.Rectangle, error) {
	if err := b.run(ctx, "reveal", node, nil); err != nil {
		return image.Rectangle{}, err
	}
	found, err := call(ctx, b, dom.GetContentQuads, dom.GetContentQuadsParams{BackendNodeID: node})
	if err != nil {
		return image.Rectangle{}, err
	}
	for _, corners := range found.Quads {
		const x1, y1, x3, y3 = 0, 1, 4, 5
		if len(corners) <= y3 {
			continue
		}
		at := func(i int) int { return int(math.Round(corners[i])) }
		if box := image.Rect(at(x1), at(y1), at(x3), at(y3)).Intersect(image.Rect(0, 0, Width, Height)); !box.Empty() {
			return box, nil
		}
	}
	return image.Rectangle{}, ErrOutOfSight
}

// MoveTo moves the mouse to a point in the window.
func (b *Browser) MoveTo(ctx context.Context, p image.Point) error {
	return b.mouse(ctx, input.DispatchMouseEventParams{Type: input.DispatchMouseEventTypeMouseMoved}, p)
}

// NodeAt returns the node that a click at a point in the window would hit.
func (b *Browser) NodeAt(ctx context.Context, p image.Point) (cdp.BackendNodeID, error) {
	layout, err := call(ctx, b, page.GetLayoutMetrics, cdp.Empty{})
	if err != nil || layout.CSSLayoutViewport == nil {
		return 0, errors.Join(err, ErrOutOfSight)
	}
	scrolled := layout.CSSLayoutViewport
	hit, err := call(ctx, b, dom.GetNodeForLocation, dom.GetNodeForLocationParams{X: int64(p.X) + scrolled.PageX, Y: int64(p.Y) + scrolled.PageY})
	return hit.BackendNodeID, err
}

func (b *Browser) mouse(ctx context.Context, event input.DispatchMouseEventParams, p image.Point) error {
	event.X, event.Y = float64(p.X), float64(p.Y)
	_, err := call(ctx, b, input.DispatchMouseEvent, event)
	return err
}

// turnWheel has parameters of its own, as cdproto's leave out a distance of zero, which Chromium demands.
func (b *Browser) turnWheel(ctx context.Context, p image.Point, down float64) error {
	wheel := cdp.Command[map[string]any, cdp.Empty]{Method: input.CommandDispatchMouseEvent}
	_, err := call(ctx, b, wheel, map[string]any{"type": input.DispatchMouseEventTypeMouseWheel, "x": p.X, "y": p.Y, "deltaX": 0, "deltaY": down})
	return err
}

// Click presses and releases the left button once.
func (b *Browser) Click(ctx context.Context, p image.Point) error {
	event := input.DispatchMouseEventParams{Type: input.DispatchMouseEventTypeMousePressed, Button: input.MouseButtonLeft, Buttons: 1, ClickCount: 1}
	if err := b.mouse(ctx, event, p); err != nil {
		return err
	}
	event.Type, event.Buttons = input.DispatchMouseEventTypeMouseReleased, 0
	return b.mouse(ctx, event, p)
}

// Scroll turns the wheel in the middle of the window, which also moves a page whose content is in a box of its own.
func (b *Browser) Scroll(ctx context.Context, pixels int) error {
	return b.turnWheel(ctx, image.Pt(Width/2, Height/2), float64(pixels))
}

// Fill gives a field a value: a text, the label of an option, or "checked" or "unchecked".
func (b *Browser) Fill(ctx context.Context, field cdp.BackendNodeID, value string) error {
	return b.run(ctx, "fill", field, nil, value)
}

// IsValid reports whether the browser would let a control send its form as that is filled in.
func (b *Browser) IsValid(ctx context.Context, control cdp.BackendNodeID) (valid bool, err error) {
	return valid, b.run(ctx, "valid", control, &valid)
}

// Focus gives a field the keys.
func (b *Browser) Focus(ctx context.Context, field cdp.BackendNodeID) error {
	_, err := call(ctx, b, dom.Focus, dom.FocusParams{BackendNodeID: field})
	return err
}

// HasFocus reports whether a field still has the keys.
func (b *Browser) HasFocus(ctx context.Context, field cdp.BackendNodeID) (has bool, err error) {
	return has, b.run(ctx, "focused", field, &has)
}

// PressEnter does so in the field that has the keys.
func (b *Browser) PressEnter(ctx context.Context) error {
	return b.Send(ctx, Event{Type: "key", Key: "Enter", Code: "Enter", KeyCode: '\r'})
}

// An Event is what a person has done in the live view.
type Event struct {
	// Type is "down", "up", "move", "wheel", "key", "text" or "back".
	Type string `json:"type"`
	// X and Y are in the window. Held says that the left button is, and Clicks counts those of a double click.
	X      int   `json:"x"`
	Y      int   `json:"y"`
	Held   bool  `json:"held"`
	Clicks int64 `json:"clicks"`
	// Down is how far the wheel has turned, in pixels.
	Down float64 `json:"down"`
	// Key, Code and KeyCode are as in the browser's KeyboardEvent. Modifiers adds up Alt 1, Control 2, Meta 4 and Shift 8.
	Key       string `json:"key"`
	Code      string `json:"code"`
	KeyCode   int64  `json:"keyCode"`
	Modifiers int64  `json:"modifiers"`
	// Text is what a key types, or what was pasted.
	Text string `json:"text"`
}

// Send passes an event on to the page.
func (b *Browser) Send(ctx context.Context, e Event) (err error) {
	mouse := input.DispatchMouseEventParams{Modifiers: e.Modifiers, ClickCount: e.Clicks}
	if e.Held {
		mouse.Button, mouse.Buttons = input.MouseButtonLeft, 1
	}
	switch e.Type {
	case "down":
		mouse.Type = input.DispatchMouseEventTypeMousePressed
	case "up":
		mouse.Type, mouse.Button = input.DispatchMouseEventTypeMouseReleased, input.MouseButtonLeft
	case "move":
		mouse.Type = input.DispatchMouseEventTypeMouseMoved
	case "wheel":
		return b.turnWheel(ctx, image.Pt(e.X, e.Y), e.Down)
	case "key":
		return b.pressKey(ctx, e)
	case "text":
		_, err = call(ctx, b, input.InsertText, input.InsertTextParams{Text: e.Text})
		return err
	case "back":
		return b.run(ctx, "back", 0, nil)
	default:
		return errors.New("there is no such kind of event")
	}
	return b.mouse(ctx, mouse, image.Pt(e.X, e.Y))
}

func (b *Browser) pressKey(ctx context.Context, e Event) error {
	key := input.DispatchKeyEventParams{
		Type: input.DispatchKeyEventTypeKeyDown, Key: e.Key, Code: e.Code, WindowsVirtualKeyCode: e.KeyCode, Modifiers: e.Modifiers, Text: e.Text,
	}
	if e.Key == "Enter" {
		key.Text = "\r"
	}
	if _, err := call(ctx, b, input.DispatchKeyEvent, key); err != nil {
		return err
	}
	key.Type, key.Text = input.DispatchKeyEventTypeKeyUp, ""
	_, err := call(ctx, b, input.DispatchKeyEvent, key)
	return err
}
