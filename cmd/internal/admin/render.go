package admin

import (
	"cmp"
	"crypto/rand"
	"embed"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"countersign/channel/markup"
	"countersign/channel/people"
	"countersign/engine/control"
	"countersign/engine/module/page"
	"countersign/store/refusal"
	"countersign/store/scrub"
	"countersign/store/text"
	"countersign/taskboard"
)

var (
	//go:embed static
	static embed.FS
	//go:embed templates
	templateFiles embed.FS
)

// parseTemplates parses the core's and the modules' templates, and makes them mask all that they print.
func parseTemplates(secrets *scrub.Scrubber, modules []page.Pages) *template.Template {
	all := template.Must(template.New("").Funcs(template.FuncMap{
		"mask": masker(secrets), "literal": func(v any) literal { return literal(fmt.Sprint(v)) },
		"visible": maskedFirst(secrets, markup.Visible), "sentence": maskedFirst(secrets, text.Sentence),
		"pieces": maskedFirst(secrets, pieces), "linked": maskedFirst(secrets, linked), "diffLines": maskedFirst(secrets, diffLines),
		"line":    func(content string, limit int) string { return text.Line(secrets.Scrub(content), limit) },
		"shorten": func(content string, limit int) string { return text.Shorten(secrets.Scrub(content), limit) },
		"dollars": text.Dollars, "cost": control.Run.Cost, "receipt": control.Run.Receipt, "join": strings.Join, "count": text.Count,
		"has": slices.Contains[[]string], "tone": tone, "link": link, "inner": inner, "cents": cents,
		"label": func(v any) literal { return literal(strings.ReplaceAll(fmt.Sprint(v), "_", " ")) },
		"ago":   func(t time.Time) string { return text.Duration(time.Since(t)) },
		"until": func(t time.Time) string { return text.Duration(time.Until(t)) },
	}).ParseFS(templateFiles, "templates/*.html"))
	for _, pages := range modules {
		files, _ := fs.Glob(pages.Templates, "templates/*.html") // fails only for a bad pattern
		for _, file := range files {
			if all.Lookup(path.Base(file)) != nil {
				panic("a module's " + file + " would replace another template; rename it")
			}
		}
		template.Must(all.ParseFS(pages.Templates, "templates/*.html"))
	}
	return maskOutput(all)
}

// A note is the outcome of a form, which the next page shows.
type note struct {
	done, problem string
	typed         url.Values
}

// A frame is the data that every template is given.
type frame struct {
	Title, Section, Token literal
	// Session is "open" for a visitor, and "none" where a page was asked for without one.
	Session       literal
	Who           string
	Person        people.Person
	Done, Problem string
	Typed, Query  url.Values
	Data          any

	// Sections are the tabs of the navigation, and Panels what modules add to this page.
	Sections []literal
	Panels   []template.HTML

	root string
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

// When says in words when a timed task comes.
func (f frame) When(t taskboard.Task) string { return t.When(time.Now(), f.zone) }

// Zone returns the instance's zone.
func (f frame) Zone() *time.Location { return f.zone }

// Path returns a section's address.
func (frame) Path(section literal) literal {
	return literal("/" + strings.TrimPrefix(strings.ToLower(string(section)), "now"))
}

func (s *Server) frame(r *http.Request, by *visitor, title literal) frame {
	f := frame{Title: title, Query: r.URL.Query(), zone: s.Settings().Zone}
	f.Sections = []literal{"Now", "Tasks", "Agents"}
	for _, pages := range s.pages {
		if pages.Tab != "" {
			f.Sections = append(f.Sections, literal(pages.Tab))
		}
	}
	f.Sections = append(f.Sections, "Runs", "Conversations", "Audit", "Guard", "Secrets", "Doctor")
	first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	f.Section = literal("/" + first)
	if by == nil {
		return f
	}
	f.Who, f.Session, f.root = cmp.Or(by.Person.Name, "operator"), "open", by.root
	f.Person = by.Person
	// A live update keeps its page's token, or every form would seem to have changed.
	if token := r.Header.Get("X-Refresh"); by.owns(token) {
		f.Token = literal(token)
		return f
	}
	f.Token = literal(by.formToken(rand.Text()))
	if stored, found := s.notes.LoadAndDelete(by.session); found {
		n := stored.(note)
		f.Done, f.Problem, f.Typed = n.done, n.problem, n.typed
	}
	return f
}

// renderPanels returns the modules' panels for the page with that template.
func (s *Server) renderPanels(v *visit, on string, f frame) (rendered []template.HTML, err error) {
	for _, pages := range s.pages {
		for _, panel := range pages.Panels {
			if panel.On != on {
				continue
			}
			if f.Data, err = panel.Load(v.Visit); err != nil {
				return nil, err
			}
			var out strings.Builder
			if err := s.templates().ExecuteTemplate(&out, panel.Template+".html", f); err != nil {
				return nil, err
			}
			rendered = append(rendered, template.HTML(out.String())) // its own template has escaped and masked it
		}
	}
	return rendered, nil
}

func (s *Server) render(w http.ResponseWriter, status int, name string, f frame) {
	var out strings.Builder
	if err := s.templates().ExecuteTemplate(&out, name+".html", f); err != nil {
		slog.Error("a page could not be rendered", "page", name, "error", err)
		http.Error(w, "This page could not be made. The service's log has the cause.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	if _, err := io.WriteString(w, moveLinks(out.String(), f.root)); err != nil {
		slog.Debug("a page was not written", "error", err)
	}
}

func (s *Server) fail(w http.ResponseWriter, r *http.Request, by *visitor, err error) {
	f, status := s.frame(r, by, "Not found"), http.StatusNotFound
	f.Problem = text.Sentence(err.Error())
	if !refusal.Is(err) {
		slog.Error("the admin page failed", "path", r.URL.Path, "error", err)
		f.Title, f.Problem, status = "Failed", "That failed, and changed nothing. The service's log has the cause.", http.StatusInternalServerError
	}
	s.render(w, status, "problem", f)
}
