package proxy

import (
	"net"
	"sync"
	"time"
)

// An idleConn is a connection to a server that closes once nothing has passed for too long, in either
// direction. A deadline could not do that, as a long upload has nothing to read.
type idleConn struct {
	net.Conn

	mu    sync.Mutex
	timer *time.Timer // nil once closed
	limit time.Duration
}

// watchIdle calls expired too when it closes conn for that reason.
func watchIdle(conn net.Conn, expired func()) *idleConn {
	return &idleConn{Conn: conn, limit: idleTimeout, timer: time.AfterFunc(idleTimeout, func() {
		expired()
		conn.Close()
	})}
}

// restart begins the wait anew, and shortens it to limit if that is less.
func (c *idleConn) restart(limit time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.limit = min(c.limit, limit); c.timer != nil {
		c.timer.Reset(c.limit)
	}
}

// linger is for when the client has stopped sending. It may be gone, and must not keep its place for long.
func (c *idleConn) linger() { c.restart(lingerTimeout) }

func (c *idleConn) Read(p []byte) (int, error) {
	defer c.restart(idleTimeout)
	return c.Conn.Read(p)
}

func (c *idleConn) Write(p []byte) (int, error) {
	defer c.restart(idleTimeout)
	return c.Conn.Write(p)
}

func (c *idleConn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
	}
	return c.Conn.Close()
}
