package browser

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"countersign/engine/internal/download"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/workspace"
	"countersign/engine/modules/browser/internal/chromium"
)

// mostNamesakes is how many downloads of one name a workspace takes.
const mostNamesakes = 1000

// saveDownloads puts those that have ended into the workspace, and says what became of each.
func (c *call) saveDownloads(ctx context.Context, s *session) (notes []string, lost bool) {
	for _, d := range s.browser.TakeDownloads() {
		saved, err := c.saveDownload(ctx, s, d)
		if err != nil {
			saved, lost = fmt.Sprintf("The download %s was not saved: %v.", s.quote(d.Name), err), true
		}
		notes = append(notes, saved)
	}
	return notes, lost
}

func (c *call) saveDownload(ctx context.Context, s *session, d chromium.Download) (string, error) {
	content, err := s.browser.Open(d)
	if err != nil {
		return "", err
	}
	defer content.Close()
	if holds, err := s.fileHoldsSecret(content); err != nil || holds {
		return "", cmp.Or(err, errors.New("it holds a cookie or token of the login"))
	}
	file := download.File{Content: content, Source: "a download from " + s.shownAddress(strings.TrimPrefix(d.URL, "blob:"))}
	if file.Path, file.Planned, err = c.vacantName(s.mask(d.Name)); err != nil {
		return "", err
	}
	if err := download.CheckRoom(c.Workspace, c.Private); err != nil {
		return "", err
	}
	saved, err := file.Save(ctx, c.DB, c.Agents(), c.Call.Call)
	if err != nil {
		return "", err
	}
	if marked := download.Files(c.Call.Call, file.Path); marked.Writes {
		err = taint.WorkspaceOf(c.Agents(), c.Agents().Get(c.Agent)).Written(ctx, c.DB, marked.Path)
	}
	return saved, err
}

// fileHoldsSecret is needed as the file tools, which will read the file, do not know the session's secrets.
func (s *session) fileHoldsSecret(content io.ReaderAt) (bool, error) {
	if s.login.ID == "" {
		return false, nil
	}
	const piece, overlap = 1 << 20, 64 << 10
	buffer := make([]byte, piece+overlap)
	for at := int64(0); ; at += piece {
		n, err := content.ReadAt(buffer, at)
		if s.secrets.knows(string(buffer[:n])) {
			return true, nil
		}
		if errors.Is(err, io.EOF) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
	}
}

// vacantName returns a path that is free and that the policy lets the agent write, and the [download.Identity] of its place.
func (c *call) vacantName(suggested string) (path, identity string, err error) {
	folder := "downloads"
	if c.Private != "" { // what a person fetches in their direct chat is not for the agent's other conversations
		folder = workspace.PrivateUploads
	}
	stem, ext := workspace.SafeName(suggested)
	for n := 1; n <= mostNamesakes; n++ {
		path = folder + "/" + stem + ext
		if n > 1 {
			path = fmt.Sprintf("%s/%s-%d%s", folder, stem, n, ext)
		}
		// Nothing comes near the workspace of an agent that may not write there.
		if err := c.MayWrite(path); err != nil {
			return "", "", err
		}
		at, err := download.Vacant(c.Call.Call, path)
		if errors.Is(err, download.ErrExists) {
			continue
		}
		if err != nil {
			return "", "", err
		}
		defer at.Folder.Close()
		return path, download.Identity(c.Call.Call, at), c.MayWrite(at.Path()) // a symlink may lead elsewhere
	}
	return "", "", fmt.Errorf("%s/ has %d files of that name; delete some", folder, mostNamesakes)
}
