package remote

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"

	"countersign/channel"
	"countersign/engine/instance"
	"countersign/engine/internal/netguard"
	"countersign/engine/module"
	"countersign/store/text"
)

const (
	defaultLinkDays = 7
	mostLinkDays    = 365
	maxCABytes      = 1 << 20
	implicitTLSPort = "990"
)

var (
	validName = text.NewName(`[a-z0-9][a-z0-9_-]*`, 40)
	// nextcloudPath splits a WebDAV path into where Nextcloud is installed, and the folder in the account.
	nextcloudPath = text.Pattern(`^(.*?)/remote\.php/(?:dav/files/[^/]+|webdav)(/.*)?$`)
	// filesPage is where a browser shows a Nextcloud's files.
	filesPage = text.Pattern(`/apps/files(/|$)`)
)

// Config is the [remotes] table.
type Config map[string]Remote

// A Remote is one [remotes.NAME] table.
type Remote struct {
	URL      string         `toml:"url"`
	User     string         `toml:"user"`
	Password channel.Secret `toml:"password"`

	PrivateKey channel.Secret `toml:"private_key"`
	Passphrase channel.Secret `toml:"passphrase"`
	HostKey    []string       `toml:"host_key"`

	// CAFile holds the only certificates that are trusted for this remote. Empty means the system's.
	CAFile string `toml:"ca_file"`
	// ImplicitTLS is for an FTPS server that speaks TLS from the first byte. Nil means that port 990 does.
	ImplicitTLS *bool `toml:"implicit_tls"`

	PublicLinks bool `toml:"public_links"`
	// PublicLinkDays is how long a public link lasts. Nil means a week.
	PublicLinkDays *int `toml:"public_link_days"`
}

func configOf(tables instance.Tables) Config { return instance.Table[Config](tables) }

func (c Config) names() []string { return slices.Sorted(maps.Keys(c)) }

// NewConfig implements [module.Configurable].
func (Module) NewConfig() (string, any) { return table, new(Config) }

// CheckConfig implements [module.Configurable].
func (Module) CheckConfig(c module.ConfigContext) error {
	config := configOf(c.Tables)
	var errs []error
	for _, name := range config.names() {
		r := config[name]
		if r.CAFile != "" {
			r.CAFile = c.Path(r.CAFile)
		}
		config[name] = r
		errs = append(errs, c.File.Blame(table+"."+name, r.check(name)))
	}
	return errors.Join(errs...)
}

func wrong(key, format string, args ...any) error {
	return &channel.SettingError{Key: key, Reason: fmt.Sprintf(format, args...)}
}

func (r Remote) check(name string) error {
	if !validName.MatchString(name) {
		return errors.New("its name is part of a toolset's, so use up to 40 small letters, digits, - and _")
	}
	at, err := r.parseURL()
	if err != nil {
		return err
	}
	if err := cmp.Or(r.checkKeysApply(at), r.checkLogin(name, at)); err != nil {
		return err
	}
	if days := r.linkDays(); days < 1 || days > mostLinkDays {
		return wrong("public_link_days", "must be from 1 to %d, as every public link expires", mostLinkDays)
	}
	if _, err := parsePins(r.HostKey); err != nil {
		return wrong("host_key", "%v", err)
	}
	if _, err := r.roots(); err != nil {
		return wrong("ca_file", ": %v", err)
	}
	return nil
}

// checkKeysApply refuses a key that would be ignored, as its writer counts on it.
func (r Remote) checkKeysApply(at endpoint) error {
	const onlySFTP = "is only for an sftp:// address; remove it"
	switch isSFTP := at.scheme == "sftp"; {
	case !isSFTP && r.PrivateKey != "":
		return wrong("private_key", onlySFTP)
	case !isSFTP && r.HostKey != nil:
		return wrong("host_key", onlySFTP)
	case r.Passphrase != "" && r.PrivateKey == "":
		return wrong("passphrase", "unlocks private_key, which is not set; an account's own goes in password")
	case r.CAFile != "" && at.scheme != "https" && at.scheme != "ftps":
		return wrong("ca_file", "is only for an https:// or ftps:// address; remove it")
	case r.ImplicitTLS != nil && at.scheme != "ftps":
		return wrong("implicit_tls", "is only for an ftps:// address; remove it")
	case r.PublicLinks && !at.isNextcloud():
		return wrong("public_links", "is only for Nextcloud, whose url has /remote.php/dav/files/USER; remove it")
	}
	return nil
}

func (r Remote) checkLogin(name string, at endpoint) error {
	switch hasCredential := r.Password != "" || r.PrivateKey != ""; {
	case at.user == "" && (hasCredential || !at.isWebDAV()):
		return wrong("user", "is missing; give the name of the account on the server")
	case strings.ContainsFunc(at.user, unicode.IsControl), at.isWebDAV() && strings.Contains(at.user, ":"):
		return wrong("user", "must be the account's name alone; its password goes in password")
	case at.user != "" && !hasCredential && at.scheme == "sftp":
		return wrong("password", `is missing; give it like "secret:%s", or give private_key like "file:id_ed25519"`, name)
	case at.user != "" && !hasCredential:
		return wrong("password", "is missing; store it with `countersign secret set %s`, and write \"secret:%[1]s\"", name)
	case r.PrivateKey != "" && !strings.ContainsAny(string(r.PrivateKey), ":\n"): // neither a reference nor a key
		return wrong("private_key", `looks like a path; write it as "file:PATH"`)
	}
	return nil
}

func (r Remote) linkDays() int { return *cmp.Or(r.PublicLinkDays, new(defaultLinkDays)) }

// roots returns the certificates in ca_file, or nil for the system's. It reads them anew, as they may have been renewed.
func (r Remote) roots() (*x509.CertPool, error) {
	if r.CAFile == "" {
		return nil, nil
	}
	content, err := text.ReadFile(r.CAFile, maxCABytes)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(content)) {
		return nil, errors.New("the file has no certificate in PEM form; `openssl x509 -inform der -in FILE` converts one")
	}
	return pool, nil
}

// An endpoint is a remote's url, taken apart.
type endpoint struct {
	scheme, user string
	// host is as in a URL, and port is never empty.
	host, port string
	// folder is absolute, or relative to where the account starts.
	folder string
}

func defaultPort(scheme string) string {
	return cmp.Or(netguard.DefaultPort(scheme), map[string]string{"sftp": "22", "ftps": "21"}[scheme])
}

// parseURL never quotes the address, as a mistaken one may hold a credential.
func (r Remote) parseURL() (endpoint, error) {
	const example = `"https://cloud.example.com/remote.php/dav/files/bot/Reports" or "sftp://files.example.com/srv/reports"`
	u, err := url.Parse(strings.TrimSpace(r.URL))
	switch {
	case err == nil && u.Scheme == "ftp":
		return endpoint{}, wrong("url", "is plain FTP, which sends the password unencrypted; use ftps:// or sftp://")
	case errors.As(err, new(url.EscapeError)):
		return endpoint{}, wrong("url", "has a %% that encodes nothing; write it as %%25")
	case err != nil || defaultPort(u.Scheme) == "":
		return endpoint{}, wrong("url", "must be an https:// (WebDAV), sftp:// or ftps:// address, such as %s", example)
	case netguard.DefaultPort(u.Scheme) != "" && filesPage().MatchString(u.Path) && !nextcloudPath().MatchString(u.Path):
		return endpoint{}, wrong("url", "must be a folder's WebDAV, SFTP or FTPS address, such as %s, and not that of a web page", example)
	case strings.ContainsAny(r.URL, "?#"):
		return endpoint{}, wrong("url", "must be a folder's address, without ? or #; in a folder's name, write them as %%3F and %%23")
	}
	if _, given := u.User.Password(); given {
		return endpoint{}, wrong("url", "must have no password; put that in password")
	}
	host, port, err := netguard.Split(u.Host)
	if err != nil {
		return endpoint{}, wrong("url", ": %v", err)
	}
	user := strings.TrimSpace(r.User)
	at := endpoint{scheme: u.Scheme, user: cmp.Or(user, u.User.Username()), host: host, port: cmp.Or(port, defaultPort(u.Scheme))}
	at.folder = path.Clean("/" + u.Path)
	if below, found := strings.CutPrefix(at.folder+"/", "/~/"); !at.isWebDAV() && (found || u.Path == "") {
		at.folder = path.Clean(strings.Trim(below, "/"))
	}
	ip, notIP := netip.ParseAddr(u.Hostname())
	switch {
	case u.User.Username() != "" && u.User.Username() != at.user:
		return at, wrong("url", "names another account than user does; name it once")
	case strings.ContainsFunc(u.Path, unicode.IsControl) || slices.Contains(strings.Split(u.Path, "/"), ".."):
		return at, wrong("url", `must name its folder without ".." or control characters`)
	case at.scheme == "http" && notIP == nil && netguard.IsPublic(ip):
		return at, wrong("url", "is http://, which is only for loopback and private hosts; use https://")
	}
	return at, nil
}

func (e endpoint) hostPort() string { return e.host + ":" + e.port }

// origin leaves out a port that is the scheme's default.
func (e endpoint) origin() string {
	return e.scheme + "://" + strings.TrimSuffix(e.hostPort(), ":"+defaultPort(e.scheme))
}

func (e endpoint) isWebDAV() bool { return netguard.DefaultPort(e.scheme) != "" }

func (e endpoint) isNextcloud() bool { return e.isWebDAV() && nextcloudPath().MatchString(e.folder) }

func (e endpoint) kind() string {
	switch {
	case e.isNextcloud():
		return "Nextcloud"
	case e.isWebDAV():
		return "WebDAV"
	}
	return strings.ToUpper(e.scheme)
}

// urlOf returns the address of a path in the folder.
func (e endpoint) urlOf(name string) string {
	whole := path.Join(e.folder, name)
	if !path.IsAbs(whole) {
		whole = path.Join("/~", whole)
	}
	return e.origin() + escapePath(whole)
}

// identity changes whenever calls would reach another server, account or folder.
func (e endpoint) identity() string {
	if e.user == "" {
		return e.urlOf("")
	}
	return e.user + " at " + e.urlOf("")
}
