package browser

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"countersign/engine/agent"
	"countersign/engine/instance"
	"countersign/engine/internal/netguard"
	"countersign/engine/internal/weburl"
	"countersign/engine/module"
	"countersign/engine/modules/browser/internal/chromium"
	"countersign/engine/modules/browser/internal/egress"
	"countersign/store"
	"countersign/store/text"
)

const (
	// longestLife ends a browser however busy it is.
	longestLife = 2 * time.Hour
	// saveTimeout is how long a browser that is being closed has to give up its cookies.
	saveTimeout = 3 * time.Second
)

// These are why a browser has been closed.
var (
	errLoginEnded   = errors.New("its login has been ended")
	errReconfigured = errors.New("its agent's settings have changed")
	errTooOld       = errors.New("it had been open for 2 hours, which is the limit")
	errDone         = errors.New("it was no longer in use")
	errStopping     = errors.New("the service is stopping")
)

// A reach is what a browser may get at beyond the public web.
type reach struct {
	// login has an empty ID without one.
	login Login
	// allow are the entries of allow_hosts that hold for it.
	allow []string
}

// reachFor returns that of a browser which opens an address. The login is the agent's for that site, if any.
func reachFor(to weburl.Address, login Login, allow weburl.Guard) reach {
	r := reach{login: login}
	for _, site := range login.Sites {
		if at, err := weburl.Parse(site); err == nil && allow.Lists(at) {
			r.allow = append(r.allow, at.HostPort())
		}
	}
	if login.ID == "" && allow.Lists(to) {
		r.allow = allow
	}
	return r
}

// isPrivate reports whether it reads what strangers cannot.
func (r reach) isPrivate() bool { return r.login.ID != "" || len(r.allow) > 0 }

// holds reports whether an address is among those to which a private browser is confined.
func (r reach) holds(to weburl.Address) bool {
	if r.login.ID != "" {
		return slices.Contains(r.login.Sites, to.Origin())
	}
	return weburl.Guard(r.allow).Lists(to)
}

// A purpose is what a browser was started for.
type purpose struct {
	origin string
	// run is empty for a sign-in.
	run string
}

// isSignIn reports whether a person drives the browser, and not the agent.
func (p purpose) isSignIn() bool { return p.run == "" }

// A session is one Chromium with its proxy.
type session struct {
	host    *module.Host
	browser *chromium.Browser
	proxy   *egress.Proxy
	// number tells it from every other in this process.
	number int64
	agent  string
	purpose
	reach
	// allowHosts and upstream are the settings that it was started under.
	allowHosts []string
	upstream   netguard.Upstream
	started    time.Time
	secrets    secrets
	// confirm decides on a page's questions. Without it they are cancelled.
	confirm atomic.Pointer[func(question string) bool]

	// The rest belongs to the call that has the turn.

	// profile is the login's as it was last loaded or stored. lacksSome means that a page has deleted some of it from the browser.
	profile   profile
	lacksSome bool
	open      openPage
}

// startSession returns a browser with an empty page.
func (p *pool) startSession(ctx context.Context, a *agent.Agent, r reach, why purpose) (*session, error) {
	settings := p.host.Settings()
	s := &session{
		host: p.host, number: p.sessions.Add(1), agent: a.ID, purpose: why, reach: r, started: time.Now(),
		allowHosts: a.AllowHosts, upstream: instance.Table[netguard.Upstream](settings.Tables),
	}
	policy := egress.Policy{Dialer: netguard.Dialer{Allow: r.allow, Upstream: s.upstream}}
	if r.isPrivate() && !s.isSignIn() {
		policy.Inside = r.holds
		policy.ReadOnly = func(to weburl.Address) bool { return configOf(p.host.Settings()).declaresReadOnly(to) }
	}
	var err error
	if s.proxy, err = egress.New(policy); err != nil {
		return nil, err
	}
	options, err := chromiumOptions(settings, s.proxy)
	if err != nil {
		return nil, err
	}
	options.Confirm = func(question string) bool {
		confirm := s.confirm.Load()
		return s.isSignIn() || confirm != nil && (*confirm)(text.Line(s.mask(question), longestQuote))
	}
	if s.browser, err = chromium.Start(ctx, p.life, options); err != nil {
		return nil, err
	}
	return s, nil
}

func chromiumOptions(settings *instance.Settings, proxy *egress.Proxy) (o chromium.Options, err error) {
	config := configOf(settings)
	o = chromium.Options{MemoryMB: config.MemoryMB, Zone: settings.Zone, Proxy: proxy, Hidden: slices.Clone(settings.Private)}
	for _, a := range settings.Agents {
		o.Hidden = append(o.Hidden, filepath.Dir(filepath.Dir(a.Dir)), a.Dir, a.Workspace())
	}
	o.Program, err = chromium.Find(config.Program)
	return o, err
}

// mask hides the session's secrets and the instance's.
func (s *session) mask(content string) string {
	return s.host.DB.Secrets.Scrub(s.secrets.mask(content))
}

func (s *session) holdsSecret(content string) bool { return s.mask(content) != content }

// unfit says why the session must not go on, or returns nil.
func (s *session) unfit(q store.Querier) error {
	if err := s.browser.Ended(); err != nil {
		return err
	}
	settings := s.host.Settings()
	a := settings.Get(s.agent)
	if !browses(a) || !slices.Equal(a.AllowHosts, s.allowHosts) || instance.Table[netguard.Upstream](settings.Tables) != s.upstream {
		return errReconfigured
	}
	if time.Since(s.started) > longestLife {
		return errTooOld
	}
	if s.login.ID == "" {
		return nil
	}
	switch now, err := findLogin(q, s.login.ID); {
	case err != nil:
		return fmt.Errorf("its login could not be checked: %w", err)
	case now.ID == "":
		return errLoginEnded
	}
	return nil
}

// close first stores the login, which a page may have renewed since the last call. No call may be using the session.
func (s *session) close(cause error) {
	if s.login.ID != "" && s.browser.Ended() == nil {
		ctx, cancel := context.WithTimeout(context.Background(), saveTimeout)
		defer cancel()
		_ = s.saveProfile(ctx) // at worst the login is found expired, and people are told
	}
	s.browser.Close(cause)
}
