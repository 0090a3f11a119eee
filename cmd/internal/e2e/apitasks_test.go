package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/engine/model"
)

func TestATokenCommentsOnItsTask(t *testing.T) {
	in := start(t)
	in.scriptRelease(release)
	ci := in.program("ci")
	ci.api(201, "POST", "/tasks", `{"text": "ship the release"}`)
	card := in.alice.telegram().waitForCard()

	const comment = `{"text": "the tests have passed"}`
	in.program("other").api(404, "POST", "/tasks/t1/comments", comment)
	assert.Equal(t, "t1", ci.api(201, "POST", "/tasks/t1/comments", comment, "Idempotency-Key", "k")["id"])
	ci.api(200, "POST", "/tasks/t1/comments", comment, "Idempotency-Key", "k")
	ci.api(409, "POST", "/tasks/t1/comments", `{"text": "another"}`, "Idempotency-Key", "k")
	for _, body := range []string{`{}`, `{"text": "` + strings.Repeat("x", 200<<10) + `"}`} {
		assert.Contains(t, ci.api(400, "POST", "/tasks/t1/comments", body)["error"], "a comment needs text")
	}
	assert.Equal(t, 1, strings.Count(in.cli("task", "show", "t1"), "Comment by token:ci"))
	assert.Equal(t, 1, strings.Count(ci.get("/api/v1/tasks").body, `"id"`))

	in.alice.telegram().press(card, "Approve")
	waitFor(t, "the task to be done", func() bool { return ci.api(200, "GET", "/tasks/t1", "")["status"] == "done" })
	requests := in.model.Requests()
	told := requests[len(requests)-1].Last()
	assert.Equal(t, model.RoleTool, told.Role)
	assert.Regexp(t, `(?s)Comment on t1 by token:ci:\n.*the API token ci.*the tests have passed.*That came from outside`, told.Content)

	for i := range 99 {
		ci.api(201, "POST", "/tasks/t1/comments", fmt.Sprintf(`{"text": "%d"}`, i))
	}
	assert.Contains(t, ci.api(400, "POST", "/tasks/t1/comments", comment)["error"], "limit")
	assert.Contains(t, ci.api(409, "DELETE", "/tasks/t1", "")["error"], "is done already")
}

func TestATokenCancelsItsTask(t *testing.T) {
	in := start(t)
	in.scriptRelease(release)
	ci := in.program("ci")
	ci.api(201, "POST", "/tasks", `{"text": "ship the release"}`)
	in.alice.telegram().waitForCard()

	in.program("other").api(404, "DELETE", "/tasks/t1", "")
	for range 2 {
		canceled := ci.api(200, "DELETE", "/tasks/t1", "")
		assert.Equal(t, "canceled", canceled["status"])
		assert.Equal(t, "canceled by the API token ci", canceled["result"])
	}
	in.alice.telegram().waitForText("Withdrawn")
	assert.Empty(t, in.alice.telegram().cards())
	assert.Regexp(t, `token:ci.*task\.canceled|task\.canceled.*token:ci`, in.cli("audit", "export"))
}
