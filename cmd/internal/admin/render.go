package admin

import (
	"embed"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"path"
	"strings"

	"countersign/channel/markup"
	"countersign/engine/control"
	"countersign/engine/module/page"
	"countersign/store/refusal"
	"countersign/store/scrub"
	"countersign/store/text"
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
		"receipt": control.Run.Receipt, "join": strings.Join, "count": text.Count, "duration": text.Duration,
		"tone": tone, "link": link, "inner": inner, "cents": text.Cents, "question": newQuestion, "key": key,
		"label": func(v any) literal { return literal(strings.ReplaceAll(fmt.Sprint(v), "_", " ")) },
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
	s.failWith(w, r, s.frame(r, by, ""), err)
}

func (s *Server) failWith(w http.ResponseWriter, r *http.Request, f frame, err error) {
	f.Title, f.Subject, f.Live, f.Data = "Not found", "", false, text.Sentence(err.Error())
	status := http.StatusNotFound
	if !refusal.Is(err) {
		slog.Error("the admin page failed", "path", r.URL.Path, "error", err)
		f.Title, f.Data, status = "Failed", "That failed. The service's log has the cause.", http.StatusInternalServerError
	}
	s.render(w, status, "problem", f)
}
