package remote

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"path"
	"slices"
	"strings"

	"github.com/jlaffaye/ftp"
)

// mostUnreadable limits the count of lines in a listing that are not entries.
const mostUnreadable = 100_000

type ftpFiles struct {
	conn   *ftp.ServerConn
	dialer *ftpDialer
	heard  *unreadableSign
	// folder is absolute, so that no name can pass for an option or a home folder.
	folder string
}

func openFTPS(s *server, w *wire) (*ftpFiles, error) {
	config, err := s.tlsConfig()
	if err != nil {
		return nil, err
	}
	// Servers take a data connection only if it resumes the TLS session of the login.
	config.ServerName, config.ClientSessionCache = strings.Trim(s.host, "[]"), tls.NewLRUClientSessionCache(1)
	d := &ftpDialer{wire: w, config: config, implicit: *cmp.Or(s.ImplicitTLS, new(s.port == implicitTLSPort))}
	secure := ftp.DialWithExplicitTLS(config)
	if d.implicit {
		secure = ftp.DialWithTLS(config)
	}
	// The library's reading of MLSD takes a symlink for a file, so LIST is used.
	heard := new(unreadableSign)
	conn, err := ftp.Dial(s.hostPort(), secure, ftp.DialWithDialFunc(d.dial), ftp.DialWithForceListHidden(true), ftp.DialWithDebugOutput(heard))
	if code := replyCode(err); code != 0 {
		return nil, &problem{cause: fmt.Sprintf("the server did not offer TLS (FTP reply %d), so no login was tried", code), remedy: "turn on FTPS there, or try later"}
	}
	if err != nil {
		return nil, err
	}
	err = conn.Login(s.user, string(s.Password))
	// The library gives a refused account no code, but a server that still answers has not been lost.
	if err != nil && (replyCode(err) != 0 || stillAnswers(conn)) {
		return nil, &problem{
			cause:  "the server did not accept the login, or will not encrypt transfers",
			remedy: "check " + s.key("user") + " and " + s.key("password"),
		}
	}
	if err != nil || path.IsAbs(s.folder) {
		return &ftpFiles{conn: conn, dialer: d, heard: heard, folder: s.folder}, err
	}
	home, err := conn.CurrentDir()
	return &ftpFiles{conn: conn, dialer: d, heard: heard, folder: path.Join("/", home, s.folder)}, ftpError(err)
}

// An unreadableSign watches the control connection for the reply with which vsftpd ends the listing of a folder that
// it could not read. That has the code of a success, and the library passes on no text of one.
type unreadableSign struct{ seen bool }

func (u *unreadableSign) Write(p []byte) (int, error) {
	u.seen = u.seen || bytes.Contains(p, []byte("(but failed to open directory)"))
	return len(p), nil
}

func stillAnswers(conn *ftp.ServerConn) bool {
	err := conn.NoOp()
	return err == nil || replyCode(err) != 0
}

// An ftpDialer makes the control connection, and after that the data connections.
type ftpDialer struct {
	wire     *wire
	config   *tls.Config
	implicit bool
	// peer is the address that the control connection has reached.
	peer string
	// data is the latest data connection.
	data *dataConn
}

func (d *ftpDialer) dial(_, address string) (net.Conn, error) {
	isData := d.peer != ""
	if isData { // only the port is the server's to choose
		_, port, _ := net.SplitHostPort(address)
		address = net.JoinHostPort(d.peer, port)
	}
	conn, err := d.wire.connect(dialDirectly, address)
	switch {
	case err != nil && isData:
		return nil, &problem{cause: "the server's port for data cannot be reached", remedy: "open its passive ports in the firewall"}
	case err != nil:
		return nil, err
	case isData:
		d.data = &dataConn{Conn: tls.Client(conn, d.config)}
		return d.data, nil
	}
	d.peer, _, _ = net.SplitHostPort(conn.RemoteAddr().String())
	if d.implicit {
		return tls.Client(conn, d.config), nil
	}
	return conn, nil
}

// A dataConn carries one listing or file.
type dataConn struct {
	*tls.Conn
	isDownload bool
	// lines counts the entries of a listing, as the library drops those that it cannot read without a word.
	lines int
}

func (c *dataConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if !c.isDownload && bytes.HasPrefix(p[:n], []byte("total ")) { // the heading of ls
		c.lines--
	}
	c.isDownload = true
	c.lines += bytes.Count(p[:n], []byte("\n"))
	return n, err
}

// Close waits for the server to finish reading an upload. Closing with its session tickets unread
// would reset the connection, and the server would lose the end of the file.
func (c *dataConn) Close() error {
	if !c.isDownload && c.CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, c.Conn)
	}
	_ = c.Conn.Close() // the reply on the control connection says whether the transfer has worked
	return nil
}

// replyCode returns the code with which the server has refused a command, or 0.
func replyCode(err error) int {
	if reply, is := errors.AsType[*textproto.Error](err); is {
		return reply.Code
	}
	return 0
}

// ftpError tells the server's refusals from a lost connection.
func ftpError(err error) error {
	switch code := replyCode(err); {
	case code == ftp.StatusNotAvailable:
		return doubt("the server closed the connection (FTP reply 421)")
	case code >= 400:
		return &problem{cause: fmt.Sprintf("the server refused (FTP reply %d)", code), remedy: "check the name, and the account's rights and free space"}
	}
	return err
}

func (f *ftpFiles) at(name string) string { return path.Join(f.folder, name) }

// stat reads the listing of the folder above, as nothing else in FTP shows a symlink.
func (f *ftpFiles) stat(name string) (entry, error) {
	if name == "" {
		err := f.conn.ChangeDir(f.folder)
		if replyCode(err) == ftp.StatusFileUnavailable {
			return entry{}, errMissing()
		}
		return entry{kind: kindFolder}, ftpError(err)
	}
	entries, err := f.list(path.Dir(name))
	if err != nil {
		return entry{}, err
	}
	switch entries = slices.DeleteFunc(entries, func(e entry) bool { return e.name != path.Base(name) }); {
	case len(entries) == 0:
		return f.unlisted(name)
	case len(entries) > 1: // a name with a line break can pose as an entry
		return entry{kind: kindOther}, nil
	}
	e := entries[0]
	if e.kind == kindFile && f.conn.IsGetTimeSupported() {
		modified, err := f.conn.GetTime(f.at(name))
		if err == nil {
			e.modified, e.onlyDay = modified, false
		}
	}
	return e, nil
}

// unlisted finds a file that the server hides, or knows by another spelling. An upload would replace that too.
func (f *ftpFiles) unlisted(name string) (entry, error) {
	size, err := f.conn.FileSize(f.at(name))
	if replyCode(err) >= ftp.StatusBadCommand {
		return entry{}, errMissing()
	}
	return entry{kind: kindOther, size: size}, ftpError(err)
}

// list names no path to LIST, in which servers would expand wildcards.
func (f *ftpFiles) list(name string) (entries []entry, err error) {
	if err := f.conn.ChangeDir(f.at(name)); err != nil {
		return nil, ftpError(err)
	}
	f.heard.seen = false
	listed, err := f.conn.List("")
	if err != nil {
		return nil, ftpError(err)
	}
	if len(listed) == 0 && f.heard.seen {
		return nil, &problem{cause: "the account may not read the folder", remedy: "give it the right to list it"}
	}
	entries = make([]entry, max(0, min(f.dialer.data.lines-len(listed), mostUnreadable)))
	kinds := map[ftp.EntryType]entryKind{ftp.EntryTypeFile: kindFile, ftp.EntryTypeFolder: kindFolder, ftp.EntryTypeLink: kindLink}
	for _, e := range listed {
		if e.Name != "." && e.Name != ".." {
			entries = append(entries, entry{name: e.Name, kind: kinds[e.Type], size: int64(e.Size), modified: e.Time, onlyDay: true})
		}
	}
	return entries, nil
}

func (f *ftpFiles) read(name string, to io.Writer) error {
	content, err := f.conn.Retr(f.at(name))
	if err != nil {
		return ftpError(err)
	}
	_, err = io.Copy(to, content)
	return ftpError(cmp.Or(err, content.Close()))
}

func (f *ftpFiles) write(name string, content *io.SectionReader) error {
	return ftpError(f.conn.Stor(f.at(name), content))
}

func (f *ftpFiles) mkdir(name string) error { return ftpError(f.conn.MakeDir(f.at(name))) }

// rename cannot tell the server whether to replace a file. Most do.
func (f *ftpFiles) rename(from, to string, _ *entry) error {
	return ftpError(f.conn.Rename(f.at(from), f.at(to)))
}

func (f *ftpFiles) remove(name string) error { return ftpError(f.conn.Delete(f.at(name))) }
