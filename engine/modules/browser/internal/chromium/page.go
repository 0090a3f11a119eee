package chromium

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/dom"
	"github.com/chromedp/cdproto/domsnapshot"
	"github.com/chromedp/cdproto/heapprofiler"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"

	"countersign/store"
)

// Navigate leaves the present page, closes all other tabs and loads an address. It returns once the new page has
// begun to arrive, and reports false if none will: the proxy has refused it, or it is a download.
func (b *Browser) Navigate(ctx context.Context, address string) (arrives bool, err error) {
	if _, err := b.current(ctx); err != nil {
		return false, err
	}
	b.closeTabsAfter(1)
	// Otherwise the old page would stay if the new one is refused, or differs only in its fragment.
	if _, err := b.Go(ctx, "about:blank"); err != nil {
		return false, err
	}
	// Chromium knows nothing of its limit on memory, and would let the old pages pile up.
	if _, err := call(ctx, b, heapprofiler.CollectGarbage, cdp.Empty{}); err != nil {
		return false, err
	}
	return b.Go(ctx, address)
}

// Go is [Browser.Navigate] in the newest tab, as it is.
func (b *Browser) Go(ctx context.Context, address string) (arrives bool, err error) {
	before, err := b.Document(ctx)
	if err != nil {
		return false, err
	}
	result, err := call(ctx, b, page.Navigate, page.NavigateParams{URL: address})
	if err != nil || result.ErrorText == "net::ERR_ABORTED" || result.IsDownload {
		return false, err
	}
	// Chromium answers before the old page has gone. Asked to navigate again meanwhile, it may wait for that page for ever.
	for result.LoaderID != "" {
		if now, err := b.Document(ctx); err == nil && now.ID != before.ID {
			break
		}
		if !store.Sleep(ctx, commitPoll) || b.Ended() != nil {
			return false, b.explain(ctx, errGone)
		}
	}
	return true, nil
}

const commitPoll = 10 * time.Millisecond

// A Document identifies what a tab has loaded.
type Document struct {
	// ID is new with each load.
	ID cdp.LoaderID
	// URL follows the page's scripts. Failed means that Chromium shows a message of its own in place of the page.
	URL    string
	Failed bool

	frame cdp.FrameID
}

// Document returns the newest tab's.
func (b *Browser) Document(ctx context.Context) (Document, error) {
	tree, err := call(ctx, b, page.GetFrameTree, cdp.Empty{})
	if err != nil {
		return Document{}, err
	}
	if tree.FrameTree == nil || tree.FrameTree.Frame == nil {
		return Document{}, errGone
	}
	f := tree.FrameTree.Frame
	if f.UnreachableURL != "" {
		return Document{f.LoaderID, f.UnreachableURL, true, f.ID}, nil
	}
	return Document{f.LoaderID, f.URL + f.URLFragment, false, f.ID}, nil
}

// Snapshot returns the page and its frames with the given styles.
func (b *Browser) Snapshot(ctx context.Context, styles []string) (domsnapshot.CaptureSnapshotResult, error) {
	return call(ctx, b, domsnapshot.CaptureSnapshot, domsnapshot.CaptureSnapshotParams{ComputedStyles: styles})
}

// Screenshot returns what the window shows, as a JPEG file.
func (b *Browser) Screenshot(ctx context.Context) ([]byte, error) {
	shot, err := call(ctx, b, page.CaptureScreenshot, page.CaptureScreenshotParams{Format: page.CaptureScreenshotFormatJpeg, Quality: new(int64(80))})
	return shot.Data, err
}

// Progress is how far a page has loaded. While it is being built, two readings differ.
type Progress struct {
	Complete bool `json:"complete"`
	Elements int  `json:"elements"`
}

// Progress returns the present reading.
func (b *Browser) Progress(ctx context.Context) (p Progress, err error) {
	return p, b.run(ctx, "progress", 0, &p)
}

// scripts has one function in each file.
//
//go:embed scripts
var scripts embed.FS

var errScript = errors.New("the page did not take that")

// run calls a script with the node, if there is one, as this. It runs in a world of its own, where the page cannot see it or change its built-ins.
func (b *Browser) run(ctx context.Context, script string, node cdp.BackendNodeID, result any, args ...any) error {
	source, err := scripts.ReadFile("scripts/" + script + ".js")
	if err != nil {
		return err
	}
	doc, err := b.Document(ctx)
	if err != nil {
		return err
	}
	world, err := call(ctx, b, page.CreateIsolatedWorld, page.CreateIsolatedWorldParams{FrameID: doc.frame, WorldName: "countersign", GrantUniveralAccess: new(true)})
	if err != nil {
		return err
	}
	params := runtime.CallFunctionOnParams{FunctionDeclaration: string(source), ExecutionContextID: world.ExecutionContextID, ReturnByValue: new(true)}
	if node != 0 {
		resolved, err := call(ctx, b, dom.ResolveNode, dom.ResolveNodeParams{BackendNodeID: node, ExecutionContextID: world.ExecutionContextID})
		if err != nil || resolved.Object == nil {
			return errors.Join(err, errScript)
		}
		params.ObjectID, params.ExecutionContextID = resolved.Object.ObjectID, 0
	}
	for _, arg := range args {
		encoded, err := json.Marshal(arg)
		if err != nil {
			return err
		}
		params.Arguments = append(params.Arguments, &runtime.CallArgument{Value: encoded})
	}
	answer, err := call(ctx, b, runtime.CallFunctionOn, params)
	if err == nil && (answer.ExceptionDetails != nil || answer.Result == nil || result != nil && json.Unmarshal(answer.Result.Value, result) != nil) {
		return errScript
	}
	return err
}
