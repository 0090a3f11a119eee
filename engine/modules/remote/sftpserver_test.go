package remote_test

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/pkg/sftp"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
)

// accountKey is the private key that SFTP servers take in place of the password.
var accountKey = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{7}, ed25519.SeedSize))

func newKey(t *testing.T, kind string) ssh.Signer {
	var key any
	var err error
	switch kind {
	case "rsa":
		key, err = rsa.GenerateKey(rand.Reader, 2048)
	case "ecdsa":
		key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	default:
		_, key, err = ed25519.GenerateKey(nil)
	}
	require.NoError(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	require.NoError(t, err)
	return signer
}

func publicLine(key ssh.Signer) string {
	return string(bytes.TrimSpace(ssh.MarshalAuthorizedKey(key.PublicKey())))
}

// newSFTP starts a server with those host keys, of which the remote pins the first.
func newSFTP(t *testing.T, hostKeys ...ssh.Signer) *site {
	return newSFTPWith(t, sftpOptions{}, hostKeys...)
}

type sftpOptions struct {
	// prompts has the server take a password only as the answer to the first of these, as with PAM. It tells heard of each answer.
	prompts []string
	heard   func(prompt, answer string)
	// objectStore means that it cannot rename a folder.
	objectStore bool
}

func newSFTPWith(t *testing.T, options sftpOptions, hostKeys ...ssh.Signer) *site {
	s := newSite(t)
	verdict := func(admitted bool) (*ssh.Permissions, error) {
		if !admitted {
			return nil, errors.New("wrong login")
		}
		return nil, nil
	}
	config := &ssh.ServerConfig{
		PasswordCallback: func(c ssh.ConnMetadata, secret []byte) (*ssh.Permissions, error) {
			return verdict(s.admits(c.User(), string(secret)))
		},
		PublicKeyCallback: func(c ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			return verdict(s.admits(c.User(), password) && bytes.HasSuffix(key.Marshal(), accountKey.Public().(ed25519.PublicKey)))
		},
	}
	if options.prompts != nil {
		config.PasswordCallback = nil
		config.KeyboardInteractiveCallback = func(c ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
			return verdict(s.admits(c.User(), options.interview(ask)))
		}
	}
	for _, key := range hostKeys {
		config.AddHostKey(key)
	}
	address := listen(t, "127.0.0.1:0", func(conn net.Conn) { s.serveSSH(conn, config, options) })
	s.config.URL, s.config.HostKey = "sftp://"+address+"/~/"+folder, []string{publicLine(hostKeys[0])}
	return s
}

// interview returns the first answer, if all have been given. Like OpenSSH, it ends with a round that asks nothing.
func (o sftpOptions) interview(ask ssh.KeyboardInteractiveChallenge) (first string) {
	for _, prompt := range o.prompts {
		answers, err := ask("", "", []string{prompt}, []bool{false})
		if err != nil {
			return ""
		}
		o.heard(prompt, answers[0])
		first = cmp.Or(first, answers[0])
	}
	if _, err := ask("", "", nil, nil); err != nil {
		return ""
	}
	return first
}

func (s *site) serveSSH(conn net.Conn, config *ssh.ServerConfig, options sftpOptions) {
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for offered := range channels {
		channel, requests, err := offered.Accept()
		if err != nil {
			return
		}
		if request := <-requests; request == nil || request.Reply(request.Type == "subsystem", nil) != nil {
			return
		}
		if server, err := sftp.NewServer(&watchedChannel{Channel: channel, sftpOptions: options, site: s, conn: conn}, sftp.WithServerWorkingDirectory(s.root)); err == nil {
			_ = server.Serve()
		}
	}
}

// A watchedChannel tells the site of the SFTP packets that are its moments.
type watchedChannel struct {
	ssh.Channel
	sftpOptions
	site    *site
	conn    net.Conn
	packet  bytes.Buffer
	renamed atomic.Bool
}

func (c *watchedChannel) Read(p []byte) (int, error) {
	if c.packet.Len() > 0 {
		return c.packet.Read(p)
	}
	if _, err := io.CopyN(&c.packet, c.Channel, 4); err != nil {
		return 0, err
	}
	if _, err := io.CopyN(&c.packet, c.Channel, int64(binary.BigEndian.Uint32(c.packet.Bytes()))); err != nil {
		return 0, err
	}
	const read, write, rename, extended = 5, 6, 18, 200
	kind := c.packet.Bytes()[4]
	if kind == read && c.site.reach(reading) || kind == write && c.site.reach(writing) {
		return 0, errors.Join(io.EOF, c.conn.Close())
	}
	if kind == rename && c.objectStore && c.refusesFolder() {
		c.packet.Reset()
		return c.Read(p)
	}
	c.renamed.Store(kind == rename || kind == extended)
	return c.packet.Read(p)
}

func (c *watchedChannel) Write(p []byte) (int, error) {
	if c.renamed.Swap(false) && c.site.reach(decided) {
		return 0, errors.Join(io.EOF, c.conn.Close())
	}
	return c.Channel.Write(p)
}

// refusesFolder answers the packet, which is a rename, if that is of a folder.
func (c *watchedChannel) refusesFolder() bool {
	var request struct {
		ID       uint32
		From, To string
	}
	if ssh.Unmarshal(c.packet.Bytes()[5:], &request) != nil {
		return false
	}
	if info, err := os.Stat(filepath.Join(c.site.root, request.From)); err != nil || !info.IsDir() {
		return false
	}
	const status, unsupported = 101, 8
	answer := ssh.Marshal(struct {
		Kind              byte
		ID, Code          uint32
		Message, Language string
	}{Kind: status, ID: request.ID, Code: unsupported})
	_, err := c.Channel.Write(ssh.Marshal(struct{ Packet []byte }{answer}))
	return err == nil
}
