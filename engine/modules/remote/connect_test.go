package remote_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"countersign/approvals"
	"countersign/channel"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/internal/netguard/netguardtest"
	"countersign/engine/modules/remote"
	"countersign/store/health"
)

func TestDoctorNamesWhatIsWrong(t *testing.T) {
	for name, s := range map[string]*site{
		"webdav": newWebDAV(t, nil), "sftp": newSFTP(t, newKey(t, "ed25519")), "ftps": newFTPS(t, ftpOptions{}), "implicit": newFTPS(t, ftpOptions{implicit: true}),
	} {
		t.Run(name, func(t *testing.T) {
			expect := func(want string, change func(*remote.Remote)) {
				t.Helper()
				config := s.config
				change(&config)
				result := probe(t, config)
				assert.Equal(t, health.Fail, result.Status, want)
				assert.Regexp(t, want, result.Detail+" "+result.Remedy)
				assert.NotContains(t, result.Detail, "deploy", "the server's own words")
			}
			if name != "sftp" {
				expect("certificate.*remotes.box.ca_file", func(r *remote.Remote) { r.CAFile = "" })
				expect("certificate", func(r *remote.Remote) { r.URL = strings.Replace(r.URL, "127.0.0.1", "localhost", 1) })
				assert.Zero(t, s.loginsTried())
			}
			expect("did not accept the login.*remotes.box.user", func(r *remote.Remote) { r.Password = "another" })
			expect("did not accept the login.*remotes.box.user", func(r *remote.Remote) { r.User = "root" })
			expect("no folder.*remotes.box.url", func(r *remote.Remote) { r.URL += "2" })
			assert.Equal(t, health.OK, probe(t, s.config).Status)
			assert.Contains(t, probe(t, s.config, func(s *instance.Settings) { s.Agents = nil }).Remedy, `Add "remote:box" to tools`)
		})
	}
}

func TestEachFormOfAHostKeyIsTakenForEachOfTheServersKeys(t *testing.T) {
	keys := []ssh.Signer{newKey(t, "rsa"), newKey(t, "ecdsa"), newKey(t, "ed25519")}
	s, retired := newSFTP(t, keys...), publicLine(newKey(t, "ed25519"))
	for _, key := range keys {
		line, fingerprint := publicLine(key), ssh.FingerprintSHA256(key.PublicKey())
		for _, form := range [][]string{
			{line}, {line + " root@files\r\n"}, {"[files.example.com]:2222,10.0.0.5 " + line}, {"|1|c2FsdHNhbHRzYWx0c2FsdHNhbHQ=|aGFzaGhhc2hoYXNoaGFzaGhhc2g= " + line},
			{"# files:22 SSH-2.0-OpenSSH_9.2\nfiles " + retired + "\nfiles " + line + "\n"}, {strings.Fields(line)[1]}, {retired, line},
			{fingerprint}, {" " + fingerprint + "="}, {"256 " + fingerprint + " root@files (ED25519)"}, {"ED25519 key fingerprint is " + fingerprint + "."},
		} {
			s.config.HostKey = form
			assert.Equal(t, health.OK, probe(t, s.config).Status, form)
		}
	}
}

func TestAMissingOrChangedHostKeyIsRefusedWithTheLineToPaste(t *testing.T) {
	key := newKey(t, "ed25519")
	s := newSFTP(t, key, newKey(t, "ecdsa"))
	var line string
	for _, pins := range [][]string{nil, {publicLine(newKey(t, "ed25519"))}, {publicLine(newKey(t, "rsa"))}, {ssh.FingerprintSHA256(newKey(t, "ecdsa").PublicKey())}} {
		s.config.HostKey = pins
		result := probe(t, s.config)
		assert.Contains(t, result.Detail, "ssh-ed25519 key "+ssh.FingerprintSHA256(key.PublicKey()))
		assert.Equal(t, pins != nil, strings.Contains(result.Detail, "posing as the server"))
		line = regexp.MustCompile(`host_key = "(.*)" under \[remotes.box]`).FindStringSubmatch(result.Remedy)[1]
	}
	inWorld(t, s, func(t *testing.T, w *world) { assert.Contains(t, w.call("remote_list"), line) })
	assert.Zero(t, s.loginsTried())
	s.config.HostKey = []string{line}
	assert.Equal(t, health.OK, probe(t, s.config).Status)
}

func TestAPrivateKeyLogsIn(t *testing.T) {
	key := newKey(t, "ed25519")
	config := newSFTP(t, key).config
	open, err := ssh.MarshalPrivateKey(accountKey, "")
	require.NoError(t, err)
	locked, err := ssh.MarshalPrivateKeyWithPassphrase(accountKey, "", []byte("a passphrase"))
	require.NoError(t, err)
	for _, c := range []struct{ key, passphrase, want string }{
		{string(pem.EncodeToMemory(open)), "", "the login works"},
		{strings.TrimSpace(strings.ReplaceAll(string(pem.EncodeToMemory(open)), "\n", "\r\n")), "", "the login works"},
		{string(pem.EncodeToMemory(locked)), "a passphrase", "the login works"},
		{string(pem.EncodeToMemory(locked)), "", "is locked"},
		{publicLine(key), "", "not a private key"},
	} {
		config.Password, config.PrivateKey, config.Passphrase = "", channel.Secret(c.key), channel.Secret(c.passphrase)
		assert.Contains(t, probe(t, config).Detail, c.want)
	}
}

func TestAFileThatIsReplacedOverSFTPKeepsItsMode(t *testing.T) {
	inWorld(t, newSFTP(t, newKey(t, "ed25519")), func(t *testing.T, w *world) {
		w.site.put("a.txt", "old")
		w.upload("a.txt", "new", "overwrite", true)
		assert.Contains(t, w.press("Approve"), "Uploaded")
		info, err := os.Stat(w.site.path("a.txt"))
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode())
	})
}

func TestFTPIsNeverUnprotectedAndStaysOnItsHost(t *testing.T) {
	plain := newFTPS(t, ftpOptions{withoutTLS: true})
	assert.Contains(t, probe(t, plain.config).Detail, "did not offer TLS")
	assert.Zero(t, plain.loginsTried())
	assert.Contains(t, probe(t, newFTPS(t, ftpOptions{withoutProtection: true}).config).Detail, "will not encrypt transfers")
	var visits atomic.Int32
	assert.Equal(t, health.OK, probe(t, newFTPS(t, ftpOptions{elsewhere: func() { visits.Add(1) }}).config).Status)
	assert.Zero(t, visits.Load())
}

func TestAnFTPListingIsNotTakenAtItsWord(t *testing.T) {
	inWorld(t, newFTPS(t, ftpOptions{}), func(t *testing.T, w *world) {
		w.site.put("hidden.txt", "theirs")
		assert.Contains(t, w.upload("hidden.txt", "ours"), "is not listed as a regular file")
		require.NoError(t, syscall.Mkfifo(w.site.path("pipe"), 0o600))
		assert.Contains(t, w.call("remote_list"), "[Left out: 1 name", "a line that cannot be read is not dropped silently")

		require.NoError(t, os.Symlink("..", w.site.path("up")))
		w.site.put("a\r\ndrwx------ 1 0 0 1 Jan 01  2000 up", "")
		assert.Contains(t, w.call("remote_list", "path", "up"), "is not listed as a regular file")
	})
}

func TestWebDAVGoesThroughTheProxyAndPlainHTTPStaysPrivate(t *testing.T) {
	s := newWebDAV(t, nil)
	internet := netguardtest.New(t)
	internet.Name("example.com", netguardtest.Public) // the name in the test server's certificate
	direct, err := url.Parse(s.config.URL)
	require.NoError(t, err)
	public := listen(t, netguardtest.Public+":0", func(conn net.Conn) {
		if behind, err := new(net.Dialer).DialContext(t.Context(), "tcp", direct.Host); err == nil {
			defer behind.Close()
			go io.Copy(conn, behind) //nolint:errcheck // either side may end it
			_, _ = io.Copy(behind, conn)
		}
	})
	host := strings.Replace(public, netguardtest.Public, "example.com", 1)
	s.config.URL = strings.Replace(s.config.URL, direct.Host, host, 1)
	proxy := internet.Proxy()
	assert.Equal(t, health.OK, probe(t, s.config, func(s *instance.Settings) { SetTable(s, proxy) }).Status)
	assert.Contains(t, internet.Tunnels(), host)

	var requests atomic.Int32
	count := func(w http.ResponseWriter, _ *http.Request) { requests.Add(1); w.WriteHeader(http.StatusUnauthorized) }
	config := remote.Remote{URL: "http://example.com" + internet.Serve(netguardtest.Public, count), User: user, Password: password}
	assert.Contains(t, probe(t, config).Detail, "http:// is only for loopback and private hosts")
	assert.Zero(t, requests.Load())
	config.URL = "http://" + netguardtest.Private + internet.Serve(netguardtest.Private, count)
	assert.Contains(t, probe(t, config).Detail, "did not accept the login")
}

func multistatus(hrefs ...string) string {
	answer := `<multistatus xmlns="DAV:">`
	for _, href := range hrefs {
		answer += "<response><href>" + href + "</href><propstat><prop><getcontentlength>1</getcontentlength></prop><status>HTTP/1.1 200 OK</status></propstat></response>"
	}
	return answer + "</multistatus>"
}

func TestAWebDAVServerCannotSteerTheClient(t *testing.T) {
	const self = "/dav/Team%20Reports/"
	var listing atomic.Value
	var strays atomic.Int32
	s := newWebDAV(t, func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case !strings.HasPrefix(r.URL.EscapedPath(), self):
			strays.Add(1)
		case strings.HasSuffix(r.URL.Path, "/dir"):
			http.Redirect(w, r, self+"dir/", http.StatusMovedPermanently)
		case r.Method == http.MethodGet:
			http.Redirect(w, r, "/dav/outside.txt", http.StatusFound)
		case r.Method == "MOVE":
			w.WriteHeader(http.StatusGatewayTimeout)
		case r.Header.Get("Depth") == "1":
			w.WriteHeader(http.StatusMultiStatus)
			fmt.Fprint(w, listing.Load())
		default:
			return false
		}
		return true
	})
	inWorld(t, s, func(t *testing.T, w *world) {
		s.put("dir/a.txt", "a")
		assert.Contains(t, w.call("remote_get", "path", "dir/a.txt"), "a redirect, which is not followed")

		whole := multistatus("https://files.example"+self+"b%20c.txt", self, self+"../outside.txt", self+"%2e%2e/outside.txt", self+"x%2Fy", self+"line%0Abreak", self+"50% #1")
		listing.Store(whole)
		assert.Contains(t, w.call("remote_list"), "\n\n50% #1 (1 byte)\nb c.txt (1 byte)\n[Left out: 4 names")
		listing.Store(strings.TrimSuffix(whole, "</multistatus>"))
		assert.Contains(t, w.call("remote_list", "path", "/"), "Error: box:/: the connection was lost")
		listing.Store(multistatus("/elsewhere/", "/elsewhere/a"))
		assert.Contains(t, w.call("remote_list", "path", "."), "listed another folder")
		listing.Store(strings.Repeat("<!---->", 5<<20))
		assert.Contains(t, w.call("remote_list", "path", "dir"), "over 32 MiB")

		w.upload("b.txt", "b")
		assert.Contains(t, w.press("Approve"), "status 504")
		assert.Equal(t, approvals.Unknown, w.Proposal("p1").State)
		assert.Zero(t, strays.Load())
	})
}

func TestWebDAVItselfRefusesToRenameOverANewcomer(t *testing.T) {
	var s *site
	s = newWebDAV(t, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == "MOVE" {
			s.put("a.txt", "a colleague's")
		}
		return false
	})
	inWorld(t, s, func(t *testing.T, w *world) {
		w.upload("a.txt", "ours")
		assert.Contains(t, w.press("Approve"), "appeared or changed")
		assert.Equal(t, map[string]string{"a.txt": "a colleague's"}, s.files())
	})
}
