package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"

	"countersign/engine/internal/netguard"
)

const (
	// tlsHandshake is the first byte that a TLS client sends.
	tlsHandshake = 0x16

	errOtherName     = refusal("its TLS greeting named another host than the tunnel did")
	errOtherProtocol = refusal("the proxy carries only HTTP and TLS")
)

// tunnel serves CONNECT. Many sites can share one address, so the name that the client gives inside
// the tunnel must be the target's too.
func (p *Proxy) tunnel(ctx context.Context, client peer, server *idleConn, to target) {
	if _, err := io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return
	}
	client.expectHead()
	first, err := client.in.Peek(1)
	if err != nil {
		return
	}
	if first[0] != tlsHandshake {
		req, err := http.ReadRequest(client.in)
		if err != nil || req.Method == http.MethodConnect {
			p.record(to.written, errOtherProtocol)
			return
		}
		if p.refusesPlain(ctx, to) {
			p.record(to.written, errUnencrypted)
			return
		}
		forward(client, server, req, to)
		return
	}
	name, greeting, err := readGreeting(client.in)
	if err != nil {
		p.record(to.written, errOtherProtocol)
		return
	}
	if host, _, _ := netguard.Split(name); name != "" && host != strings.TrimSuffix(to.host, ".") {
		p.record(to.written, errOtherName)
		return
	}
	client.expectBody()
	var sending sync.WaitGroup
	defer sending.Wait()
	defer client.Close()
	defer server.Close()
	sending.Go(func() {
		_, _ = io.Copy(server, io.MultiReader(bytes.NewReader(greeting), client.in)) // either end sees a failure as an early close
		closeWrite(server.Conn)
		server.linger()
	})
	_, _ = io.Copy(client, server)
}

// readGreeting reads a TLS ClientHello, and returns the server name in it, if any, and the bytes that it read.
func readGreeting(in io.Reader) (name string, read []byte, err error) {
	var kept bytes.Buffer
	errRead := errors.New("the greeting has been read")
	err = tls.Server(readOnly{in: io.TeeReader(in, &kept)}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name = hello.ServerName
			return nil, errRead
		},
	}).Handshake() //nolint:noctx // the reader has a deadline
	if !errors.Is(err, errRead) {
		return "", nil, err
	}
	return name, kept.Bytes(), nil
}

// readOnly lets package tls parse a greeting without answering it.
type readOnly struct {
	net.Conn
	in io.Reader
}

func (c readOnly) Read(p []byte) (int, error) { return c.in.Read(p) }
func (readOnly) Write([]byte) (int, error)    { return 0, io.ErrClosedPipe }
