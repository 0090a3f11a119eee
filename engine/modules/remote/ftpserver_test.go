package remote_test

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"net/textproto"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type ftpOptions struct {
	implicit, withoutTLS, withoutProtection bool
	// hidesDots has the server hide names with a dot even if it is asked for all.
	hidesDots bool
	// elsewhere has the server know only PASV, in which it names another host. That tells this function of each visit.
	elsewhere func()
}

// newFTPS starts a server that is as strict as vsftpd: a login needs TLS, and a data connection must resume its session.
// Like most, it hides names with a dot unless asked, and renames over whatever is there.
func newFTPS(t *testing.T, options ftpOptions) *site {
	s := newSite(t)
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	config := s.trust(certified)
	address := listen(t, "127.0.0.1:0", func(conn net.Conn) {
		f := &ftpSession{site: s, ftpOptions: options, raw: conn, tls: config.Clone(), control: textproto.NewConn(conn)}
		if options.implicit {
			f.secure()
		}
		for reply := "220 Ready"; reply != "" && f.control.PrintfLine("%s", reply) == nil; {
			line, err := f.control.ReadLine()
			if err != nil {
				return
			}
			verb, argument, _ := strings.Cut(line, " ")
			reply = f.answer(verb, argument)
		}
	})
	s.config.URL = "ftps://" + address + "/" + folder
	if options.implicit {
		s.config.ImplicitTLS = new(true)
	}
	return s
}

type ftpSession struct {
	*site
	ftpOptions
	raw     net.Conn
	tls     *tls.Config
	control *textproto.Conn
	passive net.Listener

	isSecure, isAdmitted, isProtected bool
	name, dir, renaming               string
}

func (f *ftpSession) secure() {
	f.control, f.isSecure = textproto.NewConn(tls.Server(f.raw, f.tls)), true
}

// answer returns the last reply to a command, or "" to hang up.
func (f *ftpSession) answer(verb, argument string) string {
	switch {
	case verb == "AUTH" && !f.withoutTLS:
		_ = f.control.PrintfLine("234 Go ahead")
		f.secure()
		line, _ := f.control.ReadLine()
		verb, argument, _ = strings.Cut(line, " ")
		return f.answer(verb, argument)
	case verb == "USER" && f.isSecure && argument != "root":
		f.name = argument
		return "331 Password, please"
	case verb == "PASS":
		if f.isAdmitted = f.admits(f.name, argument); f.isAdmitted {
			return "230 Welcome"
		}
	}
	switch {
	case !f.isAdmitted:
		return "530 call deploy {}"
	case verb == "FEAT":
		return "211-Features\r\n MDTM\r\n SIZE\r\n211 End"
	case verb == "TYPE", verb == "PBSZ":
		return "200 Fine"
	case verb == "PROT" && !f.withoutProtection:
		f.isProtected = argument == "P"
		return "200 Fine"
	case verb == "PWD":
		return `257 "/"`
	case verb == "PASV", verb == "EPSV" && f.elsewhere == nil:
		return f.listen()
	}
	return f.answerOnFile(verb, argument, filepath.Join(f.root, argument))
}

func (f *ftpSession) listen() string {
	f.passive, _ = new(net.ListenConfig).Listen(f.t.Context(), "tcp", "127.0.0.1:0")
	port := f.passive.Addr().(*net.TCPAddr).Port
	if f.elsewhere == nil {
		return fmt.Sprintf("229 Passive (|||%d|)", port)
	}
	listen(f.t, fmt.Sprint("127.0.0.2:", port), func(net.Conn) { f.elsewhere() })
	return fmt.Sprintf("227 Passive (127,0,0,2,%d,%d)", port>>8, port&255)
}

func (f *ftpSession) answerOnFile(verb, argument, path string) string {
	outcome := func(err error, reply string) string {
		if err != nil {
			return "550 call deploy {}"
		}
		return reply
	}
	switch info, missing := os.Stat(path); {
	case verb == "MKD":
		return outcome(os.Mkdir(path, 0o700), "257 Made")
	case verb == "DELE":
		return outcome(os.Remove(path), "250 Gone")
	case verb == "RNTO":
		if err := os.Rename(f.renaming, path); !f.reach(decided) {
			return outcome(err, "250 Renamed")
		}
		return ""
	case verb == "LIST":
		return f.transfer(func(data io.ReadWriter) error { return f.list(data, argument == "-a" && !f.hidesDots) })
	case verb == "STOR":
		return f.transfer(func(data io.ReadWriter) error { return f.store(data, path) })
	case missing != nil:
		return outcome(missing, "")
	case verb == "CWD" && info.IsDir():
		f.dir = path
		return "250 Fine"
	case verb == "SIZE":
		return fmt.Sprint("213 ", info.Size())
	case verb == "MDTM":
		return "213 " + info.ModTime().UTC().Format("20060102150405")
	case verb == "RNFR":
		f.renaming = path
		return "350 Go on"
	case verb == "RETR":
		return f.transfer(func(data io.ReadWriter) error { return f.retrieve(data, path) })
	}
	return "502 Unknown"
}

func (f *ftpSession) transfer(move func(io.ReadWriter) error) string {
	defer f.passive.Close()
	conn, err := f.passive.Accept()
	if err != nil {
		return ""
	}
	data := tls.Server(conn, f.tls)
	defer data.Close()
	if !f.isProtected {
		return "522 Data connections must be encrypted"
	}
	_ = f.control.PrintfLine("150 Go ahead")
	if data.HandshakeContext(f.t.Context()) != nil || !data.ConnectionState().DidResume {
		return "522 The session must be reused"
	}
	if move(data) != nil {
		return ""
	}
	return "226 Done"
}

func (f *ftpSession) list(to io.Writer, all bool) error {
	entries, err := os.ReadDir(f.dir)
	var out strings.Builder
	out.WriteString("total 8\r\n")
	for _, entry := range entries {
		info, gone := entry.Info()
		if gone != nil || strings.HasPrefix(entry.Name(), ".") && !all || strings.HasPrefix(entry.Name(), "hidden") {
			continue
		}
		name := entry.Name()
		if target, err := os.Readlink(filepath.Join(f.dir, name)); err == nil {
			name += " -> " + target
		}
		fmt.Fprintf(&out, "%s 1 0 0 %d %s %s\r\n", strings.ToLower(info.Mode().String()), info.Size(), info.ModTime().Format("Jan 02  2006"), name)
	}
	_, failed := io.WriteString(to, out.String())
	return cmp.Or(err, failed)
}

func (f *ftpSession) store(from io.Reader, path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, _ = io.CopyN(file, from, 1); f.reach(writing) {
		return io.ErrUnexpectedEOF
	}
	_, err = io.Copy(file, from)
	return err
}

func (f *ftpSession) retrieve(to io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, _ = io.CopyN(to, file, 1); f.reach(reading) {
		return io.ErrUnexpectedEOF
	}
	_, err = io.Copy(to, file)
	return err
}
