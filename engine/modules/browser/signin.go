package browser

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"countersign/engine/agent"
	"countersign/engine/control"
	"countersign/engine/instance"
	"countersign/engine/internal/netguard"
	"countersign/engine/internal/weburl"
	"countersign/engine/modules/browser/internal/egress"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

const (
	mostSites = 10
	// mostSignIns may be under way at once, beside the agents' browsers.
	mostSignIns = 2
	// signInIdle ends a sign-in that its person has left.
	signInIdle = 10 * time.Minute
)

// A signIn is a browser that a person drives, to make a login. No tool can reach it.
type signIn struct {
	// person is empty for the operator. Nobody else sees the browser.
	person string
	// starts are the addresses that they gave, and sites the origins of those.
	starts, sites []string
	// driving keeps their events in order, and apart from the saving.
	driving sync.Mutex

	// These are guarded by the pool's lock. session is nil while it starts.
	session   *session
	lastInput time.Time
}

// parseSites reads the addresses that a person has typed or pasted. One without a scheme is https.
func parseSites(ctx context.Context, a *agent.Agent, typed []string) (starts, sites []string, _ error) {
	if !browses(a) {
		return nil, nil, refusal.Errorf(`%s has no browser; add "%s" to tools in its agent.toml`, a.ID, toolsetName)
	}
	for _, written := range strings.Fields(strings.Join(typed, " ")) {
		if written = strings.Trim(written, `,;"'<>`); written == "" {
			continue
		}
		if !strings.Contains(written, "://") {
			written = "https://" + written
		}
		to, err := weburl.Guard(a.AllowHosts).Admit(written)
		switch {
		case errors.Is(err, weburl.ErrNotPublic):
			return nil, nil, notListed(a, written)
		case err != nil:
			return nil, nil, refusal.Errorf("a site cannot be used: %v", err) // it is not quoted, as it may hold a password
		case to.URL.Scheme != "https" && !netguard.TakesPlainSecrets(ctx, a.AllowHosts, to.HostPort()):
			return nil, nil, refusal.Errorf("a login for %s would travel unencrypted; use https, or list a private host in allow_hosts", to.Origin())
		case !slices.Contains(sites, to.Origin()):
			starts, sites = append(starts, withFragment(to, written)), append(sites, to.Origin())
		}
	}
	if len(sites) > mostSites {
		return nil, nil, refusal.Errorf("a login is for at most %d sites; make several", mostSites)
	}
	return starts, sites, nil
}

func notListed(a *agent.Agent, address string) error {
	to, _ := weburl.Parse(address) // the guard has parsed it
	return refusal.Errorf("%s is a private host; add %q to allow_hosts in the agent.toml of %s first", to.Origin(), to.URL.Host, a.ID)
}

// signInOf returns the one that is under way for an agent, or nil.
func (p *pool) signInOf(agent string) (in *signIn) {
	p.change(func() { in = p.signIns[agent] })
	return in
}

// beginSignIn opens a browser at the first of the sites, without any login.
func (p *pool) beginSignIn(ctx context.Context, by control.Actor, a *agent.Agent, typed string) (err error) {
	in := &signIn{person: by.Person.Name, lastInput: time.Now()}
	if in.starts, in.sites, err = parseSites(ctx, a, []string{typed}); err != nil {
		return err
	}
	if len(in.sites) == 0 {
		return refusal.Errorf("name the site to sign in to, such as https://git.example.com")
	}
	dialer := netguard.Dialer{Allow: a.AllowHosts, Upstream: instance.Table[netguard.Upstream](p.host.Settings().Tables)}
	first, _ := weburl.Parse(in.starts[0]) // it has been parsed
	if err := dialer.Check(ctx, first.HostPort()); errors.Is(err, netguard.ErrNotPublic) {
		return notListed(a, in.starts[0])
	} else if err != nil {
		return refusal.Errorf("%s cannot be reached: %v", first.Origin(), weburl.NetworkError(err))
	}
	// The vault comes first, or the person would learn only afterwards that the login cannot be kept.
	if err := p.host.Vault.Prepare(ctx, by.Audit); err != nil {
		return refusal.Errorf("the login could not be kept: %v", err)
	}
	if err := p.reserve(a.ID, in); err != nil {
		return err
	}
	s, err := p.startSession(ctx, a, reach{allow: a.AllowHosts}, purpose{origin: in.sites[0]})
	if err != nil {
		p.endSignIn(a.ID, in)
		return refusal.Error(err.Error())
	}
	var cancelled bool
	p.change(func() { in.session, cancelled = s, p.signIns[a.ID] != in })
	if cancelled {
		s.browser.Close(errDone)
		return refusal.Errorf("the sign-in was cancelled while its browser started")
	}
	p.sweep()
	in.show(p, 0)
	return nil
}

func (p *pool) reserve(agent string, in *signIn) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if other := p.signIns[agent]; other != nil {
		return refusal.Errorf("%s is signing %s in already; wait for that, or cancel it", Login{Person: other.person}.By(), agent)
	}
	if len(p.signIns) >= mostSignIns {
		return refusal.Errorf("%s are under way, which is the limit; finish or cancel one", text.Count(mostSignIns, "sign-in"))
	}
	p.signIns[agent] = in
	return nil
}

// show has the browser go to one of the addresses. It does not wait, as the person sees what comes of it.
func (in *signIn) show(p *pool, start int) {
	p.running.Go(func() { _, _ = in.session.browser.Go(p.life, in.starts[start]) })
}

// endSignIn closes the browser with all that was typed there.
func (p *pool) endSignIn(agent string, in *signIn) {
	var s *session
	p.change(func() {
		if s = in.session; p.signIns[agent] == in {
			delete(p.signIns, agent)
		}
	})
	if s != nil {
		s.browser.Close(errDone)
	}
}

func (p *pool) dropDueSignIns() {
	due := map[string]*signIn{}
	p.change(func() {
		for agent, in := range p.signIns {
			if in.session != nil && (in.session.browser.Ended() != nil || time.Since(in.lastInput) > signInIdle) {
				due[agent] = in
			}
		}
	})
	for agent, in := range due {
		p.endSignIn(agent, in)
	}
}

// ownSignIn returns the person's sign-in for the agent, once its browser has started.
func (p *pool) ownSignIn(by control.Actor, agent string) (in *signIn, err error) {
	p.change(func() {
		if in = p.signIns[agent]; in == nil || in.session == nil {
			err = refusal.Errorf("that sign-in has ended, as it does after %s without use; start it again", text.Duration(signInIdle))
		} else if in.person != by.Person.Name {
			err = refusal.Errorf("%s is signing %s in, and nobody else can see or use that browser", Login{Person: in.person}.By(), agent)
		}
	})
	return in, err
}

// profile returns what the sign-in has left in the browser for its sites, if the page looks signed in.
func (in *signIn) profile(ctx context.Context) (p profile, _ error) {
	in.driving.Lock()
	defer in.driving.Unlock()
	s := in.session
	page, err := s.snapshot(ctx)
	if err != nil {
		return p, refusal.Error(err.Error())
	}
	switch at, err := weburl.Parse(page.URL); {
	case err != nil || !slices.Contains(in.sites, at.Origin()):
		return p, refusal.Errorf("nothing was saved: finish signing in, until the browser shows a page of %s", strings.Join(in.sites, " or "))
	case page.AsksPassword():
		return p, refusal.Errorf("nothing was saved: the page still asks for a password; finish signing in, or go to a page without such a field")
	}
	p.Proof, p.OffersSignIn = page.URL, offersSignIn(page)
	cookies, err := s.browser.Cookies(ctx)
	p.Cookies = cookiesFor(in.sites, cookies)
	for _, site := range in.sites {
		if err == nil && !strings.HasPrefix(page.URL, site+"/") { // sessionStorage is this tab's alone
			_, err = s.browser.Go(ctx, site+egress.BlankPath)
			page.URL = ""
		}
		if err == nil {
			storage, unreadable := s.browser.Storage(ctx)
			if unreadable == nil && storage.Origin == site {
				p = p.withStorage(storage)
			}
		}
	}
	if err != nil {
		return p, refusal.Error(err.Error())
	}
	if p.isEmpty() {
		return p, refusal.Errorf("nothing was saved: the site has left no cookie or token, so you are not signed in yet")
	}
	return p, nil
}

func auditSignIn(tx *store.Tx, by control.Actor, agent, action string, sites []string) error {
	return audit.Append(tx, by.Audit, action, agent, audit.Detail{"host": strings.Join(sites, ", ")})
}
