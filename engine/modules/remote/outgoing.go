package remote

import (
	"archive/zip"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"countersign/approvals/guard"
	"countersign/engine/internal/download"
	"countersign/engine/internal/gate"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/workspace"
	"countersign/engine/module"
	"countersign/engine/tool"
)

const (
	// A file is searched in windows, whose overlap is enough for the longest secret in hex.
	windowBytes  = 2 << 20
	overlapBytes = 128 << 10
	// maxUnpacked is how much of an archive's content is searched.
	maxUnpacked = download.MaxBytes
)

// An outgoing file is a copy of a workspace file. The copy is what is hashed, searched and sent, so a change
// to the original cannot reach the server.
type outgoing struct {
	*spool
	// from is only a name here, as its folder has been closed.
	from     workspace.Place
	isUpload bool
	hash     string
	// state identifies the file and its content, for a precondition.
	state string
}

// copyOut copies a workspace file. The caller closes the copy's file.
func copyOut(c tool.Call, given string) (*outgoing, error) {
	from, err := workspace.Locate(c, given)
	if err != nil {
		return nil, err
	}
	defer from.Folder.Close()
	original, info, err := from.Folder.OpenFile(from.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not in the workspace; file_list shows what is", from.Shown())
	}
	if err != nil {
		return nil, err
	}
	defer original.Close()
	if info.Size() > download.MaxBytes {
		return nil, fmt.Errorf("%s: %w", from.Shown(), errTooLarge)
	}
	copied, err := newSpool(c)
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(copied, hash), original); err != nil {
		copied.file.Close()
		return nil, fmt.Errorf("%s: %w", from.Shown(), err)
	}
	o := &outgoing{spool: copied, from: from, hash: fmt.Sprintf("%x", hash.Sum(nil))}
	o.state = "sha256:" + o.hash + " " + download.Identity(c, from)
	uploads, err := from.Folder.Resolve(workspace.Uploads)
	o.isUpload = from.Private || err == nil && strings.HasPrefix(from.Name, uploads+"/")
	return o, nil
}

// mark returns the source of any foreign text in the file.
func (o *outgoing) mark(ctx context.Context, c module.Call) (string, error) {
	if o.isUpload {
		return taint.Upload, nil
	}
	agents := c.Agents()
	marks := taint.WorkspaceOf(agents, agents.Get(c.Agent))
	if err := marks.FollowMoves(ctx, c.DB, o.from.Name); err != nil {
		return "", err
	}
	return marks.Source(c.DB, o.from.Name)
}

// screen refuses a file that holds a decoy or a known secret. It looks into gzip and zip files, which include office
// documents. A secret is not masked, as that would damage the file.
func (o *outgoing) screen(ctx context.Context, c module.Call) error {
	s := &screening{call: c, window: make([]byte, windowBytes), name: o.from.Shown()}
	if err := s.search(ctx, o.reader()); err != nil {
		return err
	}
	if content, err := gzip.NewReader(o.reader()); err == nil {
		return s.search(ctx, io.LimitReader(content, maxUnpacked))
	}
	archive, _ := zip.NewReader(o.reader(), o.size) // other files have no members
	if archive == nil {
		return nil
	}
	unpacked := &io.LimitedReader{N: maxUnpacked}
	for _, member := range archive.File {
		content, err := member.Open()
		if err != nil || unpacked.N == 0 {
			continue
		}
		unpacked.R = content
		if err := s.search(ctx, unpacked); err != nil {
			return err
		}
	}
	return nil
}

type screening struct {
	call   module.Call
	window []byte
	name   string
}

// search goes as far as the content can be read, which a damaged archive may cut short.
func (s *screening) search(ctx context.Context, content io.Reader) error {
	for kept := 0; ctx.Err() == nil; kept = copy(s.window, s.window[windowBytes-overlapBytes:]) {
		n, _ := io.ReadFull(content, s.window[kept:])
		part := string(s.window[:kept+n])
		switch decoy, err := guard.HasCanary(s.call.DB, part); {
		case err != nil:
			return err
		case decoy:
			return gate.ErrCanary
		case s.call.Scrubber.Knows(part):
			return fmt.Errorf("%s holds one of this instance's secrets, so it is not uploaded; upload a copy without it", s.name)
		case len(part) < windowBytes:
			return nil
		}
	}
	return errors.New("the call was stopped before its file had been checked")
}
