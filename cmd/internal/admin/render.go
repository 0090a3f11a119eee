package admin

import (
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"countersign/channel/markup"
	"countersign/engine/control"
	"countersign/store/words"
)

var (
	//go:embed static
	static embed.FS
	//go:embed templates
	templateFiles embed.FS
)

// Parsing waits for the first page, so that a service whose page nobody opens pays nothing.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"visible": markup.Visible, "dollars": words.Dollars, "cost": control.Run.Cost, "receipt": control.Run.Receipt,
		"join": strings.Join, "sentence": words.Sentence, "count": words.Count, "line": words.Line, "shorten": words.Shorten,
		"has": slices.Contains[[]string], "tone": tone, "diffLines": diffLines, "link": link,
		"label": func(v any) string { return strings.ReplaceAll(fmt.Sprint(v), "_", " ") },
		"ago":   func(t time.Time) string { return words.Duration(time.Since(t)) },
		"until": func(t time.Time) string { return words.Duration(time.Until(t)) },
		"inner": inner, "cents": cents, "pieces": pieces, "linked": linked,
	}).ParseFS(templateFiles, "templates/*.html"))
})

// A note is what came of a form.
type note struct {
	done, problem string
	typed         url.Values
}

// A frame is what every page is given.
type frame struct {
	Title, Section string
	Who, Token     string
	Done, Problem  string
	Typed, Query   url.Values
	Data           any

	zone *time.Location
}

// inner returns the frame for a part of a page. It passes a row of a list by its address, as a
// copy would lack the methods that have pointer receivers.
func inner(f frame, data reflect.Value) frame {
	if data.Kind() == reflect.Struct && data.CanAddr() {
		data = data.Addr()
	}
	f.Data = data.Interface()
	return f
}

// Time writes a time in the instance's zone.
func (f frame) Time(t time.Time) string { return t.In(f.zone).Format("2 Jan 2006 15:04:05") }

// Sections lists the navigation.
func (frame) Sections() []string {
	return []string{"Now", "Tasks", "Agents", "Memory", "Skills", "Scripts", "Runs", "Conversations", "Audit", "Guard", "Secrets", "Doctor"}
}

// Path returns a section's address.
func (frame) Path(section string) string {
	return "/" + strings.TrimPrefix(strings.ToLower(section), "now")
}

func (s *Server) frame(r *http.Request, by *visitor, title string) frame {
	f := frame{Title: title, Query: r.URL.Query(), zone: s.Control.Roster().Zone}
	first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	f.Section = "/" + first
	if by == nil {
		return f
	}
	f.Who, f.Token = cmp.Or(by.Person.Name, "operator"), by.formToken()
	if r.Header.Get("X-Refresh") == "" {
		if stored, found := s.notes.LoadAndDelete(by.session); found {
			n := stored.(note)
			f.Done, f.Problem, f.Typed = n.done, n.problem, n.typed
		}
	}
	return f
}

// render scrubs the whole page, which covers what was stored before it became a secret.
func (s *Server) render(w http.ResponseWriter, status int, name string, f frame) {
	var page strings.Builder
	if err := templates().ExecuteTemplate(&page, name+".html", f); err != nil {
		slog.Error("a page could not be rendered", "page", name, "error", err)
		http.Error(w, "This page could not be made. The service's log has the cause.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	if _, err := io.WriteString(w, s.DB.Secrets.Scrub(page.String())); err != nil {
		slog.Debug("a page was not written", "error", err)
	}
}

func (s *Server) fail(w http.ResponseWriter, r *http.Request, by *visitor, err error) {
	f, status := s.frame(r, by, "Not found"), http.StatusNotFound
	f.Problem = words.Sentence(err.Error())
	if !words.Refused(err) {
		slog.Error("the admin page failed", "path", r.URL.Path, "error", err)
		f.Title, f.Problem, status = "Failed", "That failed, and changed nothing. The service's log has the cause.", http.StatusInternalServerError
	}
	s.render(w, status, "problem", f)
}

// tone picks the colour of a state's badge.
func tone(state any) string {
	switch fmt.Sprint(state) {
	case "ok", "done", "delivered", "active", "approved", "auto":
		return "good"
	case "failed", "fail", "unknown", "blocked", "deny", "quarantined", "high", "refused":
		return "bad"
	case "pending", "degraded", "warn", "paused", "in_review", "limited", "staged", "low", "draft":
		return "warn"
	case "in_progress", "running", "approve", "approve:2":
		return "busy"
	}
	return "plain"
}

var linkable = regexp.MustCompile(`^([ptr])\d+$`)

// link returns the page of a proposal, task or run by its id, or "".
func link(id string) string {
	if match := linkable.FindStringSubmatch(id); match != nil {
		return map[string]string{"p": "/proposals/", "t": "/tasks/", "r": "/runs/"}[match[1]] + id
	}
	return ""
}

// cents writes a total, in which fractions of a cent matter only while it is small.
func cents(nano int64) string {
	if nano < 1e7 {
		return words.Dollars(nano)
	}
	return fmt.Sprintf("$%.2f", float64(nano)/1e9)
}

type piece struct {
	Text string
	Code bool
}

// pieces splits one of our own sentences at the backticks around its commands.
func pieces(text string) []piece {
	if strings.Count(text, "`")%2 == 1 {
		return []piece{{Text: text}}
	}
	var all []piece
	for i, part := range strings.Split(text, "`") {
		all = append(all, piece{part, i%2 == 1})
	}
	return all
}

// A linkedWord has an address if it is the id of a run, task or proposal.
type linkedWord struct{ Text, Address string }

func linked(text string) []linkedWord {
	var all []linkedWord
	for _, word := range wordOrGap.FindAllString(text, -1) {
		all = append(all, linkedWord{word, link(word)})
	}
	return all
}

var wordOrGap = regexp.MustCompile(`\w+|\W+`)

type diffLine struct{ Class, Text string }

func diffLines(diff string) []diffLine {
	var lines []diffLine
	for line := range strings.Lines(diff) {
		class := map[byte]string{'+': "added", '-': "removed", '@': "hunk"}[line[0]]
		lines = append(lines, diffLine{class, line})
		// A file's header is two lines that name the same file, before a hunk.
		if n := len(lines); class == "hunk" && n >= 3 && strings.HasPrefix(lines[n-3].Text, "--- ") && strings.HasPrefix(lines[n-2].Text, "+++ ") &&
			(n == 3 || lines[n-3].Text[4:] == lines[n-2].Text[4:]) {
			lines[n-3].Class, lines[n-2].Class = class, class
		}
	}
	return lines
}
