package files

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"countersign/engine/internal/workspace"
	"countersign/engine/tool"
	"countersign/store/scrub"
)

// changeArgs are the arguments of all the changing tools; each schema admits its own.
type changeArgs struct {
	Path    string `json:"path"`
	Content string `json:"content"`
	Old     string `json:"old"`
	New     string `json:"new"`
}

// A change is a call, worked out against the present state of its file. Plan and Run
// both derive from it, so they cannot disagree.
type change struct {
	summary string
	done    string
	diff    func() string
	// needs is any state, besides the file's, that the change depends on.
	needs string
	apply func() error
}

type preparer func(tool.Call, changeArgs, target) (change, error)

func changing(name, description, schema string, does tool.Files, prepare preparer) tool.Tool {
	return tool.Tool{
		Name:        name,
		Description: description,
		Schema:      json.RawMessage(schema),
		Effect:      tool.Write,
		Consent:     tool.Auto,
		Files:       touching(does),
		Plan:        locked(prepare.plan),
		Run:         locked(prepare.run),
	}
}

// itself, as [tool.Files.Reads] given to touching, stands for the call's own path.
const itself = "="

// touching returns a tool's Files function. A path that does not resolve touches nothing,
// as the call then fails.
func touching(does tool.Files) func(tool.Call) tool.Files {
	return func(c tool.Call) tool.Files {
		var args struct{ Path string }
		folder, err := workspace.Open(c.Workspace)
		if err != nil {
			return tool.Files{}
		}
		defer folder.Close()
		files := does
		if json.Unmarshal(c.Args, &args) != nil {
			return tool.Files{}
		}
		if files.Path, err = folder.Resolve(cmp.Or(args.Path, ".")); err != nil {
			return tool.Files{}
		}
		if files.Reads == itself {
			files.Reads = files.Path
		}
		return files
	}
}

// locked calls f with the call's target, while it holds the lock of the workspace.
func locked[R any](f func(tool.Call, changeArgs, target) (R, error)) func(context.Context, tool.Call) (R, error) {
	return tool.WithArgs(func(ctx context.Context, c tool.Call, args changeArgs) (none R, err error) {
		folder, err := workspace.Open(c.Workspace)
		if err != nil {
			return none, err
		}
		defer folder.Close()
		defer folder.Lock()()
		if err := ctx.Err(); err != nil {
			return none, err
		}
		t, err := inspect(folder, args.Path)
		if err != nil {
			return none, err
		}
		return f(c, args, t)
	})
}

func (prepare preparer) plan(c tool.Call, args changeArgs, t target) (tool.Plan, error) {
	ch, err := prepare(c, args, t)
	if err != nil {
		return tool.Plan{}, err
	}
	plan := tool.Plan{Summary: ch.summary, Precondition: t.state() + ch.needs}
	if ch.diff != nil {
		plan.Diff = ch.diff()
	}
	return plan, nil
}

func (prepare preparer) run(c tool.Call, args changeArgs, t target) (tool.Result, error) {
	stale := fmt.Errorf("%s has changed since it was shown, so nothing was done; look at it again, then make a new call", workspace.Show(args.Path))
	needs, same := strings.CutPrefix(c.Precondition, t.state())
	if !same {
		return tool.Result{}, stale
	}
	ch, err := prepare(c, args, t)
	if err != nil {
		return tool.Result{}, err
	}
	if ch.needs != needs {
		return tool.Result{}, stale
	}
	if err := ch.apply(); err != nil {
		return tool.Result{}, err
	}
	return tool.Result{Text: ch.done}, nil
}

func write(c tool.Call, args changeArgs, t target) (change, error) {
	// Of a larger file only the start is at hand, so the rest may hold a secret.
	if strings.Contains(args.Content, scrub.Mask) && (t.size > maxTextBytes || len(c.Scrubber.Find(string(t.content))) > 0) {
		return change{}, errMaskWritten
	}
	return rewrite(c, t, args.Content, "Write", "Wrote")
}

func edit(c tool.Call, args changeArgs, t target) (change, error) {
	if err := t.mustExist(); err != nil {
		return change{}, err
	}
	name, text := workspace.Show(t.name), string(t.content)
	secrets := c.Scrubber.Find(text)
	first, again := indexOutside(text, secrets, args.Old)
	withCRLF, _ := indexOutside(text, secrets, strings.ReplaceAll(args.Old, "\n", "\r\n"))
	switch {
	case !t.isText():
		return change{}, fmt.Errorf("%s is binary or over %d MiB and cannot be edited; file_write can replace it", name, maxTextBytes>>20)
	case args.Old == "":
		return change{}, errors.New("old is empty; give the text to replace, or use file_write for the whole file")
	case args.Old == args.New:
		return change{}, errors.New("old and new are the same; put the changed text in new")
	case len(secrets) > 0 && (strings.Contains(args.Old, scrub.Mask) || strings.Contains(args.New, scrub.Mask)):
		return change{}, errMaskWritten
	case first < 0 && withCRLF >= 0:
		return change{}, fmt.Errorf(`the lines of %s end in \r\n; use that in old and new`, name)
	case first < 0 && len(secrets) > 0:
		return change{}, fmt.Errorf("old is not in %s, where masked values never match; read the file and copy text from before or after %s exactly", name, scrub.Mask)
	case first < 0:
		return change{}, fmt.Errorf("old is not in %s; read the file and copy the text exactly, with its spaces and line breaks", name)
	case again:
		return change{}, fmt.Errorf("old is in %s more than once; add the text around it until it matches once", name)
	}
	edited := text[:first] + args.New + text[first+len(args.Old):]
	if !stillMasked(secrets, c.Scrubber.Find(edited), first, len(args.New)-len(args.Old)) {
		return change{}, errUnmasks
	}
	return rewrite(c, t, edited, "Edit", "Edited")
}

func rewrite(c tool.Call, t target, content, verb, past string) (change, error) {
	if len(content) > maxTextBytes {
		return change{}, fmt.Errorf("the file would be over %d MiB; split it into several files", maxTextBytes>>20)
	}
	sizes := size(int64(len(content)))
	if t.exists {
		sizes += ", was " + size(t.size)
	}
	return change{
		summary: fmt.Sprintf("%s %s (%s)", verb, t.label, sizes),
		done:    fmt.Sprintf("%s %s (%s).", past, t.label, sizes),
		diff:    func() string { return t.diff(c.Scrubber, content, false) },
		apply:   func() error { return t.put(content) },
	}, nil
}

func remove(c tool.Call, _ changeArgs, t target) (change, error) {
	if err := t.mustExist(); err != nil {
		return change{}, err
	}
	bin, err := loadTrash(c.Trash)
	if err != nil {
		return change{}, err
	}
	expired, err := bin.roomFor(t.size)
	if err != nil {
		return change{}, err
	}
	return change{
		summary: fmt.Sprintf("Delete %s (%s)", t.label, size(t.size)),
		done:    fmt.Sprintf("Deleted %s. file_restore brings it back.", t.label),
		diff:    func() string { return t.diff(c.Scrubber, "", true) },
		apply:   func() error { return bin.moveIn(t, expired) },
	}, nil
}

func restore(c tool.Call, _ changeArgs, t target) (change, error) {
	if t.exists {
		return change{}, fmt.Errorf("%s exists, and a restore never overwrites; use the file as it is, or ask the operator for the deleted version", workspace.Show(t.name))
	}
	bin, err := loadTrash(c.Trash)
	if err != nil {
		return change{}, err
	}
	it, err := bin.latest(t.name)
	if err != nil {
		return change{}, err
	}
	what := fmt.Sprintf("%s (%s, deleted %s)", t.label, size(it.Size), it.Deleted.Format("2006-01-02 15:04 MST"))
	return change{
		summary: "Restore " + what,
		done:    "Restored " + what + ".",
		needs:   " from " + it.Hash,
		apply:   func() error { return bin.moveOut(it, t) },
	}, nil
}
