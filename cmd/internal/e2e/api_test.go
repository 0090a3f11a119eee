package e2e

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

const deployQuestion = `{"text": "Deploy build 812?"}`

func TestATokenAsksButCannotDecideOrSeeOthers(t *testing.T) {
	in := start(t)
	ci, other := in.program("ci"), in.program("other")
	assert.Equal(t, "pending", ci.api(201, "POST", "/asks", deployQuestion)["state"])
	assert.Equal(t, "t1", ci.api(201, "POST", "/tasks", `{"text": "look at the alert"}`)["id"])
	card := in.alice.telegram().waitForCard()
	assert.Contains(t, card.Text, "the API token ci")

	other.api(404, "GET", "/asks/p1", "")
	other.api(404, "DELETE", "/asks/p1", "")
	other.api(404, "GET", "/tasks/t1", "")
	other.api(404, "GET", "/tasks?before=t1", "")
	assert.JSONEq(t, "[]", other.get("/api/v1/tasks").body)
	ci.api(404, "GET", "/asks/t1", "")
	ci.api(404, "POST", "/asks/p1", `{"state": "approved"}`)
	assert.Equal(t, 401, ci.postForm("/proposals/p1", "verdict=approve").status)
	assert.Equal(t, "pending", ci.api(200, "GET", "/asks/p1?wait=1s", "")["state"])

	in.alice.telegram().press(card, "Approve")
	assert.Equal(t, "approved", ci.api(200, "GET", "/asks/p1?wait=50s", "")["state"])
	assert.Equal(t, "approved", ci.api(200, "DELETE", "/asks/p1", "")["state"], "too late to withdraw")
	ci.api(201, "POST", "/asks", deployQuestion)
	assert.Equal(t, "withdrawn", ci.api(200, "DELETE", "/asks/p2", "")["state"])
	waitFor(t, "the task to be done", func() bool { return ci.api(200, "GET", "/tasks/t1", "")["status"] == "done" })
	assert.Contains(t, ci.api(200, "GET", "/tasks/t1", "")["result"], "Re: That came from outside", "a token's text is framed")

	in.cli("token", "revoke", "ci")
	ci.api(401, "GET", "/asks/p1", "")
	in.program("ci").api(404, "GET", "/asks/p1", "")
	in.visitor().api(401, "GET", "/tasks", "")
	assert.Contains(t, in.cliError("token", "create", "mine", "--as", "carol"), "only an approver")
	assert.Contains(t, in.cliError("token", "create", "other"), "already")
}

func TestAnIdempotencyKeyMakesOneThing(t *testing.T) {
	in := start(t)
	ci := in.program("ci")
	for route, id := range map[string]string{"/asks": "p1", "/tasks": "t1"} {
		statuses := make([]int, 8)
		var requests sync.WaitGroup
		for i := range statuses {
			requests.Go(func() {
				reply := ci.send("POST", "/api/v1"+route, deployQuestion, "Idempotency-Key", route)
				statuses[i] = reply.status
				assert.Contains(t, reply.body, `"id":"`+id+`"`)
			})
		}
		requests.Wait()
		assert.ElementsMatch(t, []int{201, 200, 200, 200, 200, 200, 200, 200}, statuses)
	}
	in.logsNothingOf(ci.bearer)
	in.crash()
	ci.base = in.stranger().base
	assert.Equal(t, "p1", ci.api(200, "POST", "/asks", deployQuestion, "Idempotency-Key", "/asks")["id"])
	assert.Equal(t, "t1", ci.api(200, "POST", "/tasks", deployQuestion, "Idempotency-Key", "/tasks")["id"])
	ci.api(409, "POST", "/asks", `{"text": "Another?"}`, "Idempotency-Key", "/asks")
	ci.api(409, "POST", "/tasks", deployQuestion, "Idempotency-Key", "/asks")
	assert.Equal(t, "p2", in.program("other").api(201, "POST", "/asks", deployQuestion, "Idempotency-Key", "/asks")["id"])
	ci.api(400, "POST", "/asks", `{}`, "Idempotency-Key", "refused")
	ci.api(201, "POST", "/asks", deployQuestion, "Idempotency-Key", "refused")
}

func (in *instance) logsNothingOf(text string) {
	assert.NotContains(in.t, in.service.stderr.String()+in.cli("audit", "export"), text)
}

func TestTheAPIsErrorsAreJSONAndNameTheCause(t *testing.T) {
	in := start(t)
	ci := in.program("ci")
	for _, c := range [][3]string{
		{"/asks", ``, "JSON object"}, {"/asks", `[]`, "JSON object"}, {"/asks", `null`, "needs text"}, {"/asks", deployQuestion + "}", "JSON object"},
		{"/asks", deployQuestion + "{}", "more after"}, {"/asks", `{"txet": "a"}`, "txet"}, {"/asks", `{"text": "a", "timeout": "soon"}`, "timeout"},
		{"/asks", `{"text": "` + strings.Repeat("x", 17<<10) + `"}`, "16 KiB"},
		{"/tasks", `{}`, "say what ops is to do"}, {"/tasks", `{"text": "a", "assignees": ["nobody"]}`, "nobody"}, {"/tasks", `{"text": "a", "budget_usd": -1}`, "budget_usd"},
		{"/tasks", `{"text": "a", "wait_for": "some"}`, "wait_for"}, {"/tasks", `{"text": "a", "report_to": "@bob"}`, "report_to"},
	} {
		assert.Contains(t, ci.api(400, "POST", c[0], c[1])["error"], c[2])
	}
	ci.api(413, "POST", "/asks", `{"text": "`+strings.Repeat("x", 257<<10)+`"}`)
	ci.api(400, "POST", "/asks", deployQuestion, "Idempotency-Key", strings.Repeat("k", 201))
	ci.api(403, "POST", "/asks", deployQuestion, "Host", "other.example")
	ci.api(403, "POST", "/asks", deployQuestion, "Origin", "https://other.example")
	ci.api(404, "PUT", "/asks", deployQuestion)
	in.stranger().api(401, "POST", "/asks", deployQuestion)
	assert.JSONEq(t, "[]", in.cli("approvals", "list", "--all", "--json"))
	assert.JSONEq(t, "[]", in.cli("task", "list", "--all", "--json"))
}

func TestATokenThatWasNeverUsedIsMasked(t *testing.T) {
	in := start(t)
	token := strings.TrimSpace(in.cli("token", "create", "ci"))
	in.carol.telegram().say("the token is " + token)
	in.carol.telegram().waitForText("the token is [secret]")
	in.cli("task", "add", "ops", "use "+token)
	assert.Contains(t, in.task("t1").Title, "[secret]")
	in.logsNothingOf(token)
	assert.NotContains(t, in.cli("token", "list", "--json")+in.readFile("countersign.db")+in.readFile("countersign.db-wal"), token)
}
