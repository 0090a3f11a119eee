package proxy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"countersign/engine/internal/netguard"
)

// longestHost is a name of the greatest length, with a port.
const longestHost = 260

// A target is where a request leads.
type target struct {
	// host and port are as [netguard.Split] gives them.
	host, port string
	// written keeps the client's letter case, without which a secret in it would not be found and masked.
	written string
}

func (t target) String() string { return t.host + ":" + t.port }

// targetOf goes by the request line alone, and never by the Host header.
func targetOf(req *http.Request) (target, error) {
	written := req.URL.Host
	if req.Method != http.MethodConnect {
		if req.URL.Scheme != "http" {
			return target{}, errors.New("this is a proxy; ask it for a whole http:// address, or use CONNECT")
		}
		if req.URL.Port() == "" {
			written += ":80"
		}
	}
	host, port, err := netguard.Split(written)
	if err != nil || port == "" || len(written) > longestHost {
		return target{}, errors.New("the host or port is not valid")
	}
	return target{host, port, written}, nil
}

// A peer is one end of a connection, from which only so much is read while a head is due.
type peer struct {
	net.Conn
	in    *bufio.Reader
	limit *io.LimitedReader
}

func newPeer(conn net.Conn) peer {
	limit := &io.LimitedReader{R: conn, N: maxHeaderBytes}
	return peer{conn, bufio.NewReader(limit), limit}
}

// expectHead limits the size of what comes next and the wait for it, until [peer.expectBody].
func (c peer) expectHead() {
	c.limit.N = maxHeaderBytes
	_ = c.SetReadDeadline(time.Now().Add(headerTimeout)) // it fails only if the next read does
}

func (c peer) expectBody() {
	c.limit.N = math.MaxInt64
	_ = c.SetReadDeadline(time.Time{}) // as above
}

// answer ends the exchange with a message of our own.
func (c peer) answer(status int, message string) {
	body := "Countersign's proxy: " + message + ".\n"
	_ = c.SetDeadline(time.Now().Add(time.Second)) // a client that is gone needs no answer
	fmt.Fprintf(c, "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		status, http.StatusText(status), len(body), body)
	// Closing with unread input would reset the connection, and could lose the answer.
	closeWrite(c.Conn)
	_, _ = io.Copy(io.Discard, c.Conn)
}

// closeWrite tells the other end that nothing more comes.
func closeWrite(conn net.Conn) {
	if half, can := conn.(interface{ CloseWrite() error }); can {
		_ = half.CloseWrite() // it may be closed already
	}
}

// serveClient serves one request or one tunnel.
func (p *Proxy) serveClient(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	client := newPeer(conn)
	client.expectHead()
	req, err := http.ReadRequest(client.in)
	if err != nil {
		client.answer(http.StatusBadRequest, fmt.Sprintf("no valid HTTP request came within %s and %d KiB", headerTimeout, maxHeaderBytes>>10))
		return
	}
	to, err := targetOf(req)
	if err != nil {
		client.answer(http.StatusBadRequest, err.Error())
		return
	}
	opened, err := p.open(ctx, to, req.Method != http.MethodConnect)
	if err != nil {
		p.record(to.written, err)
		status := http.StatusBadGateway
		if errors.As(err, new(refusal)) {
			status = http.StatusForbidden
		}
		client.answer(status, to.written+" was not reached: "+err.Error())
		return
	}
	server := watchIdle(opened, func() { conn.Close() })
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if req.Method == http.MethodConnect {
		p.tunnel(ctx, client, server, to)
	} else {
		forward(client, server, req, to)
	}
}

// hopHeaders are about the connection to us, and are not passed on.
var hopHeaders = []string{"Connection", "Keep-Alive", "Proxy-Authorization", "Proxy-Connection", "Te", "Upgrade"}

// forward passes one request on under the target's own name, and its response back.
func forward(client peer, conn *idleConn, req *http.Request, to target) {
	server := newPeer(conn)
	client.expectBody()
	req.Host, req.Close = strings.TrimSuffix(to.String(), ":80"), true
	req.URL = &url.URL{Path: req.URL.Path, RawPath: req.URL.RawPath, RawQuery: req.URL.RawQuery}
	for _, name := range hopHeaders {
		req.Header.Del(name)
	}
	// A server may answer before it has the whole body.
	var sending sync.WaitGroup
	defer sending.Wait()
	defer client.Close()
	defer server.Close()
	sending.Go(func() {
		defer conn.linger()
		if req.Write(server) != nil {
			closeWrite(conn.Conn)
			return
		}
		_, _ = io.Copy(io.Discard, client.in) // until the client gives up
	})
	for {
		resp, err := http.ReadResponse(server.in, req) //nolint:bodyclose // Write closes it
		if err != nil {
			client.answer(http.StatusBadGateway, to.written+" gave no valid HTTP response")
			return
		}
		final := resp.StatusCode >= http.StatusOK
		if final {
			server.limit.N, resp.Close = math.MaxInt64, true
			resp.Header.Del("Connection")
		}
		if err := resp.Write(client); err != nil || final {
			return
		}
	}
}
