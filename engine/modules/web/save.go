package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"countersign/engine/internal/download"
	"countersign/engine/internal/weburl"
	"countersign/engine/internal/workspace"
	"countersign/engine/tool"
)

const downloadTimeout = 5 * time.Minute

var errDownloadTooLarge = fmt.Errorf("it is over %d MiB, the most that is saved; give the person its address instead", download.MaxBytes>>20)

// savedFile is web_fetch's [tool.Tool.Files].
func savedFile(c tool.Call) tool.Files {
	var args fetchArgs
	if json.Unmarshal(c.Args, &args) != nil || args.SaveAs == "" {
		return tool.Files{}
	}
	return download.Files(c, args.SaveAs)
}

// vacantPlace returns where a download may be saved. The caller closes the place's folder.
func (w client) vacantPlace(c tool.Call, path string) (workspace.Place, error) {
	if a := w.host.Agents().Get(c.Agent); a == nil || !slices.Contains(a.Tools, "files") {
		return workspace.Place{}, errors.New("save_as needs the toolset files, which this agent lacks; leave it out")
	}
	if strings.HasSuffix(path, "/") {
		return workspace.Place{}, errors.New("save_as must name a file, such as downloads/report.pdf")
	}
	return download.Vacant(c, path)
}

// planSave adds the file to the plan of a fetch.
func (w client) planSave(c tool.Call, args fetchArgs, plan tool.Plan) (tool.Plan, error) {
	at, err := w.vacantPlace(c, args.SaveAs)
	if err != nil {
		return tool.Plan{}, err
	}
	defer at.Folder.Close()
	saving := " and save it as " + at.Shown()
	plan.Summary, plan.Title, plan.Shown = plan.Summary+saving, plan.Title+saving, append(plan.Shown, "save_as")
	plan.Scope, plan.Covers = plan.Scope+" to "+at.Shown(), "every download from this host to this file"
	plan.Precondition = download.Identity(c, at)
	return plan, nil
}

func (w client) save(ctx context.Context, c tool.Call, to weburl.Address, args fetchArgs) (tool.Result, error) {
	content, err := download.Scratch(c, args.SaveAs)
	if err != nil {
		return tool.Result{}, err
	}
	defer content.Close()
	fetching, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	r, _, err := w.get(fetching, c, outgoing{to: to, saveTo: content})
	if _, ofDisk := errors.AsType[*fs.PathError](err); ofDisk {
		err = workspace.Explain(args.SaveAs, err)
	}
	if err != nil {
		// Not wrapped, as a context's error would make the call count as unknown.
		return tool.Result{}, fmt.Errorf("nothing was saved from %s: %s", to.Source(), err.Error())
	}
	file := download.File{Path: args.SaveAs, Planned: c.Precondition, Content: content, Source: r.source()}
	saved, err := file.Save(ctx, w.host.DB, w.host.Agents(), c)
	// A redirect's address would be foreign text, of which this result holds none.
	fresh := freshness(r, time.Time{})
	fresh.Source = to.Source()
	return tool.Result{Text: fresh.Lines() + "\n" + saved, Freshness: fresh}, err
}
