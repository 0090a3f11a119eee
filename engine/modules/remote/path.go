package remote

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"countersign/engine/internal/workspace"
	"countersign/engine/tool"
	"countersign/store/text"
)

const (
	maxPathBytes = 1024
	// maxDepth limits the requests of a call, which looks at each part of its path.
	maxDepth = 32
)

// A place is a path on a remote.
type place struct {
	*server
	// path has passed [cleanPath].
	path string
}

// shown is the place as people and models read it.
func (p place) shown() string { return p.name + ":" + workspace.Show("/"+p.path) }

func (p place) address() string { return p.urlOf(p.path) }

// source names the place's foreign text. It is not an address, so that no entry of trusted_hosts can match it.
func (p place) source() string { return "the remote " + p.name }

// parent is the folder that holds the place.
func (p place) parent() place {
	return place{p.server, p.path[:max(0, strings.LastIndex(p.path, "/"))]}
}

func (p place) child(name string) place { return place{p.server, path.Join(p.path, name)} }

// cleanPath returns a path relative to the remote's folder, which itself is "". A leading slash also stands for that folder.
func cleanPath(given string) (string, error) {
	parts := slices.DeleteFunc(strings.Split(given, "/"), func(part string) bool { return part == "" || part == "." })
	if len(given) > maxPathBytes || len(parts) > maxDepth {
		return "", fmt.Errorf("the path has over %d bytes or %d parts; use a shorter one", maxPathBytes, maxDepth)
	}
	for _, part := range parts {
		if err := checkName(part); err != nil {
			return "", err
		}
	}
	return strings.Join(parts, "/"), nil
}

// checkName refuses a name that any server could take for more than one entry of a folder. Names are sent literally,
// but a proxy may decode them once more, Windows drops final dots and spaces, and Java servers cut at a semicolon.
func checkName(name string) error {
	for {
		stem, _, hasParameter := strings.Cut(name, ";")
		switch {
		case strings.ContainsAny(name, `/\`), strings.Trim(stem, ". ") == "" && (stem != "" || !hasParameter):
			return tool.Boundary(`the path could lead outside the remote's folder; write it without "..", backslashes or encoded slashes`)
		case strings.ContainsFunc(name, unicode.IsControl):
			return errors.New("the path has a line break or another control character; leave it out")
		}
		decoded := unescape(name)
		if decoded == name {
			return nil
		}
		name = decoded
	}
}

var escape = text.Pattern(`%[0-9A-Fa-f]{2}`)

// unescape decodes as lenient servers do: a percent sign that encodes nothing is only a character.
func unescape(encoded string) string {
	return escape().ReplaceAllStringFunc(encoded, func(one string) string {
		decoded, _ := url.PathUnescape(one) // the pattern admits only valid ones
		return decoded
	})
}

// isUsable reports whether a call could name an entry that a server has listed.
func isUsable(name string) bool {
	return len(name) <= maxPathBytes && utf8.ValidString(name) && checkName(name) == nil
}

func escapePath(path string) string {
	parts := strings.Split(path, "/")
	for i, part := range parts {
		parts[i] = url.PathEscape(part)
	}
	return strings.Join(parts, "/")
}
