package remote

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
)

type sftpFiles struct {
	client *sftp.Client
	folder string
}

func openSFTP(s *server, w *wire) (*sftpFiles, error) {
	conn, err := s.dialSSH(w)
	if err != nil {
		return nil, err
	}
	// Writes out of order can leave holes only in a file that has failed, and is then removed.
	client, err := sftp.NewClient(conn, sftp.UseConcurrentWrites(true))
	if err != nil {
		return nil, doubt("the server took the login, but did not start SFTP")
	}
	return &sftpFiles{client: client, folder: s.folder}, nil
}

// dialSSH logs in once the server has shown a pinned key. A fingerprint does not say which of the server's
// keys it is of, so that can take a connection for each of them.
func (s *server) dialSSH(w *wire) (*ssh.Client, error) {
	auth, err := s.sshAuth()
	if err != nil {
		return nil, err
	}
	pins, _ := parsePins(s.HostKey) // CheckConfig has seen to that
	var refusal error
	for keyTypes := keyTypesFor(pins); ; {
		client, offered, err := s.handshake(w, auth, pins, keyTypes)
		switch {
		case err == nil:
			return client, nil
		case offered == nil:
			return nil, cmp.Or(refusal, err)
		case isPinned(pins, offered):
			return nil, err
		}
		refusal = cmp.Or(refusal, s.untrusted(pins, offered))
		shown := slices.Index(keyTypes, offered.Type())
		// The server has none of the types that were preferred to this one.
		if keyTypes = keyTypes[shown+1:]; shown < 0 || !mayMatch(pins, keyTypes) {
			return nil, refusal
		}
	}
}

// handshake makes one attempt, and returns the key that the server showed if it fails.
func (s *server) handshake(w *wire, auth []ssh.AuthMethod, pins []pin, keyTypes []string) (*ssh.Client, ssh.PublicKey, error) {
	conn, err := w.connect(dialDirectly, s.hostPort())
	if err != nil {
		return nil, nil, err
	}
	shown := make(chan ssh.PublicKey, 1)
	check := func(_ string, _ net.Addr, key ssh.PublicKey) error {
		select {
		case shown <- key:
		default: // it is shown again whenever the session's keys are renewed
		}
		if !isPinned(pins, key) {
			return errors.New("the host key is not pinned")
		}
		return nil
	}
	config := &ssh.ClientConfig{User: s.user, Auth: auth, HostKeyCallback: check, HostKeyAlgorithms: algorithmsFor(keyTypes)}
	opened, channels, requests, err := ssh.NewClientConn(conn, s.hostPort(), config)
	switch {
	case err == nil:
		return ssh.NewClient(opened, channels, requests), nil, nil
	case errors.As(err, new(*ssh.AlgorithmNegotiationError)):
		err = &problem{cause: "the server has only outdated SSH algorithms", remedy: "it needs an update"}
	case strings.Contains(err.Error(), "unable to authenticate"): // the library has no type for it
		err = &problem{cause: "the server did not accept the login", remedy: "check " + s.key("user") + ", and the password or private_key"}
	}
	if len(shown) == 0 {
		return nil, nil, err
	}
	return nil, <-shown, err
}

func (s *server) sshAuth() (methods []ssh.AuthMethod, _ error) {
	if s.PrivateKey != "" {
		signer, err := s.signer()
		if err != nil {
			return nil, err
		}
		methods = append(methods, ssh.PublicKeys(signer))
	}
	if password := string(s.Password); password != "" {
		methods = append(methods, ssh.Password(password), ssh.KeyboardInteractive(answerOnce(password)))
	}
	return methods, nil
}

// answerOnce is for servers that use PAM, which may take a password only as the answer to a prompt. A further
// prompt is for a code or a new password, which must not be given the old one.
func answerOnce(password string) ssh.KeyboardInteractiveChallenge {
	var asked int
	return func(_, _ string, questions []string, _ []bool) ([]string, error) {
		if asked += len(questions); asked > 1 {
			return nil, &problem{cause: "the server asks for more than a password, such as a code or a new one", remedy: "renew the password there, or log in with private_key"}
		}
		return slices.Repeat([]string{password}, len(questions)), nil
	}
}

func (s *server) signer() (ssh.Signer, error) {
	signer, err := ssh.ParsePrivateKey([]byte(s.PrivateKey))
	if errors.As(err, new(*ssh.PassphraseMissingError)) {
		if signer, err = ssh.ParsePrivateKeyWithPassphrase([]byte(s.PrivateKey), []byte(s.Passphrase)); err != nil {
			return nil, &problem{cause: "the private key is locked", remedy: "give its passphrase in " + s.key("passphrase")}
		}
	}
	if err != nil {
		return nil, &problem{
			cause:  "the value of " + s.key("private_key") + " is not a private key in OpenSSH or PEM form",
			remedy: "give it as \"file:PATH\", or store it whole with `countersign secret set NAME < PATH`; a .pub file or a PuTTY key will not do",
		}
	}
	return signer, nil
}

// sftpError tells the server's refusals from a lost connection.
func sftpError(err error) error {
	status, isStatus := errors.AsType[*sftp.StatusError](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errMissing()
	case errors.Is(err, fs.ErrPermission):
		return errForbidden()
	case isStatus && status.FxCode() != sftp.ErrSSHFxConnectionLost && status.FxCode() != sftp.ErrSSHFxNoConnection:
		return &problem{cause: fmt.Sprintf("the server refused (SFTP status %d)", status.Code), remedy: "check the name, and the account's rights and free space"}
	}
	return err
}

func sftpEntry(info fs.FileInfo) entry {
	e := entry{name: info.Name(), size: info.Size(), mode: info.Mode().Perm()}
	if info.ModTime().Unix() > 0 {
		e.modified = info.ModTime()
	}
	switch {
	case info.Mode().IsRegular():
		e.kind = kindFile
	case info.IsDir():
		e.kind = kindFolder
	case info.Mode()&fs.ModeSymlink != 0:
		e.kind = kindLink
	}
	return e
}

// at never starts with the name, which some servers would take for a home folder or a drive, as in ~root or C:.
func (f *sftpFiles) at(name string) string {
	if f.folder == "." && name != "" {
		return "./" + name
	}
	return path.Join(f.folder, name)
}

func (f *sftpFiles) stat(name string) (entry, error) {
	look := f.client.Lstat
	if name == "" {
		look = f.client.Stat
	}
	info, err := look(f.at(name))
	if err != nil {
		return entry{}, sftpError(err)
	}
	return sftpEntry(info), nil
}

func (f *sftpFiles) list(name string) (entries []entry, err error) {
	infos, err := f.client.ReadDir(f.at(name))
	for _, info := range infos {
		entries = append(entries, sftpEntry(info))
	}
	return entries, sftpError(err)
}

func (f *sftpFiles) read(name string, to io.Writer) error {
	file, err := f.client.Open(f.at(name))
	if err != nil {
		return sftpError(err)
	}
	defer file.Close()
	_, err = file.WriteTo(to)
	return sftpError(err)
}

func (f *sftpFiles) write(name string, content *io.SectionReader) error {
	file, err := f.client.OpenFile(f.at(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return sftpError(err)
	}
	_, err = file.ReadFrom(content)
	return sftpError(cmp.Or(err, file.Close()))
}

func (f *sftpFiles) mkdir(name string) error {
	temp := f.at(tempBeside(name))
	if err := f.client.Mkdir(temp); err != nil {
		return sftpError(err)
	}
	err := f.client.Rename(temp, f.at(name))
	if err != nil {
		_ = f.client.RemoveDirectory(temp) // the first error is the one to report
	}
	// An object store cannot rename a folder, and has no symlinks either.
	if status, is := errors.AsType[*sftp.StatusError](err); is && status.FxCode() == sftp.ErrSSHFxOpUnsupported {
		err = f.client.Mkdir(f.at(name))
	}
	return sftpError(err)
}

// rename uses SFTP's own request for a new file, which by the standard replaces nothing.
func (f *sftpFiles) rename(from, to string, old *entry) error {
	rename := f.client.Rename
	if old != nil {
		// The new file must not be open to more people than the old one. Servers without modes refuse this.
		_ = f.client.Chmod(f.at(from), old.mode)
		if _, can := f.client.HasExtension("posix-rename@openssh.com"); can {
			rename = f.client.PosixRename
		}
	}
	return sftpError(rename(f.at(from), f.at(to)))
}

func (f *sftpFiles) remove(name string) error { return sftpError(f.client.Remove(f.at(name))) }
