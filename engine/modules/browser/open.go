package browser

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"countersign/engine/internal/weburl"
	"countersign/engine/modules/browser/internal/chromium"
	"countersign/engine/modules/browser/internal/egress"
	"countersign/engine/tool"
	"countersign/store"
)

const (
	// commandTimeout is for a page to begin to arrive, and for any one answer of Chromium's.
	commandTimeout = time.Minute
	// A page has settled when nothing has happened for quietTime. It is read after settleTimeout in any case, unless a
	// document, a download or a request of an action is under way, which have until vitalTimeout.
	quietTime     = 500 * time.Millisecond
	settleTimeout = 10 * time.Second
	vitalTimeout  = 2 * time.Minute
	settlePoll    = 100 * time.Millisecond
)

type openArgs struct {
	URL string `json:"url"`
}

func (c *call) planOpen(_ context.Context, args openArgs) (tool.Plan, error) {
	plan, err := c.planVisit(args.URL)
	if plan.Title != "" && !strings.HasSuffix(plan.Title, "…") {
		plan.Shown = []string{"url"}
	}
	return plan, err
}

// withFragment returns an address with the fragment that it was written with, by which many sites tell their pages apart.
func withFragment(to weburl.Address, written string) string {
	if _, fragment, has := strings.Cut(strings.TrimSpace(written), "#"); has {
		return to.URL.String() + "#" + fragment
	}
	return to.URL.String()
}

// planVisit plans the opening of an address, which the model has written or a link has.
func (c *call) planVisit(address string) (tool.Plan, error) {
	if _, err := chromium.Find(configOf(c.Settings()).Program); err != nil {
		return tool.Plan{}, err
	}
	to, err := weburl.Guard(c.AllowHosts).Admit(address)
	if err != nil {
		return tool.Plan{}, err
	}
	login, err := loginAt(c.DB, c.Agent, to.Origin())
	if err != nil {
		return tool.Plan{}, err
	}
	f := frozen{Conversation: c.seat.conversation, Login: login.ID, URL: withFragment(to, address)}
	plan := tool.Plan{
		Summary: "Open " + to.String(), Title: "Open " + f.URL, Scope: "GET " + to.Origin(), Covers: "every page of this site",
		Method: http.MethodGet, Host: to.HostPort(), Fetches: address, Private: login.ID != "", Precondition: f.String(),
	}
	if place, whole := to.OnCard(); whole == nil || len(f.URL) > 2*len(place) {
		plan.Title = "Open " + to.Origin() + "/…"
	}
	if login.ID != "" {
		plan.Notes = []string{"It is opened with the login that " + login.By() + " made."}
	}
	return plan, nil
}

func (c *call) open(ctx context.Context, f frozen) (tool.Result, error) {
	dropsTyped := c.seat.session != nil && len(c.seat.session.open.typed) > 0
	s, loaded, err := c.load(ctx, f)
	if err != nil {
		return tool.Result{}, err
	}
	if dropsTyped {
		loaded.notes = append(loaded.notes, "What you had typed on the last page was not sent, and is gone.")
	}
	return c.report(ctx, s, loaded)
}

// load opens a page in the conversation's browser, or in a new one if it is another site's. The outcome
// has a failure if what has arrived is not the page.
func (c *call) load(ctx context.Context, f frozen) (*session, outcome, error) {
	s, err := c.sessionFor(ctx, f)
	if err != nil {
		return nil, outcome{}, err
	}
	c.pool.change(func() { c.seat.awaitsCard = false })
	s.open = openPage{}
	s.proxy.SetMayShow(nil)
	if err := errors.Join(s.recordUse(ctx, c.Run), inTime(ctx, s.loadProfile)); err != nil {
		return nil, outcome{}, err
	}
	s.proxy.SetMayShow(c.MayRedirect)
	o, err := s.visit(ctx, f.URL, s.browser.Navigate)
	if err == nil {
		err = s.checkLogin(ctx, &o)
	}
	return s, o, err
}

// sessionFor returns a browser that has the reach for the page, and no other site's cookies.
func (c *call) sessionFor(ctx context.Context, f frozen) (*session, error) {
	to, err := weburl.Guard(c.AllowHosts).Admit(f.URL)
	if err != nil {
		return nil, err
	}
	login, err := findLogin(c.DB, f.Login)
	if err != nil {
		return nil, err
	}
	if f.Login != "" && login.Agent != c.Agent {
		return nil, errors.New("the login that it was to use has been ended or replaced; make the call again")
	}
	r := reachFor(to, login, c.AllowHosts)
	if s := c.seat.session; s != nil && s.unfit(c.DB) == nil && s.login.ID == login.ID && slices.Equal(s.allow, r.allow) {
		if at, _ := weburl.Parse(s.open.document.URL); r.isPrivate() || s.origin == to.Origin() || at.URL != nil && at.Origin() == to.Origin() {
			return s, nil
		}
	}
	a := c.Agents().Get(c.Agent)
	if a == nil {
		return nil, errReconfigured
	}
	err = c.pool.replace(ctx, c.seat, func() (*session, error) { return c.pool.startSession(ctx, a, r, purpose{to.Origin(), c.Run}) })
	return c.seat.session, err
}

// inTime gives a step the time for one answer.
func inTime(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	return step(ctx)
}

// visit loads an address and waits for it.
func (s *session) visit(ctx context.Context, address string, navigate func(context.Context, string) (bool, error)) (o outcome, err error) {
	s.proxy.TakeLog()
	var arrives bool
	err = inTime(ctx, func(ctx context.Context) (err error) {
		arrives, err = navigate(ctx, address)
		return err
	})
	if err != nil {
		return o, err
	}
	o.noPage = !arrives
	if o.unsettled, err = s.settle(ctx, 0); err != nil {
		return o, err
	}
	o.log = s.proxy.TakeLog()
	if i := slices.IndexFunc(o.log.Misses, func(m egress.Miss) bool { return m.Document }); o.noPage && i >= 0 {
		o.refused = o.log.Misses[i].Why
	}
	if len(o.log.Documents) > 0 {
		o.status = o.log.Documents[0].Status
	}
	if doc, err := s.document(ctx); err == nil {
		o.status = statusOf(o.log, doc, o.status)
	}
	if o.status >= http.StatusBadRequest {
		o.failure = "the server answered " + statusText(o.status)
	}
	return o, nil
}

// statusOf returns the status with which a document came, if the log has it under its present address.
func statusOf(log egress.Log, doc chromium.Document, otherwise int) int {
	address, _, _ := strings.Cut(doc.URL, "#")
	for _, d := range slices.Backward(log.Documents) {
		if d.URL == address {
			return d.Status
		}
	}
	return otherwise
}

func statusText(code int) string {
	return strings.TrimSpace(fmt.Sprint(code, " ", http.StatusText(code)))
}

func (s *session) document(ctx context.Context) (doc chromium.Document, err error) {
	return doc, inTime(ctx, func(ctx context.Context) (err error) {
		doc, err = s.browser.Document(ctx)
		return err
	})
}

// settle waits for at least that long, and until the page stands still. It reports whether it has given up on that.
func (s *session) settle(ctx context.Context, least time.Duration) (unsettled bool, _ error) {
	began := time.Now()
	var last chromium.Progress
	for changed := began; store.Sleep(ctx, settlePoll); {
		var now chromium.Progress
		err := inTime(ctx, func(ctx context.Context) (err error) {
			now, err = s.browser.Progress(ctx)
			return err
		})
		if ended := s.browser.Ended(); ended != nil {
			return false, ended
		}
		network := s.proxy.Activity()
		vital := network.Vital || s.browser.IsDownloading()
		if err != nil || now != last || !now.Complete || network.Loading || vital {
			last, changed = now, time.Now()
		}
		switch waited := time.Since(began); {
		case waited >= least && min(time.Since(changed), time.Since(network.Changed)) >= quietTime:
			return false, nil
		case waited > vitalTimeout, waited > settleTimeout && !vital:
			return true, nil
		}
	}
	return false, errors.New("the call was stopped, or took too long")
}
