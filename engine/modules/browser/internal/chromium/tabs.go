package chromium

import (
	"context"
	"slices"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/css"
	"github.com/chromedp/cdproto/dom"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/inspector"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"
)

const (
	// MostTabs may be open. One that a page opens past that is closed.
	MostTabs    = 4
	mostDialogs = 5
)

// A tab is a page that we are attached to.
type tab struct {
	*chromedp.Target
	detach context.CancelFunc
}

// running lets chromedp attach to a browser that it has not started.
type running struct{ browser *chromedp.Browser }

func (r running) Allocate(context.Context, ...chromedp.BrowserOption) (*chromedp.Browser, error) {
	return r.browser, nil
}
func (running) Wait()          {}
func (running) Attaches() bool { return true }

// current returns the newest tab. It first takes note of those that pages have opened or closed, and opens one if none is left.
func (b *Browser) current(ctx context.Context) (_ *tab, err error) {
	b.tabsLock.Lock()
	defer b.tabsLock.Unlock()
	if err = b.syncTabs(ctx); err == nil && len(b.tabs) == 0 {
		err = b.openTab(ctx)
	}
	if err != nil {
		return nil, b.explain(ctx, err)
	}
	return b.tabs[len(b.tabs)-1], nil
}

func (b *Browser) syncTabs(ctx context.Context) error {
	listed, err := cdp.Call(ctx, b.conn, target.GetTargets, target.GetTargetsParams{})
	if err != nil {
		return err
	}
	var open []target.ID
	for _, info := range listed.TargetInfos {
		if info.Type == "page" && info.BrowserContextID == b.context {
			open = append(open, info.TargetID)
		}
	}
	b.tabs = slices.DeleteFunc(b.tabs, func(t *tab) bool {
		if slices.Contains(open, t.TargetID) {
			return false
		}
		t.detach()
		return true
	})
	for _, id := range open {
		switch {
		case slices.ContainsFunc(b.tabs, func(t *tab) bool { return t.TargetID == id }):
		case len(b.tabs) >= MostTabs:
			_, _ = cdp.Call(ctx, b.conn, target.CloseTarget, target.CloseTargetParams{TargetID: id}) // it may be closing already
		default:
			_ = b.attach(ctx, id) // as above
		}
	}
	return ctx.Err()
}

func (b *Browser) openTab(ctx context.Context) error {
	made, err := cdp.Call(ctx, b.conn, target.CreateTarget, target.CreateTargetParams{URL: "about:blank", BrowserContextID: b.context, NewWindow: new(true)})
	if err != nil {
		return err
	}
	return b.attach(ctx, made.TargetID)
}

func (b *Browser) attach(ctx context.Context, id target.ID) (err error) {
	allocator, release := chromedp.NewAllocatorContext(b.life, running{b.conn})
	own, detach := chromedp.NewContext(allocator, chromedp.WithTargetID(id), chromedp.WithRuntimeDisabled())
	t := &tab{detach: func() {
		detach()
		release()
	}}
	defer context.AfterFunc(ctx, t.detach)()
	defer func() {
		if err != nil {
			t.detach()
		}
	}()
	if err := chromedp.Do(own); err != nil {
		return err
	}
	t.Target = chromedp.FromContext(own).Target
	if err := chromedp.Listen(own, func(event any) { b.onEvent(t, event) }); err != nil {
		return err
	}
	// chromedp has switched these on. A page could flood us with their events, which also hold what it posts.
	for _, command := range []string{css.CommandDisable, dom.CommandDisable, log.CommandDisable, network.CommandDisable} {
		if err := t.Call(ctx, command, nil, nil); err != nil {
			return err
		}
	}
	_, err = cdp.Call(ctx, t, emulation.SetDeviceMetricsOverride, emulation.SetDeviceMetricsOverrideParams{Width: Width, Height: Height, DeviceScaleFactor: 1})
	if err == nil {
		_, err = cdp.Call(ctx, t, page.SetInterceptFileChooserDialog, page.SetInterceptFileChooserDialogParams{Enabled: true, Cancel: new(true)})
	}
	if err == nil {
		b.tabs = append(b.tabs, t)
	}
	return err
}

// InNewTab runs look with an empty tab as the newest, and closes that afterwards.
func (b *Browser) InNewTab(ctx context.Context, look func() error) error {
	b.tabsLock.Lock()
	kept, err := len(b.tabs), b.openTab(ctx)
	b.tabsLock.Unlock()
	if err != nil {
		return b.explain(ctx, err)
	}
	defer b.closeTabsAfter(kept)
	return look()
}

func (b *Browser) closeTabsAfter(kept int) {
	b.tabsLock.Lock()
	defer b.tabsLock.Unlock()
	for len(b.tabs) > kept {
		b.tabs[len(b.tabs)-1].detach() // which closes it
		b.tabs = b.tabs[:len(b.tabs)-1]
	}
}

// A Dialog is a message or a question that a page has put up.
type Dialog struct {
	Text string
	// Asks is set for a question that OK answers, and Accepted says whether it got that.
	Asks, Accepted bool
}

// TakeDialogs returns the first few since the last call.
func (b *Browser) TakeDialogs() []Dialog {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := b.dialogs
	b.dialogs = nil
	return taken
}

// onEvent must not block, as the answers to commands come by the same way.
func (b *Browser) onEvent(t *tab, event any) {
	switch event := event.(type) {
	case *inspector.EventTargetCrashed:
		b.end(errCrashed)
	case *page.EventScreencastFrame:
		b.onFrame(t, event)
	case *page.EventJavascriptDialogOpening:
		d := Dialog{Text: event.Message, Asks: event.Type == page.DialogTypeConfirm, Accepted: event.Type != page.DialogTypePrompt}
		if d.Asks {
			d.Accepted = b.options.Confirm(d.Text)
		}
		b.mu.Lock()
		if event.Type != page.DialogTypeBeforeunload && len(b.dialogs) < mostDialogs {
			b.dialogs = append(b.dialogs, d)
		}
		b.mu.Unlock()
		go cdp.Call(b.life, t, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: d.Accepted}) //nolint:errcheck // the page may have gone
	}
}
