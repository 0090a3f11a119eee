package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"countersign/engine/internal/download"
	"countersign/engine/internal/workspace"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store/audit"
)

const downloads = "downloads"

var errTooLarge = fmt.Errorf("it is over %d MiB, the most that is transferred", download.MaxBytes>>20)

type getArgs struct {
	placeArgs
	SaveAs string `json:"save_as"`
}

// destination returns the workspace path of the download. What a person gets in their direct chat is not for the agent's other conversations.
func (a getArgs) destination(c tool.Call) string {
	given := a.SaveAs
	if given == "" || strings.HasSuffix(given, "/") {
		stem, ext := workspace.SafeName(path.Base(a.Path))
		if given == "" && c.Private == "" {
			given = downloads + "/"
		}
		given += stem + ext
	}
	if c.Private == "" || !filepath.IsLocal(given) || strings.HasPrefix(path.Clean(given), workspace.PrivateUploads+"/") {
		return given
	}
	return path.Join(workspace.PrivateUploads, given)
}

// savedFile is remote_get's [tool.Tool.Files].
func savedFile(c tool.Call) tool.Files {
	var a getArgs
	if json.Unmarshal(c.Args, &a) != nil {
		return tool.Files{}
	}
	return download.Files(c, a.destination(c))
}

// origin returns where the file comes from, if the agent may save files.
func (a getArgs) origin(c module.Call) (place, error) {
	at, err := a.resolve(c)
	if err == nil && !slices.Contains(c.Agents().Get(c.Agent).Tools, "files") {
		err = errors.New("a download needs the toolset files, which this agent lacks; the operator can add it in agent.toml")
	}
	return at, err
}

func planGet(_ context.Context, c module.Call, a getArgs) (tool.Plan, error) {
	at, err := a.origin(c)
	if err != nil {
		return tool.Plan{}, err
	}
	to, err := download.Vacant(c.Call, a.destination(c.Call))
	if errors.Is(err, download.ErrExists) {
		return tool.Plan{}, fmt.Errorf("%w (save_as gives the name)", err)
	}
	if err != nil {
		return tool.Plan{}, err
	}
	defer to.Folder.Close()
	if c.Private != "" && !to.Private {
		return tool.Plan{}, fmt.Errorf(`in a direct chat, a download stays below %s/; write save_as without ".."`, workspace.PrivateUploads)
	}
	return tool.Plan{
		Summary: "Download " + at.shown() + " as " + to.Shown(), Shown: []string{"remote", "path", "save_as"},
		Host: at.hostPort(), Precondition: at.precondition(download.Identity(c.Call, to)),
		Scope: at.identity() + " to " + to.Shown(), Covers: "every download from " + at.name + " to this file",
	}, nil
}

func get(ctx context.Context, c module.Call, a getArgs) (tool.Result, error) {
	at, err := a.origin(c)
	if err != nil {
		return tool.Result{}, err
	}
	content, err := newSpool(c.Call)
	if err != nil {
		return tool.Result{}, err
	}
	defer content.file.Close()
	found, err := at.fetch(ctx, content)
	if err != nil {
		return tool.Result{}, fmt.Errorf("nothing was saved: %w", err)
	}
	file := download.File{Path: a.destination(c.Call), Planned: stateIn(c.Call, 0), Content: content.file, Source: at.source()}
	saved, err := file.Save(ctx, c.DB, c.Agents(), c.Call)
	if err != nil {
		return tool.Result{}, err
	}
	saved += record(ctx, c, "remote.got", at, audit.Detail{"bytes": content.size})
	fresh := tool.Freshness{Source: at.address(), FetchedAt: time.Now()}
	if !found.onlyDay {
		fresh.AsOf = found.modified
	}
	return tool.Result{Text: fresh.Lines() + "\n" + saved, Source: at.source(), Freshness: fresh}, nil
}

// fetch fills the spool with the whole file at the place.
func (p place) fetch(ctx context.Context, into *spool) (*entry, error) {
	s, err := p.open(ctx, transferTimeout)
	if err != nil {
		return nil, err
	}
	defer s.close()
	l, err := s.mustFind(p.path)
	found := l.found
	switch {
	case err != nil:
		return nil, err
	case found.kind == kindFolder:
		return nil, fmt.Errorf("%s is a folder; name a file in it", p.shown())
	case found.size > download.MaxBytes:
		return nil, fmt.Errorf("%s: %w", p.shown(), errTooLarge)
	}
	s.wire.allow(download.MaxBytes + maxAnswerBytes)
	err = s.read(l.at.path, into)
	switch {
	case into.err != nil:
		return nil, fmt.Errorf("%s: %w", p.shown(), into.err)
	case err != nil:
		return nil, s.failed(p, err)
	case into.size < found.size: // a log may have grown meanwhile
		return nil, fmt.Errorf("%s: only %d of its %d bytes came, or it changed meanwhile; try again", p.shown(), into.size, found.size)
	}
	return found, nil
}

// A spool holds a file on its way in or out. It has no name, so nothing else reads or changes it, and a crash leaves nothing behind.
type spool struct {
	file *os.File
	size int64
	// err is why it took no more. A library may report that as if the connection had failed.
	err error
}

// newSpool returns an empty one, whose file the caller closes.
func newSpool(c tool.Call) (*spool, error) {
	file, err := download.Scratch(c, "a temporary file")
	if err != nil {
		return nil, err
	}
	return &spool{file: file}, nil
}

func (s *spool) Write(p []byte) (int, error) {
	if s.size+int64(len(p)) > download.MaxBytes {
		s.err = cmp.Or(s.err, errTooLarge)
		return 0, s.err
	}
	n, err := s.file.Write(p)
	if s.size += int64(n); err != nil {
		s.err = workspace.Explain("a temporary file", err)
	}
	return n, s.err
}

func (s *spool) reader() *io.SectionReader { return io.NewSectionReader(s.file, 0, s.size) }
