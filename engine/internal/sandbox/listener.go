package sandbox

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// A socket stays in the network in which it was made, and we cannot enter the sandbox's without
// privileges. So the launcher first runs our own program, which makes the proxy's listening socket, sends
// it to us and exits. Nothing of ours stays inside.
const (
	listenArgument = "--countersign-sandbox-listener"
	// proxyLauncher is [launcher] with that step. It finds our program as file 5.
	proxyLauncher = `/proc/self/fd/5 ` + listenArgument + ` && read -r _ <&3 && exec "$@" 3>&- 5<&-`
	controlFile   = 3
)

// ProxyAddress is where code finds its [Proxy].
var ProxyAddress = netip.MustParseAddrPort("127.0.0.1:3128")

// This runs before main, so that it works in every program that has a sandbox.
func init() {
	if len(os.Args) != 2 || os.Args[1] != listenArgument {
		return
	}
	if err := sendListener(); err != nil {
		fmt.Fprintln(os.Stderr, "the proxy's port cannot be opened:", err)
		unix.Exit(1)
	}
	unix.Exit(0)
}

func sendListener() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: ProxyAddress.Addr().As4(), Port: int(ProxyAddress.Port())}); err != nil {
		return err
	}
	if err := unix.Listen(fd, unix.SOMAXCONN); err != nil {
		return err
	}
	return unix.Sendmsg(controlFile, []byte("\n"), unix.UnixRights(fd), nil, 0)
}

// receiveListener waits for what [sendListener] sends.
func receiveListener(control *os.File) (net.Listener, error) {
	raw, err := control.SyscallConn()
	if err != nil {
		return nil, err
	}
	rights := make([]byte, unix.CmsgSpace(4))
	var size int
	var failure error
	err = raw.Read(func(fd uintptr) bool {
		_, size, _, _, failure = unix.Recvmsg(int(fd), make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
		return !errors.Is(failure, unix.EAGAIN)
	})
	if err = errors.Join(err, failure); err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(rights[:size])
	if err != nil || len(messages) != 1 {
		return nil, errors.New("no socket came")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fds[0]), "proxy")
	defer file.Close()
	return net.FileListener(file)
}
