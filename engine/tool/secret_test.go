package tool_test

import (
	"context"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/internal/netguard/netguardtest"
	"countersign/engine/tool"
)

// boundTo has no Audit, as SecretFor must record nothing.
type boundTo struct {
	tool.Secrets
	hosts []string
}

func (b boundTo) Get(context.Context, string) (string, []string, error) { return "value", b.hosts, nil }

func TestSecretForKeepsToTheBinding(t *testing.T) {
	internet := netguardtest.New(t)
	internet.Name("api.example", netguardtest.Public)
	internet.Name("nas.example", netguardtest.Private)
	call := tool.Call{Secrets: boundTo{hosts: []string{"api.example", "nas.example:8080"}}, AllowHosts: []string{"nas.example", "api.example"}}
	for address, refusal := range map[string]string{
		"https://api.example/v1":    "",
		"https://API.example.:443":  "",
		"http://nas.example:8080":   "",
		"http://api.example":        "not sent unencrypted",
		"https://api.example:8443":  "may be sent only to",
		"https://other.api.example": "may be sent only to",
		"http://nas.example":        "may be sent only to",
		"api.example":               "the host is not valid",
	} {
		to, err := url.Parse(address)
		require.NoError(t, err)
		value, err := call.SecretFor(t.Context(), "key", to)
		if refusal == "" {
			assert.NoError(t, err, address)
			assert.Equal(t, "value", value, address)
			continue
		}
		assert.ErrorContains(t, err, refusal, address)
		assert.Empty(t, value, address)
	}
}
