package admin

import (
	"math"
	"net/http"
	"strconv"
	"strings"

	"countersign/store/refusal"
)

const pageRows = 50

func (s *Server) routePages(mux *http.ServeMux) {
	for pattern, p := range map[string]struct {
		template string
		title    literal
		load     func(*visit) (any, error)
	}{
		"GET /{$}":            {"now", "Now", (*visit).now},
		"GET /proposals/{id}": {"proposal", "Proposal", (*visit).proposal},
		"GET /tasks":          {"tasks", "Tasks", (*visit).tasks},
		"GET /tasks/{id}":     {"task", "Task", (*visit).task},
		"GET /agents":         {"agents", "Agents", (*visit).agents},
		"GET /agents/{id}":    {"agent", "Agent", (*visit).agent},
		"GET /memory":         {"memory", "Memory", (*visit).memory},
		"GET /skills":         {"skills", "Skills", (*visit).skills},
		"GET /scripts":        {"scripts", "Scripts", (*visit).scripts},
		"GET /runs":           {"runs", "Runs", (*visit).runs},
		"GET /runs/{id}":      {"run", "Run", (*visit).run},
		"GET /output/{id}":    {"output", "Output", (*visit).output},
		"GET /conversations":  {"conversations", "Conversations", (*visit).conversations},
		"GET /audit":          {"audit", "Audit", (*visit).audit},
		"GET /guard":          {"guard", "Guard", (*visit).guard},
		"GET /secrets":        {"secrets", "Secrets", (*visit).secrets},
		"GET /doctor":         {"doctor", "Doctor", (*visit).doctor},
		"/":                   {"", "", func(*visit) (any, error) { return nil, refusal.Errorf("there is no such page") }},
	} {
		mux.Handle(pattern, s.signedIn(func(w http.ResponseWriter, v *visit) {
			data, err := p.load(v)
			if err != nil {
				s.fail(w, v.Request, v.by, err)
				return
			}
			f := s.frame(v.Request, v.by, p.title)
			f.Data = data
			s.render(w, http.StatusOK, p.template, f)
		}))
	}
	mux.Handle("GET /doctor/report", s.signedIn(func(w http.ResponseWriter, v *visit) { v.report(w) }))
	for pattern, change := range map[string]func(*post) (string, error){
		"POST /proposals/{id}":   (*post).decide,
		"POST /actions/{id}":     (*post).dismiss,
		"POST /deliveries/{id}":  (*post).changeDelivery,
		"POST /tasks":            (*post).delegate,
		"POST /tasks/{id}":       (*post).changeTask,
		"POST /agents":           (*post).pauseOrResume,
		"POST /agents/{id}":      (*post).changeAgent,
		"POST /memory":           (*post).changeMemory,
		"POST /skills":           (*post).removeSkill,
		"POST /scripts":          (*post).changeScript,
		"POST /grants/{id}":      (*post).revoke,
		"POST /quarantines/{id}": (*post).liftQuarantine,
		"POST /marks/{id}":       (*post).clearMark,
		"POST /undo":             (*post).undo,
		"POST /secrets":          (*post).changeSecret,
		"POST /signout":          (*post).signOut,
	} {
		mux.Handle(pattern, s.signedIn(func(w http.ResponseWriter, v *visit) { (&post{visit: v}).serve(w, change) }))
	}
}

// A visit is a request from someone who is signed in.
type visit struct {
	*Server
	*http.Request
	by *visitor
}

func (s *Server) signedIn(serve func(http.ResponseWriter, *visit)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch by, err := s.visitorOf(r); {
		case err != nil:
			s.fail(w, r, nil, err)
		case by == nil:
			s.render(w, http.StatusUnauthorized, "signin", frame{Title: "Sign in", Session: "none"})
		default:
			serve(w, &visit{Server: s, Request: r, by: by})
		}
	})
}

func (v *visit) query(name string) string { return strings.TrimSpace(v.URL.Query().Get(name)) }

// before is where a paged list goes on.
func (v *visit) before() int64 {
	before, err := strconv.ParseInt(v.query("before"), 10, 64)
	if err != nil || before <= 0 {
		return math.MaxInt64
	}
	return before
}

// older returns the link to the page that goes on below before, or "" if that is 0.
func (v *visit) older(before int64) string {
	if before == 0 {
		return ""
	}
	query := v.URL.Query()
	for _, values := range query {
		for i, value := range values {
			values[i] = v.DB.Secrets.Scrub(value)
		}
	}
	query.Set("before", strconv.FormatInt(before, 10))
	return v.URL.Path + "?" + query.Encode()
}

// paged cuts rows, of which one more than a page was asked for, and returns the link to the rest.
func paged[T any](v *visit, rows []T, number func(T) int64) ([]T, string) {
	if len(rows) <= pageRows {
		return rows, ""
	}
	return rows[:pageRows], v.older(number(rows[pageRows-1]))
}
