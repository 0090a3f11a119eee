package remote

import (
	"context"
	"net"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"countersign/engine/instance"
	"countersign/engine/internal/netguard/netguardtest"
	"countersign/engine/module"
	"countersign/engine/settings"
)

func checkTable(t *testing.T, lines string) error {
	file, err := settings.Parse("countersign.toml", []byte("[remotes.box]\n"+lines))
	require.NoError(t, err)
	var config Config
	_, err = file.Take(table, &config)
	require.NoError(t, err)
	home := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(home, "notes.txt"), []byte("no certificate"), 0o600))
	return Module{}.CheckConfig(module.ConfigContext{File: file, Tables: instance.Tables{&config}, Path: func(name string) string { return filepath.Join(home, name) }})
}

func TestAWrongSettingIsNamedWithItsLine(t *testing.T) {
	netguardtest.New(t)
	const login = "\nuser = 'bot'\npassword = 'secret:box'\n"
	const dav, sftp = "url = 'https://h/dav'" + login, "url = 'sftp://h'" + login
	for lines, want := range map[string]string{
		"url = 'ftp://h/a'" + login:                          ":2: remotes.box.url is plain FTP",
		"url = 'bot@h:reports'" + login:                      ":2: remotes.box.url must be an https://",
		"url = 'sftp://bot:hunter2@h/a'":                     "url must have no password",
		"url = 'sftp://root@h/a'" + login:                    "url names another account",
		"url = 'https://h/apps/files/?dir=/Reports'" + login: "not that of a web page",
		"url = 'sftp://h/Team #1'" + login:                   "%23",
		"url = 'sftp://h/100% done'" + login:                 "%25",
		"url = 'https://h/dav/../x'" + login:                 `without ".."`,
		"url = 'https:///dav'" + login:                       "the host is not valid",
		"url = 'http://" + netguardtest.Public + "'":         "only for loopback and private hosts",
		"url = 'ftps://h'":                                   "user is missing",
		"url = 'https://h'\nuser = 'bot'":                    "password is missing",
		"url = 'sftp://bot@h'":                               "or give private_key",
		"url = 'https://h'\nuser = 'bot:hunter2'":            ":3: remotes.box.user must be the account's name alone",
		dav + "host_key = 'x'":                               ":5: remotes.box.host_key is only for",
		dav + "public_links = true":                          "public_links is only for Nextcloud",
		dav + "public_link_days = 0":                         "from 1 to 365",
		dav + "implicit_tls = true":                          "implicit_tls is only for",
		dav + "ca_file = 'notes.txt'":                        "no certificate in PEM form",
		dav + "ca_file = 'none.pem'":                         "none.pem",
		sftp + "ca_file = 'notes.txt'":                       "ca_file is only for",
		sftp + "passphrase = 'hunter2'":                      "unlocks private_key",
		sftp + "private_key = 'id_ed25519'":                  `"file:PATH"`,
		sftp + "host_key = 'MD5:aa:bb:cc'":                   "host_key must be the server's public key",
		sftp + "host_key = 'ssh-ed25519 AAAAC3NzaC1lZDI1'":   "host_key must be the server's public key",
		sftp + "host_key = '@revoked h ssh-ed25519 AAAA'":    "@revoked",
	} {
		if err := checkTable(t, lines); assert.ErrorContains(t, err, want, lines) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
	for _, lines := range []string{dav, sftp, "url = 'sftp://h/srv/apps/files'" + login, "url = 'https://h/remote.php/webdav/apps/files'" + login, "url = 'http://127.0.0.1:8080'", "url = ' SFTP://bot@[::1]:2222/a/ '\nprivate_key = 'file:id'"} {
		assert.NoError(t, checkTable(t, lines), lines)
	}
}

func TestAnAddressNamesItsFolder(t *testing.T) {
	for address, want := range map[string]string{
		"sftp://h": ".", "sftp://h/": "/", "sftp://h/~": ".", "ftps://h/~/a b/": "a b", "sftp://h//srv/a%23b": "/srv/a#b", "https://h": "/", "https://h/~/a": "/~/a",
	} {
		at, err := Remote{URL: address}.parseURL()
		require.NoError(t, err)
		assert.Equal(t, want, at.folder, address)
	}
	for address, want := range map[string]string{
		"https://h/remote.php/dav/files/bot": "https://h /a", "https://h:443/next cloud/remote.php/webdav/R/": "https://h/next%20cloud /R/a",
		"https://h:8443/remote.php/dav/files/bot%40example.com/R/S": "https://h:8443 /R/S/a",
	} {
		at, err := Remote{URL: address}.parseURL()
		require.NoError(t, err)
		assert.Equal(t, want, at.site()+" "+at.accountPath("a"))
	}
}

func TestNoNameStartsAnSFTPPath(t *testing.T) {
	for _, name := range []string{"~root/a", "C:/a"} {
		assert.Equal(t, "./"+name, (&sftpFiles{folder: "."}).at(name))
		assert.Equal(t, "/"+name, (&sftpFiles{folder: "/"}).at(name))
	}
}

func TestWithoutRemotesThereIsNothing(t *testing.T) {
	sets := Module{}.Toolsets(nil, instance.Tables{new(Config)})
	require.Len(t, sets, 1)
	assert.True(t, sets[0].Implied && !sets[0].Default, "no agent can have it")
	assert.Empty(t, Module{}.Probe(t.Context(), module.Exam{Settings: &instance.Settings{}}))
}

func TestAPathStaysInTheFolderHoweverOftenItIsDecoded(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", ".", "..", "/", `\`, "%", "%25", "2e", "%2e", "2f", "%2F", "%5c", ";", " ", "\r", "%0a", "?", "#"})
	at := endpoint{scheme: "https", host: "h", port: "443", folder: "/dav/in"}
	rapid.Check(t, func(t *rapid.T) {
		name, err := cleanPath(strings.Join(rapid.SliceOfN(pieces, 0, 8).Draw(t, "path"), ""))
		if err != nil {
			return
		}
		address, err := url.Parse(at.urlOf(name))
		require.NoError(t, err)
		require.Equal(t, path.Join(at.folder, name), address.Path)
		for seen, i := address.Path, 0; err == nil && i < 5; i++ {
			require.False(t, strings.ContainsAny(seen, "\\\r\n"), seen)
			require.True(t, strings.HasPrefix(path.Clean(seen)+"/", "/dav/in/"), seen)
			seen, err = url.PathUnescape(seen)
		}
	})
}

func TestASilentServerIsGivenUpOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &wire{ctx: t.Context()}
		ours, theirs := net.Pipe()
		defer theirs.Close()
		conn, err := w.connect(func(context.Context, string, string) (net.Conn, error) { return ours, nil }, "")
		require.NoError(t, err)
		began := time.Now()
		_, err = conn.Read(make([]byte, 1))
		assert.Equal(t, idleTimeout, time.Since(began))
		assert.Equal(t, "the server took too long", (&session{server: &server{}, wire: w}).explain(err).cause)
	})
}
