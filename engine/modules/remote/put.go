package remote

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/workspace"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store/audit"
	"countersign/store/text"
)

type putArgs struct {
	placeArgs
	File      string `json:"file"`
	Overwrite bool   `json:"overwrite"`
}

// sentFile is remote_put's [tool.Tool.Files].
func sentFile(c tool.Call) tool.Files {
	var a putArgs
	if json.Unmarshal(c.Args, &a) != nil {
		return tool.Files{}
	}
	from, err := workspace.Locate(c, a.File)
	if err != nil {
		return tool.Files{Reads: taint.Symlinks} // the error may quote a link's target
	}
	defer from.Folder.Close()
	return tool.Files{Path: from.Path()}
}

// target returns where the file goes. In a folder, it keeps its name.
func (a putArgs) target(c module.Call) (place, error) {
	if base := a.Path[strings.LastIndex(a.Path, "/")+1:]; base == "" || base == "." {
		a.Path += "/" + path.Base(a.File)
	}
	return a.resolve(c)
}

func planPut(ctx context.Context, c module.Call, a putArgs) (tool.Plan, error) {
	to, err := a.target(c)
	if err != nil {
		return tool.Plan{}, err
	}
	file, err := copyOut(c.Call, a.File)
	if err != nil {
		return tool.Plan{}, err
	}
	defer file.file.Close()
	if err := file.screen(ctx, c); err != nil {
		return tool.Plan{}, err
	}
	target, err := to.look(ctx)
	switch old := target.found; {
	case err != nil:
		return tool.Plan{}, err
	case old != nil && old.kind == kindFolder:
		return tool.Plan{}, fmt.Errorf("%s is a folder; end path with a slash to upload into it", to.shown())
	case old != nil && !a.Overwrite:
		return tool.Plan{}, fmt.Errorf("%s exists; use another path, or set overwrite if it is meant to be replaced", to.shown())
	}
	plan := describePut(file, target, c.Settings().Zone)
	if len(target.missing) > 0 {
		plan.Notes = append(plan.Notes, "It creates the folder "+workspace.Show(to.parent().path)+".")
	}
	if target.isPublic {
		plan.Notes = append(plan.Notes, approvals.Warning+"The file or a folder above it has a public link. Anyone who has that can read it without a login.")
		plan.AlwaysApprove = publicIsFinal
	}
	if plan.Foreign, err = file.mark(ctx, c); file.from.Private {
		plan.Notes = append(plan.Notes, approvals.Warning+"This is a private file of the person who asked. Whoever can open that folder will see it.")
	} else if plan.Foreign != "" {
		plan.Notes = append(plan.Notes, "The file may hold outside text.")
	}
	return plan, err
}

// look is [session.find] in a session of its own.
func (p place) look(ctx context.Context) (lookup, error) {
	s, err := p.open(ctx, lookTimeout)
	if err != nil {
		return lookup{}, err
	}
	defer s.close()
	return s.find(p.path)
}

// describePut returns the card. It names no method, as a rule could then declare the call read-only.
func describePut(file *outgoing, target lookup, zone *time.Location) tool.Plan {
	to, what := target.at, fmt.Sprintf("%s (%s)", file.from.Shown(), text.Count(int(file.size), "byte"))
	plan := tool.Plan{Shown: []string{"remote", "path", "file", "overwrite"}, Host: to.hostPort(), Precondition: to.precondition(file.state, target.version())}
	if old := target.found; old != nil {
		plan.Summary = "Overwrite " + to.shown() + " with " + what
		plan.Notes = []string{approvals.Warning + "It replaces the file on " + to.host + " (" + old.sizeAndTime(zone) + "). Undo cannot bring that back."}
		plan.AlwaysApprove = "it overwrites a file on a remote"
		return plan
	}
	from := "the workspace's top folder"
	if dir := path.Dir(file.from.Path()); dir != "." {
		from = workspace.Show(dir + "/")
	}
	plan.Summary = "Upload " + what + " to " + to.shown()
	plan.Notes = []string{"It is a new file on " + to.host + ", and replaces nothing."}
	plan.Scope = fmt.Sprintf("new files from %s in %s of %s", from, to.parent().shown(), to.identity())
	plan.Covers = "every upload of a new file from " + from + " to " + to.parent().shown()
	return plan
}

func put(ctx context.Context, c module.Call, a putArgs) (tool.Result, error) {
	to, err := a.target(c)
	if err != nil {
		return tool.Result{}, err
	}
	file, err := copyOut(c.Call, a.File)
	if err != nil {
		return tool.Result{}, err
	}
	defer file.file.Close()
	if file.state != stateIn(c.Call, 0) {
		return tool.Result{}, fmt.Errorf("%s has changed since the call was made, so nothing was uploaded; make a new call", file.from.Shown())
	}
	u := upload{to: to, content: file.spool, expected: stateIn(c.Call, 1)}
	if err := u.run(ctx); err != nil {
		return tool.Result{}, err
	}
	done := fmt.Sprintf("Uploaded %s (%s) to %s.", file.from.Shown(), text.Count(int(file.size), "byte"), to.shown())
	if u.old != nil {
		done += " It replaced the file that was there."
	}
	done += record(ctx, c, "remote.put", to, audit.Detail{"bytes": file.size, "sha256": file.hash, "overwrote": u.old != nil})
	if u.fileID != 0 && to.isNextcloud() {
		done += " Its link, for those who already have access: " + to.internalLink(u.fileID)
	}
	return tool.Result{Text: done}, nil
}
