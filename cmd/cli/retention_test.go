package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/cmd/internal/app"
	"countersign/store"
	"countersign/store/storetest"
)

// fates says of every table why it does not grow without end, or may.
var fates = map[string]string{
	"deleted by engine/retention": `conversations messages images long_texts attachments runs calls outputs closed_calls loaded trials
		undos taint_marks taint_texts taint_addresses taint_fetches tasks task_blockers task_comments agent_messages agent_messages_text
		proposals votes api_requests outbox outbox_files file_chunks cards card_copies card_posts card_pictures threads posts said statuses context_shown findings spend budget_days webhook_events stale_data`,
	"deleted by its own package, when it is over": `inbox pieces inputs running_commands waiters task_waits reservations taint_code guard_signals
		troubles incidents uptime pairing_codes pairing_guesses admin_passes quarantines pauses proposals_renaming taint_files taint_open_folders
		webhook_queue webhook_receipts job_parts jobs jobs_text job_shares results reported_items market_answers market_requests`,
	"one row, or one for each thing that is configured": `guard_cursor canaries on_call people accounts known_accounts cursors inbox_horizon moved_chats chat_names
		admin_listener settings_in_force agent_models model_prices model_choices model_probes mcp_servers mcp_tools mcp_accepted mcp_reviews vault vault_slots vault_recipients task_totals migrations
		webhook_totals webhook_troubles webhook_listener`,
	"kept until it is revoked, or its term ends": `grants`,
	"kept until a person or an agent removes it": `api_tokens secrets vault_logins browser_logins scripts memories memories_text chat_agents`,
	"kept for good": `audit task_files identities claims holdings`,
}

func TestEveryTableIsPrunedOrKeptOnPurpose(t *testing.T) {
	tables, err := store.Values[string](storetest.Open(t, app.Schemas(modules())...),
		`SELECT name FROM pragma_table_list WHERE schema = 'main' AND type IN ('table', 'virtual') AND name NOT GLOB 'sqlite_*'`)
	require.NoError(t, err)
	var listed []string
	for _, names := range fates {
		listed = append(listed, strings.Fields(names)...)
	}
	assert.ElementsMatch(t, tables, listed, "prune a new table, in engine/retention or in its module's Worker, and say in fates how it is kept from growing")
}
