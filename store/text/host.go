package text

import (
	"net"
	"strings"
)

// CutPort splits "host" or "host:port" without checking either part. An IPv6 address keeps its brackets.
func CutPort(hostPort string) (host, port string, found bool) {
	_, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return hostPort, "", false
	}
	return strings.TrimSuffix(hostPort, ":"+port), port, true
}

// FoldHost returns the form in which hosts are compared: in lower case, and without brackets or a final dot.
func FoldHost(host string) string {
	return strings.TrimSuffix(strings.ToLower(strings.Trim(host, "[]")), ".")
}
