package remote

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/engine/internal/workspace"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store/scrub"
	"countersign/store/text"
)

const (
	// pageBytes leaves room for notes and framing below the engine's cap on a result, and maskedRoom is how far a page may run on.
	pageBytes  = 20_000
	maskedRoom = 4000
)

type listArgs struct {
	placeArgs
	// After is the name after which a listing goes on.
	After string `json:"after"`
}

func planList(_ context.Context, c module.Call, a listArgs) (tool.Plan, error) {
	at, err := a.resolve(c)
	if err != nil {
		return tool.Plan{}, err
	}
	return tool.Plan{
		Summary: "List " + at.shown(), Shown: []string{"remote", "path"}, Host: at.hostPort(), Precondition: at.precondition(),
		Scope: at.identity(), Covers: "every listing on " + at.name,
	}, nil
}

func list(ctx context.Context, c module.Call, a listArgs) (tool.Result, error) {
	at, err := a.resolve(c)
	if err != nil {
		return tool.Result{}, err
	}
	s, err := at.open(ctx, lookTimeout)
	if err != nil {
		return tool.Result{}, err
	}
	defer s.close()
	l, err := s.mustFind(at.path)
	if err != nil {
		return tool.Result{}, err
	}
	entries := []entry{*l.found}
	if l.found.kind == kindFolder {
		if entries, err = s.list(l.at.path); err != nil {
			return tool.Result{}, s.failed(at, err)
		}
	}
	// A listing describes the present, however old its files are.
	fresh := tool.Freshness{Source: at.address(), FetchedAt: time.Now(), AsOf: time.Now()}
	return tool.Result{Text: fresh.Lines() + "\n" + page(c.Scrubber, entries, a.After), Source: at.source(), Freshness: fresh}, nil
}

// page starts after a name and not at a number, so a file that comes or goes meanwhile makes it skip no other.
func page(s *scrub.Scrubber, entries []entry, after string) string {
	listed := len(entries)
	entries = slices.DeleteFunc(entries, func(e entry) bool { return !isUsable(e.name) })
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	first := indexAfter(entries, after)
	var out strings.Builder
	next := first
	// A page does not end on a name that is masked, as the agent could not give that back.
	for ; next < len(entries) && (out.Len() < pageBytes || out.Len() < pageBytes+maskedRoom && s.Find(entries[next-1].name) != nil); next++ {
		out.WriteString(entries[next].describe(s) + "\n")
	}
	switch {
	case listed == 0:
		out.WriteString("[The folder is empty.]\n")
	case next < len(entries):
		fmt.Fprintf(&out, "[Entries %d to %d of %d. For more, call again with after set to %s]\n", first+1, next, len(entries), showName(s, entries[next-1].name))
	case first > 0:
		fmt.Fprintf(&out, "[The end of the folder, which has %d in all.]\n", len(entries))
	}
	if left := listed - len(entries); left > 0 {
		fmt.Fprintf(&out, "[Left out: %s that cannot be read, or used in a path.]\n", text.Count(left, "name"))
	}
	return strings.TrimSuffix(out.String(), "\n")
}

// indexAfter returns the index of the first entry after a name that was given as a listing shows it.
func indexAfter(entries []entry, shown string) int {
	shown = strings.TrimSuffix(shown, "/")
	if name, err := strconv.Unquote(shown); err == nil && workspace.Show(name) == shown {
		shown = name
	}
	i, found := slices.BinarySearchFunc(entries, shown, func(e entry, name string) int { return strings.Compare(e.name, name) })
	if found {
		return i + 1
	}
	return i
}

func showName(s *scrub.Scrubber, name string) string { return workspace.Show(s.Scrub(name)) }

func (e *entry) describe(s *scrub.Scrubber) string {
	switch name := showName(s, e.name); e.kind {
	case kindFolder:
		return name + "/"
	case kindFile:
		return name + " (" + e.sizeAndTime(time.UTC) + ")"
	case kindLink:
		return name + " (symlink, not followed)"
	default:
		return name + " (not a regular file)"
	}
}

func (e *entry) sizeAndTime(zone *time.Location) string {
	size := "size unknown"
	if e.size >= 0 {
		size = text.Count(int(e.size), "byte")
	}
	switch {
	case e.modified.IsZero():
		return size
	case e.onlyDay:
		return size + ", changed " + e.modified.Format(time.DateOnly)
	}
	return size + ", changed " + e.modified.In(zone).Format("2006-01-02 15:04 MST")
}
