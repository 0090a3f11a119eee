package servertest

import (
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A port is a loopback address that can refuse connections for a while. A socket that is
// bound but never listens keeps Linux from giving the number to another test meanwhile.
type port struct {
	address  string
	holder   int
	accepted atomic.Int64

	mu       sync.Mutex
	listener *listener
}

func reservePort() (*port, error) {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	number, err := bindLoopback(fd)
	if err != nil {
		_ = syscall.Close(fd)
		return nil, err
	}
	return &port{address: fmt.Sprintf("127.0.0.1:%d", number), holder: fd}, nil
}

func bindLoopback(fd int) (int, error) {
	if err := syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		return 0, err
	}
	if err := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return 0, err
	}
	bound, err := syscall.Getsockname(fd)
	if err != nil {
		return 0, err
	}
	return bound.(*syscall.SockaddrInet4).Port, nil
}

func (p *port) open(serve func(net.Listener)) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil {
		return nil
	}
	l, err := listen(p.address)
	if err != nil {
		return err
	}
	p.listener = &listener{Listener: l, port: p}
	go serve(p.listener)
	return nil
}

// listen waits out a child process that, between fork and exec, holds the old listener.
func listen(address string) (net.Listener, error) {
	deadline := time.Now().Add(5 * time.Second)
	for {
		l, err := net.Listen("tcp4", address)
		if err == nil || time.Now().After(deadline) {
			return l, err
		}
		time.Sleep(time.Millisecond)
	}
}

func (p *port) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener == nil {
		return
	}
	p.listener.Close()
	for _, c := range p.listener.connections {
		reset(c)
	}
	p.listener = nil
}

func (p *port) release() {
	p.close()
	_ = syscall.Close(p.holder)
}

// A listener remembers its connections, under the port's mutex, so that they can be cut.
type listener struct {
	net.Listener
	port        *port
	connections []net.Conn
}

func (l *listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.port.mu.Lock()
	defer l.port.mu.Unlock()
	if l.port.listener != l {
		reset(c)
		return nil, net.ErrClosed
	}
	l.port.accepted.Add(1)
	l.connections = append(l.connections, c)
	return c, nil
}

// reset closes a connection so that the client's next write fails at once.
func reset(c net.Conn) {
	_ = c.(*net.TCPConn).SetLinger(0)
	c.Close()
}
