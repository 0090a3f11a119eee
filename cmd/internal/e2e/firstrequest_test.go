package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// Every request of every agent pays for these bytes. A tool that is rarely needed can be OnDemand.
const firstRequestBytes = 4900

func TestADefaultAgentsFirstRequestIsSmallAndFitForTheMainJob(t *testing.T) {
	in := start(t)
	size := in.firstRequest(in.carol.telegram())
	first := in.model.Requests()[0]
	t.Logf("%d bytes, %d tools", size, len(first.Tools))
	assert.LessOrEqual(t, size, firstRequestBytes, "%s", first.Body)
	for _, name := range []string{"http_request", "web_fetch", "file_read", "file_write", "ask_human", "ask_agent", "task_create", "task_list", "load"} {
		assert.True(t, first.HasTool(name), "%s is offered", name)
	}
	for _, name := range []string{"file_delete", "file_restore", "memory_forget", "send_message", "skill_propose", "skill_share", "task_update", "reminder_set", "schedule_change"} {
		assert.Contains(t, first.Messages[0].Content, name, "the index")
	}
}
