package admin

import (
	"io/fs"
	"log/slog"
	"net/http"

	"countersign/store/refusal"
	"countersign/store/text"
)

// routeScripts serves the modules' static files, and the routes that their scripts ask.
func (s *Server) routeScripts(mux *http.ServeMux) {
	for _, pages := range s.pages {
		if pages.Static != nil {
			files, _ := fs.Glob(pages.Static, "static/*") // fails only for a bad pattern
			for _, file := range files {
				mux.Handle("GET /"+file, http.FileServerFS(pages.Static))
			}
		}
		for pattern, answer := range pages.Routes {
			mux.Handle(pattern, s.signedIn(func(w http.ResponseWriter, v *visit) {
				v.Body = http.MaxBytesReader(w, v.Body, maxFormBytes)
				switch err := answer(w, v.Visit); {
				case refusal.Is(err):
					http.Error(w, text.Sentence(s.DB.Secrets.Scrub(err.Error())), http.StatusConflict)
				case err != nil && v.Context().Err() == nil:
					slog.Error("the admin page failed", "path", v.URL.Path, "error", err)
					http.Error(w, "That failed. The service's log has the cause.", http.StatusInternalServerError)
				}
			}))
		}
	}
}
