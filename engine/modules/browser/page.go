package browser

import (
	"embed"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"countersign/engine/module"
	"countersign/engine/module/page"
	"countersign/store"
)

var (
	//go:embed templates
	templates embed.FS
	//go:embed static
	static embed.FS
)

// Pages implements [page.Pager].
func (Module) Pages() page.Pages {
	return page.Pages{
		Templates: templates, Static: static,
		Panels: []page.Panel{{In: page.Agents, Tab: "Browser", Template: "browser", Load: browserPanel, Wanted: hasTab}},
		Forms: map[string]page.Handler{
			"/browser/signin": changeSignIn,
			"/browser/logout": func(v *page.Visit, form *page.Form) (done string, err error) {
				if err := form.MustBeConfirmed(); err != nil {
					return "", err
				}
				return done, form.Write(func(tx *store.Tx) (err error) {
					done, err = logOut(tx, v.By, form.Field("login"))
					return err
				})
			},
		},
		Routes: map[string]func(http.ResponseWriter, *page.Visit) error{
			"GET /browser/{agent}/{session}/frame":  sendFrame,
			"POST /browser/{agent}/{session}/input": takeInput,
		},
	}
}

func tabPath(agent string) string { return "/agents/" + url.PathEscape(agent) + "/browser" }

func hasTab(v *page.Visit) (bool, error) {
	all, err := logins(v.DB, v.Agent.ID)
	return browses(v.Agent) || len(all) > 0, err
}

type panel struct {
	Agent   string
	Browses bool
	Logins  []Login
	// Sites is what the form starts with.
	Sites string
	// SignIn is the one under way, if any.
	SignIn *signInView
	Open   []sessionView
}

type signInView struct {
	By    string
	Sites []string
	// Session is 0 unless the visitor may see it.
	Session int64
}

type sessionView struct {
	Session          int64
	Since            time.Time
	Site, Run, Login string
	Watched          bool
}

func browserPanel(v *page.Visit) (_ any, err error) {
	data := panel{Agent: v.Agent.ID, Browses: browses(v.Agent), Sites: v.Query("sites")}
	if data.Logins, err = logins(v.DB, v.Agent.ID); err != nil {
		return nil, err
	}
	p := module.ConnectionsOf[*pool](v.Host)
	if p == nil {
		return data, nil
	}
	if in := p.signInOf(v.Agent.ID); in != nil {
		data.SignIn = &signInView{By: Login{Person: in.person}.By(), Sites: in.sites}
		if own, err := p.ownSignIn(v.By, v.Agent.ID); err == nil {
			data.SignIn.Session = own.session.number
		}
	}
	for _, s := range p.agentSessions(v.Agent.ID) {
		data.Open = append(data.Open, sessionView{s.number, s.started, s.origin, s.run, s.login.ID, v.Query("watch") == strconv.FormatInt(s.number, 10)})
	}
	return data, nil
}

func changeSignIn(v *page.Visit, form *page.Form) (string, error) {
	a, err := v.Agents().Named(form.Field("agent"))
	if err != nil {
		return "", err
	}
	p := module.ConnectionsOf[*pool](v.Host)
	switch form.Action() {
	case "begin":
		if err := p.beginSignIn(v.Context(), v.By, a, form.Field("sites")); err != nil {
			return "", err
		}
		in, err := p.ownSignIn(v.By, a.ID)
		if err != nil {
			return "", err
		}
		// A live update would add the view above the window's top, so the page is loaded under a new address.
		form.Next = tabPath(a.ID) + "?signin=" + strconv.FormatInt(in.session.number, 10)
		return "", form.Write(func(tx *store.Tx) error { return auditSignIn(tx, v.By, a.ID, "browser.signin_begun", in.sites) })
	case "cancel": // any approver may, as it keeps the agent out
		in := p.signInOf(a.ID)
		if in == nil {
			return "That sign-in has ended already.", nil
		}
		p.endSignIn(a.ID, in)
		return "The browser is closed, and nothing was saved.",
			form.Write(func(tx *store.Tx) error { return auditSignIn(tx, v.By, a.ID, "browser.signin_cancelled", in.sites) })
	case "save":
		return saveSignIn(v, form, p, a.ID)
	}
	return "", page.ErrUnknownAction
}

func saveSignIn(v *page.Visit, form *page.Form, p *pool, agent string) (string, error) {
	in, err := p.ownSignIn(v.By, agent)
	if err != nil {
		return "", err
	}
	left, err := in.profile(v.Context())
	if err != nil {
		return "", err
	}
	var saved Login
	err = form.Write(func(tx *store.Tx) (err error) {
		saved, err = addLogin(tx, v.Vault, v.By, agent, in.sites, left)
		return err
	})
	if err != nil {
		return "", err
	}
	p.endSignIn(agent, in)
	return agent + " is now signed in to " + saved.Where() + ".", nil
}
