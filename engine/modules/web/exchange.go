package web

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"syscall"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"

	"countersign/engine/internal/imaging"
	"countersign/engine/internal/netguard"
	"countersign/store/scrub"
)

// An outgoing is one request.
type outgoing struct {
	method string
	to     address
	header http.Header
	body   string
	// scrubber masks the reply.
	scrubber *scrub.Scrubber
	via      netguard.Upstream
}

// A reply is one response, read as far as the limits allow.
type reply struct {
	from   address
	status int
	header http.Header
	// body is masked. The header and from are not, as a redirect needs them whole.
	body []byte
	// image is the body if that is a whole image. Masking would damage it.
	image    []byte
	scrubber *scrub.Scrubber
	// cut says why body is incomplete, if it is.
	cut error
}

var errBodyTooLarge = fmt.Errorf("only its first %d MiB were read", maxBodyBytes>>20)

// exchange sends out once and follows no redirect. On an error, sent says whether any
// of the request may have reached the server.
func exchange(ctx context.Context, g guard, out outgoing) (r *reply, sent bool, err error) {
	// The operator's proxy is the dialer's and not the transport's, or the guard would see only its address.
	// The transport is new and speaks HTTP/1 alone, as net/http retries on reused connections and on HTTP/2.
	transport := &http.Transport{
		DialContext:            netguard.Dialer{Allow: g, Upstream: out.via}.DialContext,
		Protocols:              new(http.Protocols),
		DisableKeepAlives:      true,
		DisableCompression:     true,
		TLSHandshakeTimeout:    connectTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
	transport.Protocols.SetHTTP1(true)
	defer transport.CloseIdleConnections()

	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, err := http.NewRequestWithContext(ctx, out.method, out.to.url.String(), strings.NewReader(out.body))
	if err != nil {
		return nil, false, errors.New("the URL is not valid")
	}
	req.Header.Set("User-Agent", "Countersign")
	req.Header.Set("Accept-Encoding", "gzip")
	maps.Copy(req.Header, out.header)
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, connected.Load(), networkError(err)
	}
	defer resp.Body.Close()
	r = &reply{from: out.to, status: resp.StatusCode, header: resp.Header, scrubber: out.scrubber}
	if !r.redirects() {
		if r.body, r.cut = readBody(resp); r.cut != nil {
			r.body = []byte(r.scrubber.Head(string(r.body)))
		} else {
			if imaging.Is(r.body) && !utf8.Valid(r.body) { // a text may start with "GIF89a"
				r.image = r.body
			}
			r.body = []byte(r.scrubber.Scrub(string(r.body)))
		}
	}
	return r, true, nil
}

// clip masks and then shortens something that the server chose.
func (r *reply) clip(s string, n int) string { return clip(r.scrubber.Scrub(s), n) }

// source is like [address.source], for an address that a redirect may have given.
func (r *reply) source() string {
	return r.clip(r.from.origin()+r.from.url.EscapedPath(), maxFieldBytes)
}

func readBody(resp *http.Response) (body []byte, cut error) {
	wire := &io.LimitedReader{R: resp.Body, N: maxBodyBytes + 1}
	var content io.Reader = wire
	switch encoding := strings.ToLower(resp.Header.Get("Content-Encoding")); {
	case resp.Body == http.NoBody, encoding == "", encoding == "identity":
	case encoding == "gzip", encoding == "x-gzip":
		unzipped, err := gzip.NewReader(wire)
		if err != nil {
			return nil, networkError(err)
		}
		content = unzipped
	default:
		return nil, errors.New("it is compressed with something other than gzip")
	}
	body, err := io.ReadAll(io.LimitReader(content, maxBodyBytes+1))
	switch {
	case len(body) > maxBodyBytes, wire.N == 0:
		return body[:min(len(body), maxBodyBytes)], errBodyTooLarge
	case err != nil:
		return body, networkError(err)
	}
	return body, nil
}

func (r *reply) redirects() bool {
	switch r.status {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return r.header.Get("Location") != ""
	}
	return false
}

// next returns where r redirects to, if g admits it.
func (r *reply) next(g guard) (address, error) {
	u, err := r.from.url.Parse(r.header.Get("Location"))
	if err != nil {
		return address{}, errors.New("the URL is not valid")
	}
	return g.admit(u.String())
}

// networkError describes a network failure in our own words. The original can quote the server, and name local
// addresses.
func networkError(err error) error {
	var (
		dns      *net.DNSError
		cert     *tls.CertificateVerificationError
		network  net.Error
		errno    syscall.Errno
		upstream *netguard.UpstreamError
	)
	switch {
	case errors.Is(err, netguard.ErrNotPublic):
		return errNotPublic
	case errors.As(err, &upstream):
		return upstream
	case errors.Is(err, context.Canceled):
		return context.Canceled
	case errors.As(err, &dns) && dns.IsNotFound:
		return errors.New("no host has this name; check its spelling")
	case errors.As(err, &dns):
		return errors.New("the host's name could not be looked up; try later")
	case errors.As(err, &cert):
		return errors.New("the server's TLS certificate is expired, untrusted or for another host; tell the operator")
	case errors.As(err, &network) && network.Timeout():
		return errors.New("the server took too long")
	case errors.As(err, &errno):
		return errno
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the server closed the connection early")
	case errors.As(err, new(tls.RecordHeaderError)):
		return errors.New("the server does not speak TLS on this port; check the scheme and the port")
	}
	return errors.New("the server's answer was not valid TLS, HTTP or gzip, or its headers were too large")
}

// decode returns the body of r as UTF-8, or a note in its place if it is not text.
func decode(r *reply) (text string, isHTML bool) {
	if len(r.body) == 0 {
		return "", false
	}
	declared := r.scrubber.Scrub(r.header.Get("Content-Type"))
	kind, _, _ := mime.ParseMediaType(declared) // a bad type is sniffed, like a missing one
	sniffed, _, _ := strings.Cut(http.DetectContentType(r.body), ";")
	if kind == "" {
		kind = sniffed
	}
	isHTML = kind == "text/html" || kind == "application/xhtml+xml"

	// Servers label text with all kinds of types, so any type that holds text is shown.
	if strings.HasPrefix(kind, "text/") || strings.HasSuffix(kind, "json") || strings.HasSuffix(kind, "xml") || strings.HasPrefix(sniffed, "text/") {
		if text = toUTF8(r.body, declared, isHTML, r.cut != nil); isHTML || !strings.ContainsRune(text, 0) {
			return r.scrubber.Scrub(text), isHTML
		}
	}
	return fmt.Sprintf("[This is binary content (%s, %d bytes read). It cannot be shown as text.]", clip(kind, 100), len(r.body)), false
}

// toUTF8 decodes a body by its byte order mark, its Content-Type or its <meta> element.
func toUTF8(body []byte, contentType string, isHTML, cut bool) string {
	encoding, name, certain := charset.DetermineEncoding(body, contentType)
	// Without a label the library guesses from the first kilobyte, and it heeds a <meta> even outside HTML.
	guessed := !certain && (name == "windows-1252" || !isHTML)
	whole := body
	if cut { // The last character may be incomplete. Trimming U+FFFD also trims invalid bytes.
		whole = bytes.TrimRight(body, "\ufffd")
	}
	if guessed && utf8.Valid(whole) {
		encoding = unicode.UTF8
	}
	if decoded, err := encoding.NewDecoder().Bytes(body); err == nil {
		body = decoded
	}
	return strings.TrimPrefix(strings.ToValidUTF8(string(body), "\ufffd"), "\ufeff")
}
