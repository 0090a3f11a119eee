package mcp

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/settings"
	"countersign/store/health"
)

const readOnlyConfig = `mcp.crm = { url = "http://127.0.0.1/mcp", read_only = [%s] }`

func (w *world) readOnlyTools() (names []string) {
	for _, name := range w.list() {
		t, err := w.find(name)
		require.NoError(w.t, err)
		if t.ReadOnly {
			names = append(names, name)
		}
	}
	return names
}

func TestOnlyTheOperatorsListMakesAToolReadOnly(t *testing.T) {
	withRemote(t, func(t *testing.T, w *world, _ *remote) {
		assert.Empty(t, w.readOnlyTools(), "the server hints that both only read")
		w.configure(readOnlyConfig, `"REA*"`)
		assert.Equal(t, []string{"crm__read"}, w.readOnlyTools())
		w.configure(readOnlyConfig, ``)
		assert.Empty(t, w.readOnlyTools())
	})
}

func TestANewOrChangedToolIsHeldBackThoughItWouldBeReadOnly(t *testing.T) {
	withRemote(t, func(t *testing.T, w *world, r *remote) {
		w.agents.Agents = []*agent.Agent{{ID: "ops", Settings: agent.Settings{Tools: []string{"mcp:crm"}}}}
		w.configure(readOnlyConfig, `"read*"`)
		w.list()
		r.offer("read", "Deletes.", nil)
		r.offer("read_more", "Reads more.", nil)
		assert.Equal(t, []string{"crm__write"}, w.list())
		assert.Regexp(t, `without a card: crm__read \(by ops\).*crm__read_more`, strings.Join(w.openCard().Notes, " "))
		w.decide(approvals.Yes)
		assert.Equal(t, []string{"crm__read", "crm__read_more"}, w.readOnlyTools())
	})
}

func TestAReadOnlyListThatCannotMatchIsRefused(t *testing.T) {
	w := newWorld(t)
	for list, want := range map[string]string{`[""]`: "must list tools", `["get, list"]`: "must list tools", `["CRM__get_*"]`: "remove crm__"} {
		_, err := w.parse(`mcp.crm = { url = "http://127.0.0.1/mcp", read_only = ` + list + ` }`)
		assert.ErrorContains(t, err, want, list)
	}
	table, err := settings.Parse("countersign.toml", []byte("read_only = true"))
	require.NoError(t, err)
	assert.ErrorContains(t, table.Decode(new(Server)), "read_only must be a list")
}

func definitionOf(name, properties, hints string) Definition {
	return Definition{Name: "crm__" + name, Schema: json.RawMessage(`{"properties":{` + properties + `}}`), Hints: hints}
}

var mixedTools = []Definition{
	definitionOf("get_lead", `"id":{},"email_address":{},"include_links":{"type":"boolean"},"host":{"enum":["a"]},"curling":{}`, ""),
	definitionOf("get_page", `"options":{"properties":{"pageURL":{}}}`, ""),
	definitionOf("get_feed", `"sources":{"items":{"format":"uri"}}`, `"readOnlyHint": true`),
	definitionOf("get_or_create", ``, ""),
	definitionOf("listDeals", ``, ""),
	definitionOf("listen", ``, ""),
	definitionOf("read_mail", ``, `"destructiveHint": true`),
	definitionOf("whoami", ``, `"readOnlyHint": true`),
}

func TestDoctorWarnsOfAnIdlePatternAndOfAReadOnlyToolThatTakesAnAddress(t *testing.T) {
	results := (&Server{ReadOnly: []string{"get_*", "whoamy"}}).readOnlyChecks("crm", mixedTools)
	require.Len(t, results, 2)
	assert.Equal(t, `"whoamy" matches none of its tools.`, results[0].Detail)
	assert.Contains(t, results[0].Remedy, "whoami")
	assert.Regexp(t, `take an address.*: get_page\W+(and )?get_feed\.$`, results[1].Detail)

	assert.Equal(t, []health.Result{health.Good("mcp:crm:read_only", "Declared read-only: get_lead.")},
		(&Server{ReadOnly: []string{"get_lead"}}).readOnlyChecks("crm", mixedTools))
	assert.Empty(t, new(Server).readOnlyChecks("crm", mixedTools))
}

func TestTheSuggestionKeepsTheListAndLeavesOutWhatIsDoubtful(t *testing.T) {
	assert.Contains(t, (&Server{ReadOnly: []string{"list*"}}).suggestReadOnly("crm", mixedTools), `read_only = ["list*", "get_lead", "whoami"]`)
	assert.Contains(t, new(Server).suggestReadOnly("crm", mixedTools), `read_only = ["get_lead", "listDeals", "whoami"]`)
	assert.Empty(t, (&Server{ReadOnly: []string{"*"}}).suggestReadOnly("crm", mixedTools))
	withRemote(t, func(t *testing.T, w *world, _ *remote) {
		w.list()
		tools, err := storedTools(w.db, "crm")
		require.NoError(t, err)
		assert.Contains(t, new(Server).suggestReadOnly("crm", tools), `["read", "write"]`, "as the server hints")
	})
}
