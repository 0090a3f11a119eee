package admin

import (
	"context"
	"net/http"
	"regexp"
	"strings"
)

// Browsers send a cookie to every port of a host, but only below the cookie's path. So each session
// has its pages below a random root, "/s/…", which another server on this address cannot know.
// Its cookie is confined to that root, and opens nothing without it.
const rootPrefix = "/s/"

var rooted = regexp.MustCompile(`^(` + rootPrefix + `[A-Z2-7]{26,64})/`)

type rootKey struct{}

// belowRoot takes the session's root off a request's path, so that routes need not know of it.
func belowRoot(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		match := rooted.FindStringSubmatch(r.URL.Path)
		if match == nil {
			next.ServeHTTP(w, r)
			return
		}
		http.StripPrefix(match[1], next).ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), rootKey{}, match[1])))
	})
}

// rootOf returns the root below which a request was made, or "".
func rootOf(r *http.Request) string {
	root, _ := r.Context().Value(rootKey{}).(string)
	return root
}

// moveLinks puts a page's links and forms below root, so that templates can write plain paths.
// A value cannot pose as one of these attributes, as its quotes have been escaped.
func moveLinks(page, root string) string {
	return strings.NewReplacer(` href="/`, ` href="`+root+`/`, ` action="/`, ` action="`+root+`/`).Replace(page)
}
