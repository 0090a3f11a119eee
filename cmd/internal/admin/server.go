package admin

import (
	"context"
	"errors"
	"html/template"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"countersign/cmd/internal/api"
	"countersign/engine/module"
	"countersign/engine/module/page"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/refusal"
	"countersign/store/text"
)

const (
	maxConnections = 256
	maxHeaderBytes = 16 << 10
	maxFormBytes   = 256 << 10
	readTimeout    = 15 * time.Second
	writeTimeout   = api.LongestWait + 10*time.Second
	listenAgain    = 15 * time.Second

	contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// A Server serves one home.
type Server struct {
	Config Config
	*module.Host
	// Doctor runs every check.
	Doctor func(context.Context) []health.Result
	// Listening is called with the page's address once it can be reached.
	Listening func(base string)

	// pages are those of the modules.
	pages []page.Pages
	// notes holds each session's [note] until the next page shows it.
	notes sync.Map
	// receipts holds each session's last [receipt].
	receipts sync.Map
	// oneForm makes the second click of a double click wait for the outcome of the first.
	oneForm sync.Mutex
	// templates parses them on first use, so that a service whose page nobody opens pays nothing.
	templates func() *template.Template
}

// Run serves until ctx ends. While its address is taken it keeps trying, as the service
// works without the page.
func (s *Server) Run(ctx context.Context) {
	defer s.record(ctx, "", "")
	if s.Config.Listen == Off {
		s.record(ctx, "", `admin.listen is "off"`)
		<-ctx.Done()
		return
	}
	for last := ""; ctx.Err() == nil; store.Sleep(ctx, listenAgain) {
		err := s.listenAndServe(ctx)
		if ctx.Err() == nil && err.Error() != last {
			last = err.Error()
			slog.Error("the admin page and the API are not served; free the address, or change admin.listen", "error", err)
			s.record(ctx, "", last)
		}
	}
}

// record stores where the page is served, or why it is not. A problem ends all links and sessions.
func (s *Server) record(ctx context.Context, base, problem string) {
	err := s.DB.WriteRetry(ctx, func(tx *store.Tx) error {
		if problem != "" {
			// Open pages would send their cookies to whichever program now holds the address.
			if err := tx.Exec(`DELETE FROM admin_passes`); err != nil {
				return err
			}
		}
		return tx.Exec(`INSERT OR REPLACE INTO admin_listener VALUES (1, ?, ?)`, base, problem)
	})
	if err != nil {
		slog.Error("the admin page's address could not be recorded", "error", err)
	}
}

// listenAndServe always returns an error.
func (s *Server) listenAndServe(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.Config.Listen)
	if err != nil {
		return err
	}
	base := s.Config.BaseURL(listener.Addr().String())
	s.record(ctx, base, "")
	slog.Info("the admin page is up; `countersign admin url` prints a sign-in link", "address", base)
	s.Listening(base)
	server := &http.Server{
		Handler: s.Handler(), BaseContext: func(net.Listener) context.Context { return ctx }, MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(netutil.LimitListener(listener, maxConnections)) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
		err = ctx.Err()
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil {
		err = errors.Join(err, server.Close())
	}
	return err
}

// Handler returns every route, behind the checks that all of them share.
func (s *Server) Handler() http.Handler {
	for _, m := range module.Each[page.Pager](s.Modules) {
		s.pages = append(s.pages, m.Pages())
	}
	s.templates = sync.OnceValue(func() *template.Template { return parseTemplates(s.DB.Secrets, s.pages) })
	mux := http.NewServeMux()
	mux.Handle("/api/", api.Handler(s.DB, s.Control))
	mux.Handle("GET /static/{file}", http.FileServerFS(static))
	mux.HandleFunc("GET /healthz", s.health)
	mux.HandleFunc("GET /metrics", s.metrics)
	mux.HandleFunc("GET /signin", s.signIn)
	s.routePages(mux)
	routes, origins := belowRoot(mux), http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": contentPolicy, "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY",
			"Referrer-Policy": "same-origin", "Cache-Control": "no-store", "Cross-Origin-Resource-Policy": "same-origin",
		} {
			w.Header().Set(name, value)
		}
		switch {
		case !s.Config.admits(r.Host):
			forbid(w, r, "this host name is not one of Countersign's; use its address, or set admin.url")
		case origins.Check(r) != nil:
			forbid(w, r, "this request came from another site; open the admin page itself")
		default:
			routes.ServeHTTP(w, r)
		}
	})
}

func forbid(w http.ResponseWriter, r *http.Request, why string) {
	if strings.HasPrefix(r.URL.Path, "/api/") {
		api.Refuse(w, http.StatusForbidden, why)
		return
	}
	http.Error(w, text.Sentence(why), http.StatusForbidden)
}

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
