package engine_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/control"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/audit"
)

func (w *world) setConditions(rules ...approvals.Condition) {
	w.configure(func(a *agent.Agent) { a.Rules = rules })
}

// actVia makes a change as a person, or for "" as the operator, through another channel.
func (w *world) actVia(via, name string, act func(*store.Tx, control.Actor) error) error {
	defer synctest.Wait()
	return w.db.Write(w.t.Context(), func(tx *store.Tx) (err error) {
		by := control.Actor{Audit: audit.Person(name, via, "")}
		if name != "" {
			by.Person, err = people.Named(tx, name)
			require.NoError(w.t, err)
		}
		return act(tx, by)
	})
}

func (w *world) decideVia(via, name, id string, verdict approvals.Verdict) error {
	return w.actVia(via, name, func(tx *store.Tx, by control.Actor) error {
		_, err := w.control.Decide(tx, by, id, verdict, "")
		return err
	})
}

// numberedCalls returns n lines of the format, which has one %d.
func numberedCalls(n int, format string) string {
	var lines []string
	for i := range n {
		lines = append(lines, fmt.Sprintf(format, i))
	}
	return strings.Join(lines, "\n")
}

func TestRulesTwoApprovalsNeedTwoPeople(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setPolicy("deploy", approvals.ApproveTwo)
		w.say(carol, dm(carol), deployProd)
		assert.Contains(t, w.card(bob).Text, "Approvals: 0 of 2")
		assert.Equal(t, []string{"Approve", "Reject"}, w.card(bob).Buttons)
		w.press(alice, w.card(alice), "Approve")
		assert.Contains(t, w.card(bob).Text, "Approvals: 1 of 2 (alice via chat)")
		assert.ErrorContains(t, w.decideVia("second", "Alice", "p1", approvals.Yes), "waits for a second person")
		assert.ErrorContains(t, w.decideVia("cli", "", "p1", approvals.Yes), "two named approvers")
		w.crash(time.Minute)
		assert.Empty(t, w.deploys())
		w.press(bob, w.card(bob), "Approve")
		assert.Len(t, w.deploys(), 1)

		w.say(carol, dm(carol), `call deploy {"target": "other"}`)
		w.press(alice, w.card(alice), "Approve")
		w.press(bob, w.card(bob), "Reject")
		assert.ErrorContains(t, w.decideVia("cli", bob, "p2", approvals.Yes), "already rejected by bob")
		assert.Empty(t, w.withButton(dm(alice), "Approve"))
		assert.Len(t, w.deploys(), 1)
	})
}

func TestRulesByMethodAndHost(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for facts, want := range map[approvals.Facts]approvals.Rule{
			{Method: "GET", Host: "a.example.com:443"}:     approvals.Auto,
			{Method: "POST", Host: "a.example.com:443"}:    approvals.Approve,
			{Method: "GET", Host: "example.org:443"}:       approvals.Approve,
			{Method: "GET", Host: "admin.example.com:443"}: approvals.Deny,
		} {
			ruling, err := approvals.Evaluate(w.db, approvals.Query{Tool: "http_request", Facts: facts, Default: approvals.Approve, Instance: approvals.Layer{
				Conditions: []approvals.Condition{
					{Tool: "http_request", Method: []string{"get"}, Host: []string{"*.example.com"}, Rule: approvals.Auto},
					{Tool: "*", Host: []string{"admin.example.com"}, Rule: approvals.Deny},
				},
			}})
			require.NoError(t, err)
			assert.Equal(t, want, ruling.Rule, facts)
		}
	})
}

func TestRulesSeeWhereAPathLeads(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		dir := w.currentSettings().Get("ops").Workspace()
		require.NoError(t, os.MkdirAll(filepath.Join(dir, "locked", "inner"), 0o700))
		require.NoError(t, os.MkdirAll(filepath.Join(dir, "open"), 0o700))
		require.NoError(t, os.Symlink("locked", filepath.Join(dir, "link")))
		require.NoError(t, os.Symlink("locked/inner", filepath.Join(dir, "deep")))
		w.setConditions(approvals.Condition{Tool: "file_*", Rule: approvals.Auto}, approvals.Condition{Tool: "file_*", Path: []string{"locked/**"}, Rule: approvals.Deny})
		write := func(path string) string {
			w.wait(10 * time.Minute)
			return w.say(carol, dm(carol), `call file_write {"path": "`+path+`", "content": "x"}`)
		}
		for _, path := range []string{"locked/a", "./locked//a", "link/a", "link/new/a"} {
			assert.Contains(t, write(path), "where path is locked/**", path)
		}
		for _, path := range []string{"open/../locked/a", "deep/../a", "open/a"} {
			write(path)
		}
		assert.NoFileExists(t, filepath.Join(dir, "locked", "a"))
		assert.FileExists(t, filepath.Join(dir, "open", "a"))
	})
}

func TestRulesStopAnApprovedCallWhosePathNowLeadsElsewhere(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		dir := w.currentSettings().Get("ops").Workspace()
		for _, folder := range []string{"open", "locked"} {
			require.NoError(t, os.MkdirAll(filepath.Join(dir, folder), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(dir, folder, "a"), []byte("in "+folder), 0o600))
		}
		link := filepath.Join(dir, "link")
		require.NoError(t, os.Symlink("open", link))
		w.setPolicy("file_read", approvals.Approve)
		w.say(carol, dm(carol), `call file_read {"path": "link/a"}`)
		require.NoError(t, os.Remove(link))
		require.NoError(t, os.Symlink("locked", link))
		w.press(alice, w.card(alice), "Approve")

		p, err := approvals.Get(w.db, "p1")
		require.NoError(t, err)
		assert.Equal(t, approvals.Failed, p.State)
		assert.Contains(t, p.Outcome, "no longer leads to open/a")
	})
}

func TestRulesKeepAGrantFromWhatTheySingleOut(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setPolicy("file_write", approvals.Approve)
		w.setConditions(approvals.Condition{Tool: "file_write", Path: []string{"*.conf"}, Rule: approvals.Approve})
		w.say(carol, dm(carol), `call file_write {"path": "a.txt", "content": "x"}`)
		w.press(alice, w.card(alice), "Always allow")
		w.say(carol, dm(carol), `call file_write {"path": "b.txt", "content": "x"}`)
		assert.FileExists(t, filepath.Join(w.currentSettings().Get("ops").Workspace(), "b.txt"))
		w.say(carol, dm(carol), `call file_write {"path": "c.conf", "content": "x"}`)
		assert.Contains(t, w.card(alice).Text, "where path is *.conf")
	})
}

func TestRulesNameApproversAndALifetime(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), deployProd)
		w.press(alice, w.card(alice), "Always allow")
		w.setConditions(approvals.Condition{Tool: "deploy", Approvers: []string{bob}, ExpireAfter: time.Hour})
		w.say(carol, dm(carol), deployProd)
		assert.Equal(t, []string{"Approve", "Reject"}, w.card(bob).Buttons)
		assert.Empty(t, w.withButton(dm(alice), "Approve"))
		for _, name := range []string{alice, ""} {
			assert.ErrorContains(t, w.decideVia("cli", name, "p2", approvals.Yes), "only bob can decide")
		}
		w.wait(time.Hour - time.Second)
		assert.Equal(t, approvals.Pending, w.proposal("p2").State)
		w.wait(time.Second)
		assert.Equal(t, approvals.Expired, w.proposal("p2").State)
		assert.Len(t, w.deploys(), 1)
	})
}

func TestRulesAreCheckedAgainBeforeTheCallRuns(t *testing.T) {
	for want, rule := range map[string]approvals.Condition{
		"denied now":              {Rule: approvals.Deny},
		"needs two approvers now": {Rule: approvals.ApproveTwo},
		"only bob may approve":    {Approvers: []string{bob}},
	} {
		inWorld(t, func(t *testing.T, w *world) {
			w.setPolicy("file_write", approvals.Approve)
			w.say(carol, dm(carol), `call file_write {"path": "a.conf", "content": "x"}`)
			rule.Tool, rule.Path = "file_write", []string{"*.conf"}
			w.setConditions(rule)
			w.press(alice, w.card(alice), "Approve")
			assert.Contains(t, w.proposal("p1").Outcome, want)
			assert.NoFileExists(t, filepath.Join(w.currentSettings().Get("ops").Workspace(), "a.conf"))
		})
	}
}

func TestRulesLimitOpenProposalsByAgent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		book := approvals.NewService(relay.NewOutbox(relay.DefaultConfig), func() approvals.Config {
			return approvals.Config{ExpireAfter: time.Hour, MaxOpen: 2, Zone: time.UTC}
		})
		stage := func(agent string, n int) error {
			return w.db.Write(t.Context(), func(tx *store.Tx) error {
				draft := approvals.Request{Action: approvals.Action{Agent: agent, Tool: "deploy", Args: fmt.Appendf(nil, `{"target":"%d"}`, n)}}
				_, err := book.Stage(tx, audit.System("test"), draft, approvals.Result{Rule: approvals.Approve}, approvals.Waiter{})
				return err
			})
		}
		require.NoError(t, stage("ops", 1))
		require.NoError(t, stage("ops", 2))
		assert.ErrorContains(t, stage("ops", 3), "2 of your calls wait for approval already")
		assert.NoError(t, stage("ops", 2), "the same call joins its proposal")
		assert.NoError(t, stage("research", 3))
		require.NoError(t, w.decideVia("cli", "", "p1", approvals.No))
		assert.NoError(t, stage("ops", 3))
	})
}

func TestRulesDoNotAskAboutARejectedCallAgainInThatTask(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
			if r.Messages[len(r.Messages)-1].Role == model.RoleTool {
				return obey(ctx, r)
			}
			reply := says("")
			reply.Message.Calls = []model.Call{{ID: fmt.Sprint("c", len(r.Messages)), Name: "deploy", Arguments: `{"target":` + strings.Repeat(" ", len(r.Messages)) + `"prod"}`}}
			return reply, nil
		})
		w.say(carol, room, "/delegate ops ship")
		w.press(alice, w.card(alice), "Reject")
		assert.Contains(t, w.lastRequest(), "just rejected this very call")
		assert.Len(t, w.audited("proposal.staged"), 1)
		w.say(carol, room, "/delegate ops ship after all")
		assert.Contains(t, w.card(alice).Text, "p2")
	})
}

func TestRulesEndARunAtItsTenthRefusal(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setPolicy("deploy", approvals.Auto)
		w.say(carol, dm(carol), numberedCalls(9, `call deploy {"text": "%d"}`)+"\n"+deployProd)
		assert.Len(t, w.deploys(), 1)
		assert.Contains(t, w.say(carol, dm(carol), numberedCalls(10, `call deploy {"text": "%d"}`)+"\n"+deployProd), "10 of its calls were refused")
		assert.Len(t, w.deploys(), 1)
	})
}

func TestRulesSendCardsToWhoeverIsOnCallFirst(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		assert.Contains(t, w.say(carol, room, "/oncall bob"), "Only an approver")
		assert.Contains(t, w.say(bob, room, "/oncall @Alice"), "On call: alice")
		assert.Contains(t, w.say(bob, room, "/oncall carol"), "only an approver can be on call")
		w.say(carol, dm(carol), deployProd)
		w.crash(10 * time.Minute)
		w.wait(5*time.Minute - time.Second)
		assert.Empty(t, w.chat.Posts(dm(bob)))
		w.wait(time.Second)
		assert.Contains(t, w.card(alice).Text, "p1")
		w.press(bob, w.card(bob), "Approve")
		assert.Len(t, w.deploys(), 1)

		w.say(carol, dm(carol), `call deploy {"target": "b"}`)
		assert.Empty(t, w.withButton(dm(bob), "Approve"))
		w.crash(time.Hour)
		w.press(bob, w.card(bob), "Reject")

		w.setPolicy("deploy", approvals.ApproveTwo)
		w.say(carol, dm(carol), `call deploy {"target": "c"}`)
		w.press(bob, w.card(bob), "Reject") // alice alone could not decide

		w.setPolicy("deploy", approvals.Approve)
		w.say(carol, dm(carol), `call deploy {"target": "d"}`)
		assert.Contains(t, w.say(bob, room, "/oncall off"), "Nobody is on call")
		assert.Contains(t, w.card(bob).Text, "p4")
	})
}

func TestRulesSeeTheMethodAndHostOfARequest(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request went out") }))
	defer server.Close()
	host := []string{server.Listener.Addr().String()}
	inWorld(t, func(t *testing.T, w *world) {
		w.configure(func(a *agent.Agent) { a.Tools, a.AllowHosts = []string{"web"}, host })
		w.setConditions(approvals.Condition{Tool: "*", Host: host, Rule: approvals.Deny},
			approvals.Condition{Tool: "http_request", Method: []string{"POST"}, Host: host, Rule: approvals.ApproveTwo})
		assert.Contains(t, w.say(carol, dm(carol), `call web_fetch {"url": "`+server.URL+`"}`), "where host is "+host[0])
		assert.Contains(t, w.say(carol, dm(carol), `call http_request {"method": "DELETE", "url": "`+server.URL+`"}`), "where host is "+host[0])
		w.say(carol, dm(carol), `call http_request {"method": "POST", "url": "`+server.URL+`"}`)
		assert.Contains(t, w.card(alice).Text, "Approvals: 0 of 2")
	})
}
