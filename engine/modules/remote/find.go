package remote

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"countersign/engine/tool"
)

// A lookup is what a server has at a path.
type lookup struct {
	// at is the place as the server spells it.
	at place
	// found is nil if nothing is there, and missing are the folders above it that do not exist either.
	found   *entry
	missing []string
	// isPublic means that it, or a folder of the remote that holds it, has a link that needs no login.
	isPublic bool
}

// version differs once a file has come, gone, changed or been published.
func (l lookup) version() string {
	if l.found == nil {
		return fmt.Sprint("absent ", l.isPublic)
	}
	return fmt.Sprint(l.found.content(), " ", l.isPublic)
}

// find looks at every part of a path, as a server would follow a symlink in any of them to wherever that leads.
func (s *session) find(name string) (l lookup, err error) {
	defer s.wire.allow(maxAnswerBytes)
	l = lookup{at: place{server: s.server}, found: &s.root, isPublic: s.root.hasPublicLink}
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '/' }) {
		if l.found == nil {
			l.missing, l.at = append(l.missing, l.at.path), l.at.child(part)
			continue
		}
		if l.found.kind != kindFolder {
			return l, fmt.Errorf("%s is a file where a folder is needed; use another path", l.at.shown())
		}
		if l.at, l.found, err = s.findIn(l.at, part); err != nil {
			return l, err
		}
		l.isPublic = l.isPublic || l.found != nil && l.found.hasPublicLink
	}
	return l, nil
}

// findIn returns a folder's file or folder of that name, or nil. It tries both ways of writing a letter
// such as ü, which look the same: a Mac uses two characters, and a model one.
func (s *session) findIn(folder place, name string) (place, *entry, error) {
	for _, spelling := range slices.Compact([]string{name, norm.NFC.String(name), norm.NFD.String(name)}) {
		at := folder.child(spelling)
		s.wire.allow(maxAnswerBytes)
		switch e, err := s.stat(at.path); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return at, nil, s.failed(at, err)
		case e.kind == kindLink:
			return at, nil, tool.Boundary("%s is a symlink, which could lead outside the remote's folder and is not followed", at.shown())
		case e.kind == kindOther:
			return at, nil, fmt.Errorf("%s is not listed as a regular file or a folder; use a name exactly as remote_list shows it, or another one", at.shown())
		default:
			e.name = spelling
			return at, &e, nil
		}
	}
	return folder.child(name), nil, nil
}

// mustFind is [session.find] for what has to exist.
func (s *session) mustFind(name string) (lookup, error) {
	l, err := s.find(name)
	if err == nil && l.found == nil {
		err = s.failed(l.at, errMissing())
	}
	return l, err
}
