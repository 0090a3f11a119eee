package webhooks

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAMistakeNamesItsLineAndTheWayOut(t *testing.T) {
	without := func(key string) string { return strings.Replace(alertsHook, key, "# "+key, 1) }
	for config, want := range map[string]string{
		without("kind"):        "1: webhooks.alerts.kind is missing; choose from alertmanager, gitea",
		without("secret"):      "webhooks.alerts.secret is missing, and no delivery is taken without one",
		without("instruction"): "webhooks.alerts.instruction is missing",
		strings.Replace(alertsHook, "alertmanager", "alertmanger", 1): `2: webhooks.alerts.kind is "alertmanger", which is no kind of sender; did you mean`,
		strings.Replace(alertsHook, ".alerts", `."my alerts"`, 1):     "its name is part of its address",
		strings.Replace(alertsHook, "chat:room", "#ops", 1):           `5: webhooks.alerts.report_to: "#ops" is not an address`,
		alertsHook + `run = "restart"`:                                "6: webhooks.alerts.run calls a runbook without a model",
		alertsHook + `agent = "ops, review"`:                          "must be the id of one agent",
		alertsHook + `priority = "asap"`:                              "is not a priority",
		alertsHook + `budget_usd = 0`:                                 "is not a budget",
		alertsHook + `max_tasks = 0`:                                  "must be from 1 to 1000",
		alertsHook + `title = "{{ .CommonLabels.alertname }}"`:        "has a stray brace",
		alertsHook + `when = "severity=page"`:                         "must be a table of fields",
		alertsHook + `when = { status = [] }`:                         "nothing could match",
		hookOf("json", `close_when = { status = "up" }`):              "needs a key",
		"[ingress]\nlisten = '8738'":                                  "2: ingress.listen must be an address and port",
		"[ingress]\nper_minute = 0":                                   "must be at least 1",
	} {
		_, err := parse(config)
		assert.ErrorContains(t, err, want)
	}
}

func TestAFilterReadsTheSameHoweverItIsWritten(t *testing.T) {
	p, err := parsePayload([]byte(`{"commonLabels":{"app.kubernetes.io/name":"shop"},"alerts":[{"n":2}],"draft":false}`))
	require.NoError(t, err)
	for _, when := range []string{
		`when = { "commonLabels.app.kubernetes.io/name" = "shop", "alerts.0.n" = 2, draft = false }`,
		`when = { commonLabels."app.kubernetes.io/name" = ["x", "shop"], alerts.0.n = "2", absent = "" }`,
		"[webhooks.alerts.when.commonLabels]\n'app.kubernetes.io/name' = 'shop'",
	} {
		tables, err := parse(alertsHook + when)
		require.NoError(t, err)
		assert.True(t, p.matches(configOf(tables)["alerts"].when), when)
		assert.False(t, payload{}.matches(configOf(tables)["alerts"].when), when)
	}
}
