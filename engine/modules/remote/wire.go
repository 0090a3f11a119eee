package remote

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"
)

const (
	connectTimeout = 10 * time.Second
	// idleTimeout is how long a server may neither send nor take a byte.
	idleTimeout = time.Minute
	// maxAnswerBytes limits all that a server sends for one step, other than a file's content.
	maxAnswerBytes = 32 << 20
)

var errTooMuch = errors.New("the server sent more than it may")

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

func dialDirectly(ctx context.Context, network, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
}

// A wire makes the connections of one session. The SFTP and FTP libraries take no context and read
// answers of any length, so time and size are limited here, for all protocols alike.
type wire struct {
	// ctx closes every connection when it ends.
	ctx context.Context
	// left is how many more bytes may be read.
	left atomic.Int64
}

func (w *wire) allow(bytes int64) { w.left.Store(bytes) }

func (w *wire) isSpent() bool { return w.left.Load() < 0 }

func (w *wire) connect(dial dialFunc, address string) (*wireConn, error) {
	conn, err := dial(w.ctx, "tcp", address)
	if err != nil {
		return nil, unreachable{err}
	}
	context.AfterFunc(w.ctx, func() { conn.Close() })
	return &wireConn{Conn: conn, wire: w}, nil
}

// unreachable wraps the failure to connect, after which nothing has been sent.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

type wireConn struct {
	net.Conn
	wire *wire
}

func (c *wireConn) Read(p []byte) (int, error) {
	c.extend()
	n, err := c.Conn.Read(p)
	if c.wire.left.Add(-int64(n)) < 0 {
		return 0, errTooMuch
	}
	return n, err
}

func (c *wireConn) Write(p []byte) (int, error) {
	c.extend()
	return c.Conn.Write(p)
}

// extend moves both deadlines, as a read waits for the answer all through an upload.
func (c *wireConn) extend() {
	_ = c.SetDeadline(time.Now().Add(idleTimeout)) // on a closed connection, the next call fails too
}
