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
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"countersign/cmd/internal/api"
	"countersign/engine/module"
	"countersign/engine/module/page"
	"countersign/store"
	"countersign/store/health"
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

	// pages are those of the modules, and panels those of the core and then of the modules.
	pages  []page.Pages
	panels []page.Panel
	// lifetime ends the errands when the server stops.
	lifetime           context.Context
	indexing, checking errand
	lastCheckup        atomic.Pointer[checkup]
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
		Handler: s.Handler(ctx), BaseContext: func(net.Listener) context.Context { return ctx }, MaxHeaderBytes: maxHeaderBytes,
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

// Handler returns every route, behind the checks that all of them share. Work that pages set going ends with ctx.
func (s *Server) Handler(ctx context.Context) http.Handler {
	s.lifetime, s.panels, s.pages = ctx, s.corePanels(), nil
	for _, m := range module.Each[page.Pager](s.Modules) {
		pages := m.Pages()
		s.pages, s.panels = append(s.pages, pages), append(s.panels, pages.Panels...)
	}
	s.templates = sync.OnceValue(func() *template.Template { return parseTemplates(s.DB.Secrets, s.pages) })
	mux := http.NewServeMux()
	mux.Handle("/api/", api.Handler(s.DB, s.Control))
	mux.Handle("GET /static/{file}", http.FileServerFS(static))
	s.routeScripts(mux)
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
