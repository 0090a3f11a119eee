package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"strings"
	"syscall"
	"time"

	"countersign/engine/internal/netguard"
	"countersign/engine/internal/weburl"
)

// A server is a remote with all that is needed to reach it.
type server struct {
	Remote
	endpoint
	name string
	// via is the [proxy] table.
	via netguard.Upstream
}

// key returns the full name of one of the remote's settings.
func (s *server) key(name string) string { return table + "." + s.name + "." + name }

func (s *server) tlsConfig() (*tls.Config, error) {
	roots, err := s.roots()
	if err != nil {
		return nil, &problem{cause: "the file with the CA's certificate cannot be read", remedy: "check " + s.key("ca_file")}
	}
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, nil
}

// A protocol is one way to reach files. Names are relative to the remote's folder and have passed [cleanPath].
// An error is a [*problem] only if the step was refused or never tried.
type protocol interface {
	// stat does not follow a symlink, unless that is the remote's folder itself. Its error may wrap [fs.ErrNotExist].
	stat(name string) (entry, error)
	// list may give names of any kind, and gives an empty one for what is not in the folder.
	list(name string) ([]entry, error)
	read(name string, to io.Writer) error
	write(name string, content *io.SectionReader) error
	// mkdir fails if anything has the name. rclone hides symlinks, and takes one for the folder that it is asked
	// to make, after which it follows it. It does refuse to rename a folder to that name.
	mkdir(name string) error
	// rename replaces the file old. Without one it replaces nothing, as far as the protocol can say so.
	rename(from, to string, old *entry) error
	remove(name string) error
}

type entryKind int

const (
	kindOther entryKind = iota
	kindFile
	kindFolder
	kindLink
)

// An entry is what a server says of a file or folder.
type entry struct {
	name string
	kind entryKind
	// size is negative and modified is zero if the server does not say.
	size     int64
	modified time.Time
	// onlyDay means that modified is in the server's unknown zone, and may lack the time of day.
	onlyDay bool
	// mode is set by SFTP, and etag by WebDAV.
	mode fs.FileMode
	etag string
	// fileID and hasPublicLink are set by Nextcloud.
	fileID        uint64
	hasPublicLink bool
}

// content differs once a file has been changed. Apache marks a tag as weak for its first second only.
func (e *entry) content() string {
	return fmt.Sprintf("%d %d %d %.100q %d", e.kind, e.size, e.modified.Unix(), strings.TrimPrefix(e.etag, "W/"), e.fileID)
}

// A problem is a step that was refused or never tried, in our own words. Both parts are phrases.
type problem struct {
	cause, remedy string
	// is makes it match an error such as [fs.ErrNotExist].
	is error
}

func (p *problem) Error() string { return p.cause + "; " + p.remedy }
func (p *problem) Unwrap() error { return p.is }

func errMissing() error {
	return &problem{cause: "it does not exist", remedy: "remote_list shows what does", is: fs.ErrNotExist}
}

func errForbidden() error {
	return &problem{cause: "the server does not permit that", remedy: "check the account's rights there"}
}

// isCertain reports whether a step that failed has certainly had no effect.
func isCertain(err error) bool {
	return errors.As(err, new(*problem)) || errors.As(err, new(unreachable))
}

// A session is a login on a server, for one call.
type session struct {
	protocol
	server *server
	wire   *wire
	close  context.CancelFunc
	// root is the remote's folder.
	root entry
}

// open logs in and checks the remote's folder. The caller closes the session, which otherwise ends after limit.
func (s *server) open(ctx context.Context, limit time.Duration) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	opened := &session{server: s, wire: &wire{ctx: ctx}, close: cancel}
	if err := opened.login(); err != nil {
		defer cancel()
		return nil, opened.explain(err)
	}
	return opened, nil
}

func (s *session) login() (err error) {
	s.wire.allow(maxAnswerBytes)
	switch s.server.scheme {
	case "sftp":
		s.protocol, err = openSFTP(s.server, s.wire)
	case "ftps":
		s.protocol, err = openFTPS(s.server, s.wire)
	default:
		s.protocol, err = openWebDAV(s.server, s.wire)
	}
	if err != nil {
		return err
	}
	s.root, err = s.stat("")
	if errors.Is(err, fs.ErrNotExist) || err == nil && s.root.kind != kindFolder {
		remedy := "create it, or correct " + s.server.key("url")
		if s.server.isNextcloud() {
			remedy += ". " + userIDHint
		}
		return &problem{cause: "the server has no folder at the remote's address", remedy: remedy}
	}
	return err
}

// explain puts an error in our own words, as the original may quote the server. The result wraps no
// context's error, which would make a call count as unknown.
func (s *session) explain(err error) *problem {
	known, isKnown := errors.AsType[*problem](err)
	upstream, byProxy := errors.AsType[*netguard.UpstreamError](err)
	answer, isAnswer := errors.AsType[doubt](err)
	checkURL := "check " + s.server.key("url")
	network, isNetwork := errors.AsType[net.Error](err)
	switch {
	case isKnown:
		return known
	case isAnswer:
		return &problem{cause: string(answer), remedy: "try later, or " + checkURL}
	case byProxy:
		return &problem{cause: upstream.Cause, remedy: upstream.Remedy}
	case s.wire.isSpent():
		return &problem{cause: fmt.Sprintf("the server's answer is over %d MiB", maxAnswerBytes>>20), remedy: "a folder that large must be split"}
	case errors.Is(s.wire.ctx.Err(), context.Canceled):
		return &problem{cause: "the call was stopped", remedy: "make it again if it is still needed"}
	case errors.As(err, new(*net.DNSError)):
		return &problem{cause: "the server's name could not be looked up", remedy: checkURL}
	case s.wire.ctx.Err() != nil, isNetwork && network.Timeout():
		return &problem{cause: "the server took too long", remedy: "try later, or " + checkURL}
	case errors.As(err, new(unreachable)):
		return &problem{cause: "the server cannot be reached: " + weburl.NetworkError(err).Error(), remedy: "try later, or " + checkURL}
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return &problem{cause: "the server's TLS certificate is expired, untrusted or for another host", remedy: checkURL + ", or name its CA in " + s.server.key("ca_file")}
	case errors.As(err, new(tls.RecordHeaderError)):
		return &problem{cause: "the server does not speak TLS on this port", remedy: checkURL}
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.As(err, new(syscall.Errno)):
		return &problem{cause: "the connection was lost", remedy: "try later"}
	}
	return &problem{cause: "the connection was lost, or the server does not speak " + s.server.kind(), remedy: "try later, or " + checkURL}
}

// failed returns the error for a step at a place that has changed nothing.
func (s *session) failed(at place, err error) error {
	return fmt.Errorf("%s: %w", at.shown(), s.explain(err))
}
