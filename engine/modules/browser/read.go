package browser

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"

	"countersign/engine/internal/weburl"
	"countersign/engine/modules/browser/internal/chromium"
	"countersign/engine/modules/browser/internal/rendered"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/text"
)

const (
	mostScreens = 30
	// screenPixels leaves some of the last screen in view. scrollPace gives a page time to see each one.
	screenPixels = chromium.Height - 100
	scrollPace   = 150 * time.Millisecond
	// A page's text shows so many of a list's options, and so many characters of a link's address.
	mostOptions = 40
	longestHref = 200
)

// An openPage is what a session knows of the document that it shows.
type openPage struct {
	document chromium.Document
	// page is the last snapshot, and refs has the number of each of its controls.
	page *rendered.Page
	refs map[cdp.BackendNodeID]int
	// text is what the model was last given, in whole, so that its parts fit together.
	text string
	// typed is what the model has filled in, in order. The page has seen none of it.
	typed []typed
	// screen is where the model has scrolled to, if anywhere.
	screen int
	// acted means that a click has made the page what it is, so that loading its address would not give it again.
	acted bool
	// question is what the page asked at the last click, which was answered with Cancel.
	question struct {
		text    string
		control rendered.Locator
	}
}

// snapshot reads the newest tab, and leaves the session as it is.
func (s *session) snapshot(ctx context.Context) (p *rendered.Page, err error) {
	return p, inTime(ctx, func(ctx context.Context) error {
		columns, err := s.browser.Snapshot(ctx, rendered.Styles)
		if err == nil {
			p, err = rendered.Read(columns, s.mask)
		}
		return err
	})
}

// look reads the page as it is now, and gives its new controls their numbers.
func (c *call) look(ctx context.Context, s *session) (*rendered.Page, error) {
	// The cookies come first, as they must be known to be masked.
	if err := inTime(ctx, s.saveProfile); err != nil {
		return nil, err
	}
	doc, err := s.document(ctx)
	if err != nil {
		return nil, err
	}
	p, err := s.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	if doc.ID != s.open.document.ID {
		s.open = openPage{acted: s.open.acted}
	}
	refs := map[cdp.BackendNodeID]int{}
	for _, control := range p.Controls {
		if refs[control.Node] = s.open.refs[control.Node]; refs[control.Node] == 0 {
			c.seat.lastRef++
			refs[control.Node] = c.seat.lastRef
		}
	}
	s.open.document, s.open.page, s.open.refs = doc, p, refs
	return p, nil
}

func (o *openPage) refOf(c *rendered.Control) string { return "e" + strconv.Itoa(o.refs[c.Node]) }

// control returns the one with that ref. It also takes the bare number, and the brackets that the text has.
func (o *openPage) control(ref string) (*rendered.Control, error) {
	number, err := strconv.Atoi(strings.TrimPrefix(strings.ToLower(strings.Trim(ref, "[] ")), "e"))
	if err != nil {
		return nil, errors.New("ref must be a control's number in the page's text, such as e12")
	}
	i := slices.IndexFunc(o.page.Controls, func(c *rendered.Control) bool { return o.refs[c.Node] == number })
	if i < 0 {
		return nil, fmt.Errorf("the open page has no control e%d, or no longer; call browser_read for the present refs", number)
	}
	return o.page.Controls[i], nil
}

// describe words a control for the model, as in [e12 textbox "Title" = "Disk full"].
func (s *session) describe(c *rendered.Control) string {
	words := []string{s.open.refOf(c), c.Kind}
	if c.Name != "" {
		words = append(words, strconv.Quote(c.Name))
	}
	if i := slices.IndexFunc(s.open.typed, func(t typed) bool { return t.node == c.Node }); i >= 0 {
		words = append(words, "= "+strconv.Quote(s.open.typed[i].text), "(typed, not sent)")
	} else if c.Value != "" {
		words = append(words, "= "+strconv.Quote(s.mask(c.Value)))
	}
	if len(c.Options) > 0 {
		words = append(words, "of")
	}
	for _, option := range c.Options[:min(len(c.Options), mostOptions)] {
		words = append(words, strconv.Quote(text.Shorten(s.mask(option), longestHref)))
	}
	if more := len(c.Options) - mostOptions; more > 0 {
		words = append(words, fmt.Sprintf("and %d more", more))
	}
	if c.Href != "" {
		words = append(words, text.Shorten(s.mask(shortHref(c.Href, s.open.document.URL)), longestHref))
	}
	if c.Required {
		words = append(words, "required")
	}
	if c.Disabled {
		words = append(words, "disabled")
	}
	return "[" + strings.Join(words, " ") + "]"
}

// shortHref leaves out the origin of a link within the page's site.
func shortHref(href, page string) string {
	if at, err := weburl.Parse(page); err == nil {
		if path, within := strings.CutPrefix(href, at.Origin()+"/"); within {
			return "/" + path
		}
	}
	return href
}

type readArgs struct {
	Offset int `json:"offset"`
	Screen int `json:"screen"`
}

// planLook returns the plan of a call that only looks at the open page.
func planLook(verb string) func(*call, context.Context, readArgs) (tool.Plan, error) {
	return func(c *call, _ context.Context, _ readArgs) (tool.Plan, error) {
		s, err := c.session()
		if err != nil {
			return tool.Plan{}, err
		}
		return tool.Plan{Summary: verb + " the open page", Private: s.isPrivate()}, nil
	}
}

func (c *call) read(ctx context.Context, args readArgs) (tool.Result, error) {
	s, err := c.session()
	if err != nil {
		return tool.Result{}, err
	}
	if args.Offset > 0 && args.Screen == 0 && s.open.text != "" {
		return s.part(args.Offset, nil)
	}
	var o outcome
	if o.unsettled, err = s.scrollTo(ctx, args.Screen); err != nil {
		return tool.Result{}, err
	}
	o.log = s.proxy.TakeLog()
	return c.report(ctx, s, o)
}

// scrollTo goes from the top to a screenful, unless that is 0, and waits for the page. It stops at each
// one on the way, as a page may load only what comes into view.
func (s *session) scrollTo(ctx context.Context, screen int) (unsettled bool, _ error) {
	for i := range screen {
		pixels := screenPixels
		if i == 0 {
			pixels = -mostScreens * 1000 * screenPixels
		}
		if err := inTime(ctx, func(ctx context.Context) error { return s.browser.Scroll(ctx, pixels) }); err != nil {
			return false, err
		}
		s.open.screen = i + 1
		store.Sleep(ctx, scrollPace)
	}
	return s.settle(ctx, 0)
}
