// Package chromium runs Chromium in the sandbox, and drives it over a pipe.
//
// It holds no policy: what a page may reach is its proxy's business. Its errors never quote a page.
package chromium

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"

	"countersign/engine/internal/sandbox"
	"countersign/store/text"
)

// The size of every window, in pixels.
const (
	Width  = 1280
	Height = 900
)

const (
	// mostThreads is three times what a page with several tabs takes.
	mostThreads = 768
	// maxMessageBytes limits one message from Chromium. A snapshot of the largest page that is read takes about half.
	maxMessageBytes = 96 << 20
	startTimeout    = time.Minute
)

// programs are where distributions keep the real program. The one in PATH is mostly a script, which needs more of the host.
var programs = []string{
	"/usr/lib/chromium/chromium", "/usr/lib64/chromium-browser/chromium-browser", "/usr/lib64/chromium/chrome",
	"/usr/lib/chromium-browser/chromium-browser", "/opt/google/chrome/chrome",
}

// Find returns the real path of the configured program, or without one of the system's. Its error is a [*Missing].
func Find(configured string) (string, error) {
	if configured != "" {
		found, err := sandbox.Find(configured)
		if err != nil {
			return "", &Missing{"browser.program names no program", "Correct it, or remove it to use the system's Chromium."}
		}
		return filepath.EvalSymlinks(found)
	}
	for _, path := range programs {
		if found, err := sandbox.Find(path); err == nil {
			return filepath.EvalSymlinks(found)
		}
	}
	return "", &Missing{"Chromium is not installed", "Install the package chromium, or name the program in browser.program. A snap or a Flatpak cannot be used."}
}

// Missing is the error for a Chromium that is not there or does not start.
type Missing struct {
	// Cause is a phrase, and Remedy a sentence for the operator.
	Cause, Remedy string
}

func (m *Missing) Error() string { return "the browser does not work: " + m.Cause + ". " + m.Remedy }

// Options say how Chromium runs.
type Options struct {
	// Program is as [Find] returns it.
	Program  string
	MemoryMB int
	// Hidden is as in [sandbox.Spec].
	Hidden []string
	Zone   *time.Location
	Proxy  interface {
		sandbox.Proxy
		KeyHash() string
	}
	// Confirm is asked whether a page's question is answered with OK. It must not block.
	Confirm func(question string) bool
}

// flags switch off Chromium's sandbox, which does not work within ours, and site isolation, so that one snapshot has
// all frames. The rest spare work that nobody needs. The popups of the address bar alone take half of a start.
var flags = []string{
	"--no-sandbox", "--no-zygote", "--user-data-dir=/tmp/profile", "--headless", "--remote-debugging-pipe", "--no-startup-window", "--no-first-run",
	"--disable-site-isolation-trials", "--disable-gpu", "--mute-audio", "--hide-scrollbars", "--password-store=basic", "--disable-auto-reload",
	"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-extensions", "--disable-default-apps",
	"--disable-component-extensions-with-background-pages", "--disable-breakpad", "--disable-crash-reporter", "--disable-domain-reliability",
	"--no-pings", "--deny-permission-prompts", "--disable-back-forward-cache", "--disable-background-timer-throttling", "--disable-renderer-backgrounding",
	"--disable-features=AutofillServerCommunication,NetworkTimeServiceQuerying,Translate,OptimizationHints,MediaRouter,HttpsUpgrades," +
		"HttpsFirstBalancedModeAutoEnable,HttpsFirstModeIncognito,IsolateSandboxedIframes,SpareRendererForSitePerProcess,Prerender2,WebUIOmniboxPopup,WebUIOmniboxAimPopup",
}

func (o Options) spec() sandbox.Spec {
	// Chromium takes its pipe as files 3 and 4.
	command := []string{"/bin/sh", "-c", `exec "$0" "$@" 3<&0 4>&1 >&2 </dev/null`, o.Program, "--ignore-certificate-errors-spki-list=" + o.Proxy.KeyHash()}
	spec := sandbox.Spec{
		Command: append(command, flags...), ReadOnly: []string{filepath.Dir(o.Program)}, Hidden: o.Hidden, Proxy: o.Proxy,
		Limits: sandbox.Limits{MemoryMB: o.MemoryMB, Processes: mostThreads},
	}
	if o.Zone != nil && o.Zone != time.Local {
		spec.Env = map[string]string{"TZ": o.Zone.String()}
	}
	for _, path := range []string{"/etc/fonts", "/var/cache/fontconfig", "/etc/localtime"} {
		if _, err := os.Stat(path); err == nil {
			spec.ReadOnly = append(spec.ReadOnly, path)
		}
	}
	return spec
}

// A Browser is one running Chromium. Its methods may be called concurrently, and work on the newest tab.
type Browser struct {
	options Options
	process *sandbox.Process
	conn    *chromedp.Browser
	// context is the browser context of the pages, and the only one that knows the proxy.
	context cdp.BrowserContextID
	// life ends with the process, and its cause says why. Each tab's context comes from it.
	life context.Context
	end  context.CancelCauseFunc

	tabsLock sync.Mutex
	tabs     []*tab

	mu        sync.Mutex // guards the rest
	dialogs   []Dialog
	downloads []*Download
	cast      screencast
}

// Start returns a browser with one empty tab. It runs until life ends, and ctx limits only the start.
func Start(ctx, life context.Context, o Options) (*Browser, error) {
	b := &Browser{options: o}
	b.life, b.end = context.WithCancelCause(life)
	printed := &sandbox.Capture{Room: 4 << 10}
	var err error
	if b.process, err = sandbox.Start(b.life, o.spec(), printed); err != nil {
		b.end(err)
		return nil, err
	}
	go func() { b.end(whyEnded(b.process.Wait())) }()
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := b.connect(ctx); err != nil {
		b.Close(err)
		if cause := context.Cause(b.life); life.Err() != nil || errors.As(cause, new(*Exceeded)) {
			return nil, cause
		}
		output := printed.Result()
		return nil, &Missing{
			"Chromium did not start (" + text.Line(cmp.Or(output.Tail, output.Output, err.Error()), 300) + ")",
			"Check that browser.program, if it is set, names the program itself and not a script that starts it.",
		}
	}
	return b, nil
}

// Exceeded is the error for a browser that was stopped at a limit. It holds the limit in words.
type Exceeded struct{ Limit string }

func (e *Exceeded) Error() string { return "the browser was stopped at its limit of " + e.Limit }

func whyEnded(err error) error {
	over, is := errors.AsType[*sandbox.Exceeded](err)
	switch {
	case is && over.Key == "memory_mb":
		return &Exceeded{over.Limit + " (browser.memory_mb)"}
	case is:
		return &Exceeded{over.Limit}
	}
	return errCrashed
}

var errCrashed = errors.New("the browser has crashed")

func (b *Browser) connect(ctx context.Context) (err error) {
	quiet := func(string, ...any) {} // its messages can quote a page
	pipe := chromedp.NewPipeConn(&messageLimit{ReadCloser: b.process.Stdout, exceeded: b.end}, b.process.Stdin)
	if b.conn, err = chromedp.NewBrowserTransport(b.life, pipe, chromedp.WithBrowserLogf(quiet), chromedp.WithBrowserErrorf(quiet)); err != nil {
		return err
	}
	// Without the bypass list, a page would reach loopback addresses without the proxy.
	made, err := cdp.Call(ctx, b.conn, target.CreateBrowserContext, target.CreateBrowserContextParams{
		ProxyServer: "http://" + sandbox.ProxyAddress.String(), ProxyBypassList: "<-loopback>",
	})
	if err != nil {
		return err
	}
	b.context = made.BrowserContextID
	if err := b.watchDownloads(ctx); err != nil {
		return err
	}
	_, err = b.current(ctx)
	return err
}

// Close ends the browser, and returns once nothing is left of it. Calls then fail with the cause.
func (b *Browser) Close(cause error) {
	b.end(cause)
	_ = b.process.Wait() // the cause is known
}

// Ended returns why the browser has ended, or nil while it runs.
func (b *Browser) Ended() error { return context.Cause(b.life) }

// ErrHung is the cause of a browser's end when a page has not answered in time.
var ErrHung = errors.New("the page did not answer in time, so the browser was closed")

// errGone is for a call that met a page as it was being replaced.
var errGone = errors.New("the page changed at that moment; try again")

// explain words the failure of a command. A page that has kept a command waiting for all its time would do so with the next.
func (b *Browser) explain(ctx context.Context, err error) error {
	select {
	case <-b.conn.LostConnection:
		_ = b.process.Wait() // only now is the cause known
		<-b.life.Done()
	default:
	}
	switch {
	case err == nil:
		return nil
	case b.life.Err() != nil:
		return b.Ended()
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		b.Close(ErrHung)
		return ErrHung
	case ctx.Err() != nil:
		return errors.New("the call was stopped")
	}
	return errGone
}

// call runs a command in the newest tab.
func call[P, R any](ctx context.Context, b *Browser, command cdp.Command[P, R], params P) (result R, err error) {
	t, err := b.current(ctx)
	if err != nil {
		return result, err
	}
	result, err = cdp.Call(ctx, t, command, params)
	return result, b.explain(ctx, err)
}

// A messageLimit fails once a message, which ends in a zero byte, is too long.
type messageLimit struct {
	io.ReadCloser
	length   int
	exceeded func(error)
}

func (m *messageLimit) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	if m.length += n; slices.Contains(p[:n], 0) {
		m.length = 0
	}
	if m.length > maxMessageBytes {
		err = &Exceeded{fmt.Sprint(maxMessageBytes>>20, " MiB for a page's content")}
		m.exceeded(err)
	}
	return n, err
}
