package egress

import (
	"bufio"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"
)

const (
	// mostConnections are served at once. Chromium keeps to 32, and 256 more for WebSockets.
	mostConnections = 512
	headerTimeout   = 30 * time.Second
	// tlsHandshake is the first byte that a TLS client sends.
	tlsHandshake = 0x16
)

// KeyHash identifies the key with which the proxy answers for every site, as Chromium's list of trusted keys wants it.
func (p *Proxy) KeyHash() string { return p.keyHash }

func (p *Proxy) makeKey() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 0, 7), DNSNames: []string{"proxy.invalid"}}
	template.Subject.CommonName = "Countersign's proxy"
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	sum := sha256.Sum256(public)
	p.certificate, p.keyHash = tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key}, base64.StdEncoding.EncodeToString(sum[:])
	return err
}

// Serve implements sandbox.Proxy.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener) {
	defer p.pooled.CloseIdleConnections()
	opened := tunnels{Listener: listener, next: make(chan tunnel), done: ctx.Done()}
	server := &http.Server{
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:    log.New(io.Discard, "", 0), // its lines quote what pages have sent
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if t, is := conn.(tunnel); is {
				return context.WithValue(ctx, originKey{}, t.origin)
			}
			return ctx
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch origin, inTunnel := r.Context().Value(originKey{}).(string); {
			case r.Method != http.MethodConnect && inTunnel:
				p.serve(ctx, w, r, origin)
			case r.Method != http.MethodConnect:
				p.serve(ctx, w, r, "http://"+r.URL.Host)
			case inTunnel:
				w.WriteHeader(http.StatusMethodNotAllowed)
			default:
				p.openTunnel(w, r.URL.Host, opened)
			}
		}),
	}
	var serving sync.WaitGroup
	for _, each := range []net.Listener{netutil.LimitListener(listener, mostConnections), opened} {
		serving.Go(func() { _ = server.Serve(each) }) // it always ends in an error
	}
	<-ctx.Done()
	server.Close()
	serving.Wait()
}

type originKey struct{}

// A tunnel is a connection on which the browser believes that it talks to the origin.
type tunnel struct {
	net.Conn
	origin string
}

// openTunnel answers CONNECT without connecting anywhere, and has the requests inside it served like any other.
func (p *Proxy) openTunnel(w http.ResponseWriter, hostPort string, opened tunnels) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	_ = conn.SetDeadline(time.Now().Add(headerTimeout)) // it fails only if the next read does
	_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
	first, err := buffered.Peek(1)
	if err != nil || conn.SetDeadline(time.Time{}) != nil {
		conn.Close()
		return
	}
	t := tunnel{peeked{conn, buffered.Reader}, "http://" + hostPort} // an unencrypted WebSocket
	if first[0] == tlsHandshake {
		t = tunnel{tls.Server(t.Conn, &tls.Config{Certificates: []tls.Certificate{p.certificate}}), "https://" + hostPort}
	}
	select {
	case opened.next <- t:
	case <-opened.done:
		conn.Close()
	}
}

// peeked is a connection whose first bytes are in a buffer.
type peeked struct {
	net.Conn
	in *bufio.Reader
}

func (c peeked) Read(p []byte) (int, error) { return c.in.Read(p) }

// tunnels is a listener whose clients are the tunnels that were opened on another.
type tunnels struct {
	net.Listener
	next chan tunnel
	done <-chan struct{}
}

func (l tunnels) Accept() (net.Conn, error) {
	select {
	case t := <-l.next:
		return t, nil
	case <-l.done:
		return nil, net.ErrClosed
	}
}
