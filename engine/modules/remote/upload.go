package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"
	"time"

	"countersign/engine/tool"
)

const (
	cleanupTimeout = 15 * time.Second
	// lastCleanupTimeout is within the time that the engine gives a call whose context has ended.
	lastCleanupTimeout = 1500 * time.Millisecond
)

var errTargetChanged = &problem{cause: "it has appeared or changed on the server since the call was made", remedy: "look at it, then make a new call"}

// renaming holds a *sync.Mutex for each server. It keeps two uploads of this instance from both finding a name free,
// which matters where a rename replaces whatever is there.
var renaming sync.Map

// An upload puts a file under a temporary name, and gives it the real one only when it is whole.
type upload struct {
	to      place
	content *spool
	// expected is the version of the target that the card described.
	expected string

	// run sets the rest. temp is the temporary file while there may be one, and made the deepest new folder.
	temp, made string
	old        *entry
	fileID     uint64
}

// run has left the target as it was if it fails, unless the error wraps [tool.ErrUnknown].
func (u *upload) run(ctx context.Context) error {
	s, err := u.to.open(ctx, transferTimeout)
	if err == nil {
		err = u.send(s)
		s.close()
	}
	if err == nil {
		return nil
	}
	leftover := place{u.to.server, u.temp}
	if errors.Is(err, tool.ErrUnknown) {
		if u.temp == "" {
			return err
		}
		// The temporary file stays, as it may be all that the server has left.
		return fmt.Errorf("%w. If it has not, the upload is still there as %s", err, leftover.shown())
	}
	if u.temp != "" && !leftover.discard(ctx) {
		err = fmt.Errorf("%w. A part may be left as %s, which a person can delete", err, leftover.shown())
	}
	if u.made != "" {
		err = fmt.Errorf("%w. The new folder %s stays", err, place{u.to.server, u.made}.shown())
	}
	return fmt.Errorf("nothing was uploaded: %w", err)
}

func (u *upload) send(s *session) error {
	missing, err := u.checkTarget(s)
	if err != nil {
		return err
	}
	// On Nextcloud, renaming over a file would take its shares, links and earlier versions with it.
	if dav, is := s.protocol.(*webDAV); is && u.old != nil && u.old.fileID != 0 && u.old.etag != "" {
		u.fileID = u.old.fileID
		return u.outcome(s, dav.writeOver(u.to.path, u.content.reader(), u.old))
	}
	if err := u.makeFolders(s, missing); err != nil {
		return err
	}
	if err := u.sendTemp(s); err != nil {
		return err
	}
	lock, _ := renaming.LoadOrStore(u.to.hostPort(), new(sync.Mutex))
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()
	if _, err := u.checkTarget(s); err != nil {
		return err
	}
	return u.outcome(s, s.rename(u.temp, u.to.path, u.old))
}

// checkTarget refuses a target that is not as the card described it, and returns the folders that are missing above it.
func (u *upload) checkTarget(s *session) (missing []string, err error) {
	l, err := s.find(u.to.path)
	if err != nil {
		return nil, err
	}
	if l.version() != u.expected {
		return nil, s.failed(u.to, errTargetChanged)
	}
	u.to, u.old = l.at, l.found
	return l.missing, nil
}

func (u *upload) makeFolders(s *session, folders []string) error {
	for _, folder := range folders {
		refused := s.mkdir(folder)
		if refused == nil {
			u.made = folder
			continue
		}
		// Another upload may have been first.
		if l, err := s.find(folder); err != nil || l.found == nil || l.found.kind != kindFolder || l.at.path != folder {
			return fmt.Errorf("the folder %s could not be made, as %s; use another path, or have a person make it", place{s.server, folder}.shown(), s.explain(refused).cause)
		}
	}
	return nil
}

// tempBeside returns an unused name in the same folder. It does not end in .part, which Nextcloud refuses.
func tempBeside(name string) string {
	return path.Join(path.Dir(name), ".countersign-"+strings.ToLower(rand.Text())+".tmp")
}

func (u *upload) sendTemp(s *session) error {
	u.temp = tempBeside(u.to.path)
	if err := s.write(u.temp, u.content.reader()); err != nil {
		return s.failed(u.to, err)
	}
	sent, err := s.stat(u.temp)
	if err != nil {
		return s.failed(u.to, err)
	}
	if sent.size >= 0 && sent.size != u.content.size {
		return fmt.Errorf("%s: the server kept %d of %d bytes; check its free space", u.to.shown(), sent.size, u.content.size)
	}
	u.fileID = sent.fileID
	return nil
}

// outcome judges the error of the step that decides.
func (u *upload) outcome(s *session, err error) error {
	switch {
	case err == nil:
		return nil
	case u.wasRefused(s, err):
		return s.failed(u.to, err)
	}
	return fmt.Errorf("%w: %s at the last step; remote_list shows whether %s has arrived", tool.ErrUnknown, s.explain(err).cause, u.to.shown())
}

// wasRefused reports whether the step that decides has left the target as it was. A refusal alone does not prove that of
// a replacement: WebDAV deletes the old file before it renames, and Nextcloud can fail to lock a file that it has just written.
func (u *upload) wasRefused(s *session, err error) bool {
	if u.old == nil || errors.Is(err, errTargetChanged) || !errors.As(err, new(*problem)) {
		return isCertain(err)
	}
	_, changed := u.checkTarget(s)
	return changed == nil
}

// discard removes a temporary file, and reports whether it is gone. It logs in anew, as the upload's connection may be what has failed.
func (p place) discard(ctx context.Context) bool {
	cleaning, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastCleanupTimeout, cancel) })()
	s, err := p.open(cleaning, cleanupTimeout)
	if err != nil {
		return false
	}
	defer s.close()
	if s.remove(p.path) == nil {
		return true
	}
	_, err = s.stat(p.path)
	return errors.Is(err, fs.ErrNotExist)
}
