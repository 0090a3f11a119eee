package admin

import (
	"net/http"

	"countersign/engine/module/page"
	"countersign/store/refusal"
)

// routePages routes the core's pages and forms, and then the modules'.
func (s *Server) routePages(mux *http.ServeMux) {
	s.routeView(mux, "/{$}", "now", "Now", (*visit).now)
	s.routeView(mux, "/proposals/{id}", "proposal", "Proposal", (*visit).proposal)
	s.routeView(mux, "/tasks", "tasks", "Tasks", (*visit).tasks)
	s.routeView(mux, "/tasks/{id}", "task", "Task", (*visit).task)
	s.routeView(mux, "/agents", "agents", "Agents", (*visit).agents)
	s.routeView(mux, "/runs", "runs", "Runs", (*visit).runs)
	s.routeView(mux, "/runs/{id}", "run", "Run", (*visit).run)
	s.routeView(mux, "/output/{id}", "output", "Output", (*visit).output)
	s.routeView(mux, "/conversations", "conversations", "Conversations", (*visit).conversations)
	s.routeView(mux, "/audit", "audit", "Audit", (*visit).audit)
	s.routeView(mux, "/guard", "guard", "Guard", (*visit).guard)
	s.routeView(mux, "/secrets", "secrets", "Secrets", (*visit).secrets)
	s.routeView(mux, "/doctor", "doctor", "Doctor", (*visit).doctor)
	mux.Handle("GET /doctor/report", s.signedIn(func(w http.ResponseWriter, v *visit) { v.report(w) }))
	mux.Handle("/", s.signedIn(func(w http.ResponseWriter, v *visit) {
		s.fail(w, v.Request, v.by, refusal.Errorf("there is no such page"))
	}))
	s.routeForm(mux, "/proposals/{id}", (*post).decide)
	s.routeForm(mux, "/actions/{id}", (*post).dismiss)
	s.routeForm(mux, "/deliveries/{id}", (*post).changeDelivery)
	s.routeForm(mux, "/tasks", (*post).delegate)
	s.routeForm(mux, "/tasks/{id}", (*post).changeTask)
	s.routeForm(mux, "/agents", (*post).pauseOrResume)
	s.routeForm(mux, "/grants/{id}", (*post).revoke)
	s.routeForm(mux, "/quarantines/{id}", (*post).liftQuarantine)
	s.routeForm(mux, "/marks/{id}", (*post).clearMark)
	s.routeForm(mux, "/undo", (*post).undo)
	s.routeForm(mux, "/secrets", (*post).changeSecret)
	s.routeForm(mux, "/signout", (*post).signOut)
	for _, pages := range s.pages {
		for _, view := range pages.Views {
			s.routeView(mux, view.Path, view.Template, literal(view.Title), func(v *visit) (any, error) { return view.Load(v.Visit) })
		}
		for path, handle := range pages.Forms {
			s.routeForm(mux, path, func(p *post) (string, error) { return handle(p.Visit, &p.Form) })
		}
	}
}

func (s *Server) routeView(mux *http.ServeMux, path, name string, title literal, load func(*visit) (any, error)) {
	mux.Handle("GET "+path, s.signedIn(func(w http.ResponseWriter, v *visit) {
		data, err := load(v)
		if err != nil {
			s.fail(w, v.Request, v.by, err)
			return
		}
		f := s.frame(v.Request, v.by, title)
		if f.Panels, err = s.renderPanels(v, name, f); err != nil {
			s.fail(w, v.Request, v.by, err)
			return
		}
		f.Data = data
		s.render(w, http.StatusOK, name, f)
	}))
}

func (s *Server) routeForm(mux *http.ServeMux, path string, change func(*post) (string, error)) {
	mux.Handle("POST "+path, s.signedIn(func(w http.ResponseWriter, v *visit) { (&post{visit: v}).serve(w, change) }))
}

// A visit is a [page.Visit] with the session that only the core's pages need.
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
