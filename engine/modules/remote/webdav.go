package remote

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"syscall"

	"countersign/engine/internal/netguard"
)

const maxHeaderBytes = 64 << 10

// webDAV speaks the few requests that are needed itself. The libraries for it follow redirects, create
// folders unasked, and take a listing that was cut off for a whole one.
type webDAV struct {
	*server
	wire      *wire
	transport *http.Transport
}

func openWebDAV(s *server, w *wire) (*webDAV, error) {
	config, err := s.tlsConfig()
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{TLSClientConfig: config, DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes}
	dial := dialDirectly
	switch {
	case s.scheme == "http":
		dial = (&net.Dialer{Timeout: connectTimeout, Control: s.refusePublic}).DialContext
	case s.via.URL != "": // the operator has chosen this host, so it may be private
		dial = netguard.Dialer{Allow: []string{s.hostPort()}, Upstream: s.via}.DialContext
	default:
		transport.Proxy = http.ProxyFromEnvironment
	}
	transport.DialContext = func(_ context.Context, _, address string) (net.Conn, error) {
		conn, err := w.connect(dial, address)
		if err != nil {
			return nil, err
		}
		return conn, nil
	}
	return &webDAV{server: s, wire: w, transport: transport}, nil
}

// refusePublic keeps plain HTTP off the internet, whatever the host's name resolves to at the moment.
func (s *server) refusePublic(_, resolved string, _ syscall.RawConn) error {
	if to, err := netip.ParseAddrPort(resolved); err != nil || netguard.IsPublic(to.Addr()) {
		return &problem{cause: "the host is public, and http:// is only for loopback and private hosts", remedy: "use https:// in " + s.key("url")}
	}
	return nil
}

// send makes one request. It uses no http.Client, so that no redirect is ever followed.
func (d *webDAV) send(method, address string, header http.Header, body *io.SectionReader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(d.wire.ctx, method, address, nil)
	if err != nil {
		return nil, err
	}
	if body != nil && body.Size() > 0 {
		req.Body, req.ContentLength = io.NopCloser(body), body.Size()
	}
	if header != nil {
		req.Header = header
	}
	req.Header.Set("User-Agent", "Countersign")
	if d.user != "" {
		req.SetBasicAuth(d.user, string(d.Password))
	}
	return d.transport.RoundTrip(req)
}

func textBody(content string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(content), 0, int64(len(content)))
}

// change makes a request whose answer says only whether it has worked.
func (d *webDAV) change(method, address string, header http.Header, body *io.SectionReader) error {
	resp, err := d.send(method, address, header, body)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK, http.StatusCreated, http.StatusNoContent:
		return nil
	}
	return d.refusal(resp.StatusCode)
}

// A doubt is an answer that leaves open whether the step was taken. Its text is our own.
type doubt string

func (d doubt) Error() string { return string(d) }

// refusal returns the error for an unwanted status.
func (d *webDAV) refusal(status int) error {
	said := func(cause, remedy string) error {
		return &problem{cause: fmt.Sprintf("%s (status %d)", cause, status), remedy: remedy}
	}
	switch {
	case status == http.StatusNotFound:
		return errMissing()
	case status == http.StatusForbidden:
		return errForbidden()
	case status == http.StatusUnauthorized && d.isNextcloud():
		return said("the server did not accept the login", "check "+d.key("user")+", and that "+d.key("password")+" is an app password")
	case status == http.StatusUnauthorized:
		return said("the server did not accept the login", "check "+d.key("user")+" and "+d.key("password")+", and that it takes basic authentication")
	case status == http.StatusPreconditionFailed:
		return errTargetChanged
	case status == http.StatusLocked:
		return said("it is locked, as someone may have it open", "try later")
	case status == http.StatusRequestEntityTooLarge, status == http.StatusInsufficientStorage:
		return said("the server has no room for a file of this size", "free some space there, or raise its limit")
	case status == http.StatusTooManyRequests:
		return said("the server has had too many requests", "try later")
	case status/100 == 3:
		return said("the server answered with a redirect, which is not followed", "set "+d.key("url")+" to the final address")
	case status/100 == 4:
		return said("the server refused the request", "check the name, and that "+d.key("url")+" is a WebDAV address")
	case status/100 == 5: // a gateway may have given up on a server that then went on
		return doubt(fmt.Sprintf("the server failed (status %d)", status))
	}
	return doubt(fmt.Sprintf("the answer is not one of WebDAV (status %d)", status))
}

func (d *webDAV) read(name string, to io.Writer) error {
	resp, err := d.send(http.MethodGet, d.urlOf(name), nil, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return d.refusal(resp.StatusCode)
	}
	_, err = io.Copy(to, resp.Body)
	return err
}

func (d *webDAV) write(name string, content *io.SectionReader) error {
	return d.change(http.MethodPut, d.urlOf(name), nil, content)
}

// writeOver is for Nextcloud, which honours If-Match and itself replaces a file only with a whole upload.
func (d *webDAV) writeOver(name string, content *io.SectionReader, old *entry) error {
	return d.change(http.MethodPut, d.urlOf(name), http.Header{"If-Match": {old.etag}}, content)
}

func (d *webDAV) mkdir(name string) error {
	temp := d.folderURL(tempBeside(name))
	if err := d.change("MKCOL", temp, nil, nil); err != nil {
		return err
	}
	err := d.change("MOVE", temp, http.Header{"Destination": {d.folderURL(name)}, "Overwrite": {"F"}}, nil)
	if err != nil {
		_ = d.change(http.MethodDelete, temp, nil, nil) // the first error is the one to report
	}
	return err
}

func (d *webDAV) rename(from, to string, old *entry) error {
	header := http.Header{"Destination": {d.urlOf(to)}, "Overwrite": {"F"}}
	if old != nil {
		header.Set("Overwrite", "T")
	}
	return d.change("MOVE", d.urlOf(from), header, nil)
}

func (d *webDAV) remove(name string) error {
	return d.change(http.MethodDelete, d.urlOf(name), nil, nil)
}
