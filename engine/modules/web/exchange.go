package web

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"countersign/engine/internal/document"
	"countersign/engine/internal/download"
	"countersign/engine/internal/imaging"
	"countersign/engine/internal/netguard"
	"countersign/engine/internal/weburl"
	"countersign/store/scrub"
)

// An outgoing is one request.
type outgoing struct {
	method string
	to     weburl.Address
	header http.Header
	body   string
	// scrubber masks the reply.
	scrubber *scrub.Scrubber
	via      netguard.Upstream
	// takesDocument lets the reply be a document, which has a higher limit.
	takesDocument bool
	// saveTo, if set, gets the body of a successful reply, as it is.
	saveTo io.Writer
}

// A reply is one response, read as far as the limits allow.
type reply struct {
	from   weburl.Address
	status int
	header http.Header
	// body is masked. The header and from are not, as a redirect needs them whole.
	body []byte
	// image is the body if that is a whole image. Masking would damage it.
	image []byte
	// document is the body, likewise, if that may be a PDF or an Office file.
	document []byte
	scrubber *scrub.Scrubber
	// cut says why body is incomplete, if it is.
	cut error
}

var errBodyTooLarge = fmt.Errorf("only its first %d MiB were read", maxBodyBytes>>20)

// exchange sends out once and follows no redirect. On an error, sent says whether any
// of the request may have reached the server.
func exchange(ctx context.Context, g weburl.Guard, out outgoing) (r *reply, sent bool, err error) {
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
	req, err := http.NewRequestWithContext(ctx, out.method, out.to.URL.String(), strings.NewReader(out.body))
	if err != nil {
		return nil, false, errors.New("the URL is not valid")
	}
	req.Header.Set("User-Agent", "Countersign")
	req.Header.Set("Accept-Encoding", "gzip")
	maps.Copy(req.Header, out.header)
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, connected.Load(), weburl.NetworkError(err)
	}
	defer resp.Body.Close()
	r = &reply{from: out.to, status: resp.StatusCode, header: resp.Header, scrubber: out.scrubber}
	if !r.redirects() {
		r.cut = r.readBody(resp, out)
	}
	return r, true, nil
}

// readBody takes in the response's body, and says why that is incomplete, if it is.
func (r *reply) readBody(resp *http.Response, out outgoing) error {
	wire := &io.LimitedReader{R: resp.Body, N: download.MaxBytes + 1}
	unzipped, err := unzip(resp, wire)
	if err != nil {
		return err
	}
	content := bufio.NewReader(unzipped)
	copyAtMost := func(to io.Writer, limit int64, tooLarge error) error {
		n, err := io.Copy(to, io.LimitReader(content, limit+1))
		if n > limit || wire.N <= download.MaxBytes-limit {
			return tooLarge
		}
		return err
	}
	succeeded := r.status/100 == 2
	if out.saveTo != nil && succeeded {
		if resp.ContentLength > download.MaxBytes {
			return errDownloadTooLarge
		}
		return copyAtMost(out.saveTo, download.MaxBytes, errDownloadTooLarge)
	}
	var body bytes.Buffer
	if head, _ := content.Peek(512); out.takesDocument && succeeded && document.MayBe(head) { // an error comes again below
		err := copyAtMost(&body, document.MaxBytes, document.ErrTooLarge)
		r.document = body.Bytes()
		return err
	}
	if err := copyAtMost(&body, maxBodyBytes, errBodyTooLarge); err != nil {
		r.body = []byte(r.scrubber.Head(string(body.Bytes()[:min(body.Len(), maxBodyBytes)])))
		return err
	}
	if imaging.Is(body.Bytes()) && !utf8.Valid(body.Bytes()) { // a text may start with "GIF89a"
		r.image = body.Bytes()
	}
	r.body = []byte(r.scrubber.Scrub(body.String()))
	return nil
}

// clip masks and then shortens something that the server chose.
func (r *reply) clip(s string, n int) string { return clip(r.scrubber.Scrub(s), n) }

// source is like [weburl.Address.Source], for an address that a redirect may have given.
func (r *reply) source() string {
	return r.clip(r.from.Origin()+r.from.URL.EscapedPath(), maxFieldBytes)
}

// unzip returns the content of a response whose body is read from wire.
func unzip(resp *http.Response, wire io.Reader) (io.Reader, error) {
	switch encoding := strings.ToLower(resp.Header.Get("Content-Encoding")); {
	case resp.Body == http.NoBody, encoding == "", encoding == "identity":
		return &networkReader{from: wire}, nil
	case encoding == "gzip", encoding == "x-gzip":
		unzipped, err := gzip.NewReader(wire)
		if err != nil {
			return nil, weburl.NetworkError(err)
		}
		return &networkReader{from: unzipped}, nil
	}
	return nil, errors.New("it is compressed with something other than gzip")
}

// A networkReader fails with a [weburl.NetworkError], and then with the same one at every read.
type networkReader struct {
	from io.Reader
	err  error
}

func (r *networkReader) Read(p []byte) (n int, _ error) {
	if r.err == nil {
		if n, r.err = r.from.Read(p); r.err != nil && !errors.Is(r.err, io.EOF) {
			r.err = weburl.NetworkError(r.err)
		}
	}
	return n, r.err
}

func (r *reply) redirects() bool {
	switch r.status {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return r.header.Get("Location") != ""
	}
	return false
}

// next returns where r redirects to, if g admits it.
func (r *reply) next(g weburl.Guard) (weburl.Address, error) {
	u, err := r.from.URL.Parse(r.header.Get("Location"))
	if err != nil {
		return weburl.Address{}, errors.New("the URL is not valid")
	}
	return g.Admit(u.String())
}
