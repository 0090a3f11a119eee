package config_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/store/scrub"
)

const withServer = base + "[mcp.tickets]\ncommand = 'tickets-mcp'\n"

func TestPolicyMayNameToolsThatOnlyAServerKnows(t *testing.T) {
	c, err := parse(t, withServer+"[policy]\nTickets__closeIssue = 'deny'")
	require.NoError(t, err)
	ruling, err := approvals.Evaluate(nil, approvals.Query{Tool: "tickets__closeIssue", Default: approvals.Auto, Instance: approvals.Layer{Policy: c.Policy}})
	require.NoError(t, err)
	assert.Equal(t, approvals.Deny, ruling.Rule)

	for _, pattern := range []string{"tickets__close", "TICKETS__*", "tick*", "*__delete_*", "t?ckets__x"} {
		_, err := parse(t, withServer+"[[rules]]\nrule = 'deny'\ntool = '"+pattern+"'")
		assert.NoError(t, err, pattern)
	}
	for text, want := range map[string]string{
		"[policy]\nticket__close = 'deny'":                          "names no tool",
		"[policy]\ntickets__ = 'deny'":                              "names no tool",
		"[policy]\n'tickets__*' = 'deny'":                           "belongs in [[rules]]",
		"[[rules]]\nrule = 'deny'\ntool = 'ticket__*'":              "needs tool",
		"[[rules]]\nrule = 'deny'\ntool = 'tickets__a.b'":           "needs tool",
		"[[rules]]\nrule = 'deny'\ntool = 'tickets__*'\nhost = 'h'": "only the web, browser and remote tools",
	} {
		_, err := parse(t, withServer+text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestAServersCredentialsAreReadAndMasked(t *testing.T) {
	t.Setenv("TICKETS_TOKEN", "ticket-token-value")
	c, err := parse(t, withServer+"env = { A = 'env:TICKETS_TOKEN', B = 'production', C = 'file:absent' }")
	require.NoError(t, err)
	secrets := scrub.New()
	assert.ErrorContains(t, c.Resolve(secrets), "countersign.toml:8: mcp.tickets.env.C")
	assert.Equal(t, "[secret] production", secrets.Scrub("ticket-token-value production"))
}
