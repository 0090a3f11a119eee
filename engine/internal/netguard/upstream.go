package netguard

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"countersign/channel"
)

// maxAnswerBytes limits a proxy's answer to CONNECT.
const maxAnswerBytes = 16 << 10

// Upstream is the [proxy] table: the operator's HTTP proxy. The zero value means none.
type Upstream struct {
	URL      string         `toml:"url"`
	User     string         `toml:"user"`
	Password channel.Secret `toml:"password"`
}

// An UpstreamError says in our own words why the operator's proxy gave no connection. Both parts are phrases.
type UpstreamError struct{ Cause, Remedy string }

func (e *UpstreamError) Error() string { return e.Cause + "; " + e.Remedy }

// Check returns a [*channel.SettingError] for what is wrong. It quotes no value, as a mistaken one may hold a credential.
func (u Upstream) Check() error {
	refuse := func(key, reason string) error { return &channel.SettingError{Key: key, Reason: reason} }
	switch parsed, err := url.Parse(u.URL); {
	case u == Upstream{}:
		return nil
	case err != nil || DefaultPort(parsed.Scheme) == "" || Check(parsed.Host) != nil:
		return refuse("url", `must be an http or https address, such as "http://proxy.example.com:3128"`)
	case parsed.User != nil:
		return refuse("url", "must have no user or password; put them in proxy.user and proxy.password")
	case strings.Trim(parsed.Path, "/") != "" || strings.ContainsAny(u.URL, "?#"):
		return refuse("url", "must end after the host and port; a PAC file cannot be used")
	case u.User == "" && u.Password != "":
		return refuse("user", "is missing; give the name that goes with proxy.password")
	case u.User != "" && u.Password == "":
		return refuse("password", `is missing; give it like "secret:proxy"`)
	case strings.Contains(u.User, ":"):
		return refuse("user", "cannot hold a colon; put the password in proxy.password")
	}
	return nil
}

// Dial connects to the proxy itself. Its error is an [*UpstreamError].
func (u Upstream) Dial(ctx context.Context) (net.Conn, error) {
	unreachable := &UpstreamError{"the operator's proxy cannot be reached, or its certificate is not trusted", "check proxy.url, and that the proxy is running"}
	parsed, err := url.Parse(u.URL)
	if err != nil {
		return nil, unreachable
	}
	dial := new(net.Dialer).DialContext
	if parsed.Scheme == "https" {
		dial = new(tls.Dialer).DialContext
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), DefaultPort(parsed.Scheme))))
	if err != nil {
		return nil, unreachable
	}
	return conn, nil
}

// connect opens a tunnel to "host:port".
func (u Upstream) connect(ctx context.Context, to string) (net.Conn, error) {
	conn, err := u.Dial(ctx)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	status, err := u.ask(conn, to)
	switch inTime := stop(); {
	case err != nil || !inTime:
		err = &UpstreamError{"the operator's proxy gave no valid answer in time", "try later, or check proxy.url"}
	case status == http.StatusProxyAuthRequired:
		err = &UpstreamError{"the operator's proxy did not accept the credential (status 407)", "check proxy.user and proxy.password"}
	case status/100 != 2:
		err = &UpstreamError{
			fmt.Sprintf("the operator's proxy did not connect (status %d)", status),
			"the host may be down, or the proxy does not allow CONNECT to its address and port",
		}
	default:
		return conn, nil
	}
	conn.Close()
	return nil, err
}

// ask sends CONNECT and returns the answer's status.
func (u Upstream) ask(conn net.Conn, to string) (int, error) {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: to}, Host: to, Header: http.Header{"User-Agent": {"Countersign"}}}
	if u.User != "" {
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(u.User+":"+string(u.Password))))
	}
	if err := req.Write(conn); err != nil {
		return 0, err
	}
	// In HTTP and TLS the client speaks first, so nothing follows the answer that the buffer could swallow.
	resp, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxAnswerBytes)), req) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, nil
}
