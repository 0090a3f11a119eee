package admin

import (
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"countersign/engine/module/page"
	"countersign/store/refusal"
)

// A view is one kind of page.
type view struct {
	in             page.Section
	path, template string
	title          literal
	// load gives the template its .Data.
	load func(*visit) (any, error)
	// withPanels is set on the page that shows its section's panels, and has its tabs below its path.
	withPanels bool
}

var views = []view{
	{page.Now, "/{$}", "now", "Now", (*visit).now, true},
	{page.Tasks, "/tasks", "tasks", "Tasks", (*visit).tasks, true},
	{page.Tasks, "/tasks/{id}", "task", "Task", (*visit).task, false},
	{page.Agents, "/agents", "agents", "Agents", (*visit).agents, false},
	{page.Agents, "/agents/{agent}", "agent", "Agent", (*visit).agentHead, true},
	{page.History, "/history", "section", "History", nil, true},
	{page.History, "/jobs/{id}", "job", "Job", (*visit).job, false},
	{page.History, "/proposals/{id}", "proposal", "Proposal", (*visit).proposal, false},
	{page.History, "/runs/{id}", "run", "Run", (*visit).run, false},
	{page.History, "/output/{id}", "output", "Output", (*visit).output, false},
	{page.System, "/system", "section", "System", nil, true},
}

// firstTabs name the tab of each section that has tabs. It holds the panels that ask for no other.
var firstTabs = map[page.Section]literal{page.Agents: "Overview", page.History: "Jobs", page.System: "Overview"}

func (s *Server) corePanels() []page.Panel {
	panel := func(in page.Section, tab, template string, load func(*visit) (any, error)) page.Panel {
		return page.Panel{In: in, Tab: tab, Template: template, Load: func(v *page.Visit) (any, error) { return load(&visit{Visit: v, server: s}) }}
	}
	return []page.Panel{
		panel(page.Agents, "", "overview", (*visit).agentOverview),
		panel(page.Agents, "Marks", "marks", (*visit).agentMarks),
		panel(page.History, "", "history", (*visit).history),
		panel(page.History, "Between agents", "conversations", (*visit).conversations),
		panel(page.History, "Audit", "audit", (*visit).audit),
		panel(page.System, "", "system", (*visit).system),
		panel(page.System, "Secrets", "secrets", (*visit).secrets),
		panel(page.System, "Guard", "guard", (*visit).guard),
		panel(page.System, "Doctor", "doctor", (*visit).doctor),
	}
}

func (s *Server) routePages(mux *http.ServeMux) {
	for _, each := range views {
		show := s.signedIn(func(w http.ResponseWriter, v *visit) { v.show(w, each) })
		mux.Handle("GET "+each.path, show)
		if each.withPanels && firstTabs[each.in] != "" {
			mux.Handle("GET "+each.path+"/{tab}", show)
		}
	}
	mux.Handle("GET /system/doctor/report", s.signedIn(func(w http.ResponseWriter, v *visit) { v.report(w) }))
	mux.Handle("GET /proposals/{id}/picture", s.signedIn(servePicture))
	mux.Handle("/", s.signedIn(func(w http.ResponseWriter, v *visit) { s.fail(w, v.Request, v.by, errNoPage) }))

	forms := map[string]func(*post) (string, error){
		"/proposals/{id}": (*post).decide, "/actions/{id}": (*post).dismiss, "/deliveries/{id}": (*post).changeDelivery,
		"/tasks": (*post).delegate, "/tasks/{id}": (*post).changeTask, "/undo": (*post).undo,
		"/agents": (*post).pauseOrResume, "/grants/{id}": (*post).revoke, "/quarantines/{id}": (*post).liftQuarantine, "/marks/{id}": (*post).clearMark,
		"/secrets": (*post).changeSecret, "/signout": (*post).signOut,
	}
	route := func(path string, change func(*post) (string, error)) {
		mux.Handle("POST "+path, s.signedIn(func(w http.ResponseWriter, v *visit) { (&post{visit: v}).serve(w, change) }))
	}
	for path, change := range forms {
		route(path, change)
	}
	for _, pages := range s.pages {
		for path, handle := range pages.Forms {
			route(path, func(p *post) (string, error) { return handle(p.Visit, &p.Form) })
		}
	}
}

var errNoPage = refusal.Errorf("there is no such page")

// A visit is a [page.Visit] with what only the core's pages need.
type visit struct {
	*page.Visit
	server *Server
	by     *visitor
}

func (s *Server) signedIn(serve func(http.ResponseWriter, *visit)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch by, err := s.visitorOf(r); {
		case err != nil:
			s.fail(w, r, nil, err)
		case by == nil:
			s.render(w, http.StatusUnauthorized, "signin", frame{Title: "Sign in", Session: "none"})
		default:
			serve(w, &visit{Visit: &page.Visit{Host: s.Host, Request: r, By: by.Actor}, server: s, by: by})
		}
	})
}

// isUpdate reports whether the page's script has asked, to bring a page that is open up to date.
func (v *visit) isUpdate() bool { return isScripted(v.Request) }

func isScripted(r *http.Request) bool { return r.Header.Get("X-Live") != "" }

func (v *visit) show(w http.ResponseWriter, shown view) {
	f := v.server.frame(v.Request, v.by, shown.title)
	if err := v.fill(&f, shown); err != nil {
		v.server.failWith(w, v.Request, f, err)
		return
	}
	v.server.render(w, http.StatusOK, shown.template, f)
}

func (v *visit) fill(f *frame, shown view) (err error) {
	// An output does not change, and can have megabytes.
	f.Section, f.Live = literal(shown.in), shown.template != "output"
	if f.Waiting, err = v.countWaiting(); err != nil {
		return err
	}
	if shown.load != nil {
		if f.Data, err = shown.load(v); err != nil {
			return err
		}
	}
	if f.Subject = v.PathValue("id"); v.Agent != nil {
		f.Subject = v.Agent.ID
	}
	if !shown.withPanels {
		return nil
	}
	if err := v.addTabs(f, shown); err != nil {
		return err
	}
	return v.addPanels(f, shown.in)
}

// slug returns a tab's name as its address has it.
func slug(tab string) string { return strings.ReplaceAll(strings.ToLower(tab), " ", "-") }

func (v *visit) addTabs(f *frame, shown view) error {
	if firstTabs[shown.in] == "" {
		return nil
	}
	base, asked := shown.path, v.PathValue("tab")
	if v.Agent != nil {
		base = "/agents/" + url.PathEscape(v.Agent.ID)
	}
	f.Tabs = []tab{{firstTabs[shown.in], literal(base), asked == ""}}
	for _, panel := range v.server.panels {
		if panel.In != shown.in || panel.Tab == "" || slices.ContainsFunc(f.Tabs, func(t tab) bool { return t.Name == literal(panel.Tab) }) {
			continue
		}
		current := slug(panel.Tab) == asked
		if panel.Wanted != nil && !current {
			wanted, err := panel.Wanted(v.Visit)
			if err != nil {
				return err
			}
			if !wanted {
				continue
			}
		}
		if f.Tabs = append(f.Tabs, tab{literal(panel.Tab), literal(base + "/" + slug(panel.Tab)), current}); current {
			f.Title = literal(panel.Tab)
		}
	}
	if !slices.ContainsFunc(f.Tabs, func(t tab) bool { return t.Current }) {
		return errNoPage
	}
	return nil
}

func (v *visit) addPanels(f *frame, in page.Section) (err error) {
	for _, panel := range v.server.panels {
		if panel.In != in || slug(panel.Tab) != v.PathValue("tab") {
			continue
		}
		own := *f
		if own.Data, err = panel.Load(v.Visit); err != nil {
			return err
		}
		var out strings.Builder
		if err := v.server.templates().ExecuteTemplate(&out, panel.Template+".html", own); err != nil {
			return err
		}
		// Its own template has escaped and masked it. The key keeps a live update from mixing up two panels.
		rendered := template.HTML(`<div data-key="` + panel.Template + `">` + out.String() + `</div>`)
		if panel.First {
			f.FirstPanels = append(f.FirstPanels, rendered)
		} else {
			f.Panels = append(f.Panels, rendered)
		}
	}
	return nil
}
