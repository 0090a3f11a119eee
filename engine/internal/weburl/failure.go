package weburl

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"syscall"

	"countersign/engine/internal/netguard"
)

// NetworkError describes a network failure in our own words. The original can quote the server, and name local
// addresses.
func NetworkError(err error) error {
	var (
		dns      *net.DNSError
		cert     *tls.CertificateVerificationError
		network  net.Error
		errno    syscall.Errno
		upstream *netguard.UpstreamError
	)
	switch {
	case errors.Is(err, netguard.ErrNotPublic):
		return ErrNotPublic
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
