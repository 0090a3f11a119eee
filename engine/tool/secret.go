package tool

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"

	"countersign/engine/internal/netguard"
	"countersign/store/text"
)

// SecretFor returns a secret's value if the calling agent may send it to that address: its
// binding lists the agent and the host, and the address is https or in allow_hosts. An error
// is fit for the model.
//
// It records nothing, so a Plan can use it. Call [Secrets.Audit] before sending the value,
// and let it follow no redirect.
func (c Call) SecretFor(ctx context.Context, name string, to *url.URL) (string, error) {
	value, bound, err := c.Secrets.Get(ctx, name)
	if err != nil {
		return "", err
	}
	host, port, err := netguard.Split(to.Host)
	if err != nil {
		return "", err
	}
	usual := netguard.DefaultPort(to.Scheme)
	switch port = cmp.Or(port, usual); {
	case !netguard.Lists(bound, host, port, usual):
		return "", Boundary("the secret %s may be sent only to %s, not to %s; only the operator can bind it to another host",
			name, text.Line(strings.Join(bound, ", "), 500), to.Host)
	case to.Scheme != "https" && !netguard.Lists(c.AllowHosts, host, port, port):
		return "", fmt.Errorf("the secret %s is not sent unencrypted; use https, or ask the operator to list the host in allow_hosts", name)
	}
	return value, nil
}
