package client

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
)

// A Dialect is a kind of database, by the name that a model is told.
type Dialect string

// The dialects.
const (
	Postgres Dialect = "PostgreSQL"
	MySQL    Dialect = "MySQL or MariaDB"
	SQLite   Dialect = "SQLite"
)

// The values of sslmode, with the meanings that libpq gives them.
const (
	tlsOff        = "disable"
	tlsUnverified = "require"
	tlsChainOnly  = "verify-ca"
	tlsVerified   = "verify-full"
)

var (
	dialects = map[string]Dialect{"postgres": Postgres, "postgresql": Postgres, "mysql": MySQL, "mariadb": MySQL, "sqlite": SQLite, "sqlite3": SQLite}
	// mysqlModes are MySQL's names for the values of sslmode.
	mysqlModes = map[string]string{"disabled": tlsOff, "required": tlsUnverified, "verify_ca": tlsChainOnly, "verify_identity": tlsVerified}
)

// A Target is a database, and the account with which it is reached.
type Target struct {
	Dialect Dialect
	// Path is the file of an SQLite database, which has none of the other fields.
	Path string
	// Socket, if set, replaces Host.
	Host, Socket             string
	Port                     int
	Database, User, Password string
	TLSMode, RootCert        string
	ChannelBinding           string
}

// Parse reads a URL, and resolves its paths with the function. An error continues a sentence that starts
// with the setting's key. It quotes no part of the URL, as a mistyped one can have its password anywhere.
func Parse(text string, resolve func(path string) string) (Target, error) {
	scheme, rest, _ := strings.Cut(text, ":")
	t := Target{Dialect: dialects[strings.ToLower(scheme)]}
	switch t.Dialect {
	case "":
		return t, errors.New("must be postgres://USER:PASSWORD@HOST/DATABASE, the same with mysql://, or sqlite:PATH")
	case SQLite:
		return t, t.readPath(rest, resolve)
	}
	u, err := url.Parse(text)
	if err != nil || u.Opaque != "" || strings.Contains(text, "#") || strings.Contains(u.EscapedPath()+u.RawQuery, "@") {
		return t, errors.New("is not a URL such as postgres://USER:PASSWORD@HOST:PORT/DATABASE; in a password, write % as %25, / as %2F, ? as %3F, # as %23 and a space as %20")
	}
	if err := t.readAddress(u); err != nil {
		return t, err
	}
	if err := t.readParameters(u.RawQuery, resolve); err != nil {
		return t, err
	}
	return t, t.complete()
}

func (t *Target) readPath(path string, resolve func(string) string) error {
	switch path = strings.TrimSpace(path); {
	case path == "" || path == ":memory:":
		return errors.New("names no file; write it like sqlite:/srv/shop.db")
	case strings.Contains(path, "?"):
		return errors.New("takes no parameters after the path of an SQLite file; remove the ? and what follows it")
	}
	t.Path = resolve(strings.TrimPrefix(path, "//"))
	return nil
}

func (t *Target) readAddress(u *url.URL) error {
	t.Host, t.Database, t.User = strings.ToLower(u.Hostname()), strings.Trim(u.Path, "/"), u.User.Username()
	t.Password, _ = u.User.Password()
	usual := map[Dialect]string{Postgres: "5432", MySQL: "3306"}[t.Dialect]
	port, err := strconv.ParseUint(cmp.Or(u.Port(), usual), 10, 16)
	switch t.Port = int(port); {
	case err != nil || port == 0:
		return errors.New("has a port that is not from 1 to 65535")
	case strings.Contains(u.Host, ","):
		return errors.New("names several hosts; keep one")
	case t.User == "":
		return errors.New("names no user; put USER:PASSWORD@ before the host")
	case t.Database == "":
		return errors.New("names no database; put /DATABASE after the host")
	}
	return nil
}

// readParameters refuses those that it does not know. A driver's own could switch off a guard, as multiStatements does.
func (t *Target) readParameters(query string, resolve func(string) string) error {
	values, err := url.ParseQuery(query)
	if err != nil {
		return errors.New("has parameters that are not NAME=VALUE, joined by &")
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch value := values.Get(name); {
		case len(values[name]) > 1:
			return errors.New("has a parameter twice; keep one")
		case name == "sslmode" || name == "ssl-mode":
			t.TLSMode = cmp.Or(mysqlModes[strings.ToLower(value)], strings.ToLower(value))
		case name == "sslrootcert" && value == "system":
		case name == "sslrootcert" || name == "ssl-ca":
			t.RootCert = resolve(value)
		case (name == "socket" || name == "host") && strings.HasPrefix(value, "/"):
			t.Socket = value
		case name == "channel_binding" && t.Dialect == Postgres && slices.Contains([]string{"disable", "prefer", "require"}, value):
			t.ChannelBinding = value
		default:
			return errors.New("has a parameter that is not supported; keep only sslmode, sslrootcert, socket=/PATH and, for PostgreSQL, channel_binding")
		}
	}
	return nil
}

// complete chooses the TLS mode, and checks what depends on several parts.
func (t *Target) complete() error {
	switch {
	case t.TLSMode == "" && t.isLocal() && t.RootCert == "":
		t.TLSMode = tlsOff
	case t.TLSMode == "":
		t.TLSMode = tlsVerified
	case t.TLSMode == tlsUnverified && t.RootCert != "": // as in libpq
		t.TLSMode = tlsChainOnly
	}
	switch {
	case t.Host == "" && t.Socket == "":
		return errors.New("names no host; put one after the @, or add ?socket=/PATH")
	case !slices.Contains([]string{tlsOff, tlsUnverified, tlsChainOnly, tlsVerified}, t.TLSMode):
		return errors.New("has an sslmode that is not verify-full, verify-ca, require or disable; none falls back to plain text")
	case t.TLSMode == tlsChainOnly && t.RootCert == "":
		return errors.New("has sslmode=verify-ca, which would take any public certificate; add sslrootcert=FILE")
	}
	return nil
}

func (t Target) isLocal() bool {
	ip, err := netip.ParseAddr(t.Host)
	return t.Socket != "" || t.Host == "localhost" || err == nil && ip.IsLoopback()
}

// Exposure says how the connection is open to others on the network, or returns "".
func (t Target) Exposure() string {
	if t.isLocal() {
		return ""
	}
	return map[string]string{tlsOff: "is not encrypted", tlsUnverified: "does not check the server's certificate"}[t.TLSMode]
}

// String names the database and the account, without the password.
func (t Target) String() string {
	if t.Dialect == SQLite {
		return t.Path
	}
	return fmt.Sprintf("%s at %s as %s", t.Database, t.address(), t.User)
}

// GoString keeps the password out of what fmt prints with %#v.
func (t Target) GoString() string { return t.String() }

func (t Target) address() string {
	return cmp.Or(t.Socket, net.JoinHostPort(t.Host, strconv.Itoa(t.Port)))
}

// tlsConfig returns nil for a connection without TLS.
func (t Target) tlsConfig() (*tls.Config, error) {
	if t.TLSMode == tlsOff || t.Socket != "" {
		return nil, nil
	}
	config := &tls.Config{ServerName: t.Host, InsecureSkipVerify: t.TLSMode != tlsVerified}
	if t.RootCert != "" {
		pem, err := os.ReadFile(t.RootCert)
		if config.RootCAs = x509.NewCertPool(); err != nil || !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("its sslrootcert cannot be used: %w", cmp.Or(err, errors.New("the file holds no certificate in PEM")))
		}
	}
	if t.TLSMode == tlsChainOnly {
		config.VerifyConnection = func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
			for _, certificate := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(certificate)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		}
	}
	return config, nil
}
