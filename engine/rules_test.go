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
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/audit"
)

func setConditions(w *World, rules ...approvals.Condition) {
	w.ConfigureOps(func(a *agent.Agent) { a.Rules = rules })
}

func TestRulesTwoApprovalsNeedTwoPeople(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetPolicy("deploy", approvals.ApproveTwo)
		w.Say(Carol, DM(Carol), deployProd)
		assert.Contains(t, w.Card(Bob).Text, "Approvals: 0 of 2")
		assert.Equal(t, []string{"Approve", "Reject", "Details"}, w.Card(Bob).Buttons)
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Contains(t, w.Card(Bob).Text, "Approvals: 1 of 2 (alice via chat)")
		assert.ErrorContains(t, w.DecideVia("second", "Alice", "p1", approvals.Yes), "waits for a second person")
		assert.ErrorContains(t, w.DecideVia("cli", "", "p1", approvals.Yes), "two named approvers")
		w.Crash(time.Minute)
		assert.Empty(t, w.Deploys())
		w.Press(Bob, w.Card(Bob), "Approve")
		assert.Len(t, w.Deploys(), 1)

		w.Say(Carol, DM(Carol), `call deploy {"target": "other"}`)
		w.Press(Alice, w.Card(Alice), "Approve")
		w.Press(Bob, w.Card(Bob), "Reject")
		assert.ErrorContains(t, w.DecideVia("cli", Bob, "p2", approvals.Yes), "already rejected by bob")
		assert.Empty(t, w.WithButton(DM(Alice), "Approve"))
		assert.Len(t, w.Deploys(), 1)
	})
}

func TestRulesByMethodAndHost(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		for facts, want := range map[approvals.Facts]approvals.Rule{
			{Method: "GET", Host: "a.example.com:443"}:     approvals.Auto,
			{Method: "POST", Host: "a.example.com:443"}:    approvals.Approve,
			{Method: "GET", Host: "example.org:443"}:       approvals.Approve,
			{Method: "GET", Host: "admin.example.com:443"}: approvals.Deny,
		} {
			ruling, err := approvals.Evaluate(w.DB, approvals.Query{Tool: "http_request", Facts: facts, Default: approvals.Approve, Instance: approvals.Layer{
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
	InWorld(t, modules, func(t *testing.T, w *World) {
		dir := w.Settings().Get("ops").Workspace()
		require.NoError(t, os.MkdirAll(filepath.Join(dir, "locked", "inner"), 0o700))
		require.NoError(t, os.MkdirAll(filepath.Join(dir, "open"), 0o700))
		require.NoError(t, os.Symlink("locked", filepath.Join(dir, "link")))
		require.NoError(t, os.Symlink("locked/inner", filepath.Join(dir, "deep")))
		setConditions(w, approvals.Condition{Tool: "file_*", Rule: approvals.Auto}, approvals.Condition{Tool: "file_*", Path: []string{"locked/**"}, Rule: approvals.Deny})
		write := func(path string) string {
			w.Wait(10 * time.Minute)
			return w.Say(Carol, DM(Carol), `call file_write {"path": "`+path+`", "content": "x"}`)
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
	InWorld(t, modules, func(t *testing.T, w *World) {
		dir := w.Settings().Get("ops").Workspace()
		for _, folder := range []string{"open", "locked"} {
			require.NoError(t, os.MkdirAll(filepath.Join(dir, folder), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(dir, folder, "a"), []byte("in "+folder), 0o600))
		}
		link := filepath.Join(dir, "link")
		require.NoError(t, os.Symlink("open", link))
		w.SetPolicy("file_read", approvals.Approve)
		w.Say(Carol, DM(Carol), `call file_read {"path": "link/a"}`)
		require.NoError(t, os.Remove(link))
		require.NoError(t, os.Symlink("locked", link))
		w.Press(Alice, w.Card(Alice), "Approve")

		p, err := approvals.Get(w.DB, "p1")
		require.NoError(t, err)
		assert.Equal(t, approvals.Failed, p.State)
		assert.Contains(t, p.Outcome, "no longer leads to open/a")
	})
}

func TestRulesKeepAGrantFromWhatTheySingleOut(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetPolicy("file_write", approvals.Approve)
		setConditions(w, approvals.Condition{Tool: "file_write", Path: []string{"*.conf"}, Rule: approvals.Approve})
		w.Say(Carol, DM(Carol), `call file_write {"path": "a.txt", "content": "x"}`)
		w.Press(Alice, w.Card(Alice), "Always allow")
		w.Say(Carol, DM(Carol), `call file_write {"path": "b.txt", "content": "x"}`)
		assert.FileExists(t, filepath.Join(w.Settings().Get("ops").Workspace(), "b.txt"))
		w.Say(Carol, DM(Carol), `call file_write {"path": "c.conf", "content": "x"}`)
		assert.Contains(t, w.Card(Alice).Text, "where path is *.conf")
	})
}

func TestRulesNameApproversAndALifetime(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), deployProd)
		w.Press(Alice, w.Card(Alice), "Always allow")
		setConditions(w, approvals.Condition{Tool: "deploy", Approvers: []string{Bob}, ExpireAfter: time.Hour})
		w.Say(Carol, DM(Carol), deployProd)
		assert.Equal(t, []string{"Approve", "Reject", "Details"}, w.Card(Bob).Buttons)
		assert.Empty(t, w.WithButton(DM(Alice), "Approve"))
		for _, name := range []string{Alice, ""} {
			assert.ErrorContains(t, w.DecideVia("cli", name, "p2", approvals.Yes), "only bob can decide")
		}
		w.Wait(time.Hour - time.Second)
		assert.Equal(t, approvals.Pending, w.Proposal("p2").State)
		w.Wait(time.Second)
		assert.Equal(t, approvals.Expired, w.Proposal("p2").State)
		assert.Len(t, w.Deploys(), 1)
	})
}

func TestRulesAreCheckedAgainBeforeTheCallRuns(t *testing.T) {
	for want, rule := range map[string]approvals.Condition{
		"denied now":              {Rule: approvals.Deny},
		"needs two approvers now": {Rule: approvals.ApproveTwo},
		"only bob may approve":    {Approvers: []string{Bob}},
	} {
		InWorld(t, modules, func(t *testing.T, w *World) {
			w.SetPolicy("file_write", approvals.Approve)
			w.Say(Carol, DM(Carol), `call file_write {"path": "a.conf", "content": "x"}`)
			rule.Tool, rule.Path = "file_write", []string{"*.conf"}
			setConditions(w, rule)
			w.Press(Alice, w.Card(Alice), "Approve")
			assert.Contains(t, w.Proposal("p1").Outcome, want)
			assert.NoFileExists(t, filepath.Join(w.Settings().Get("ops").Workspace(), "a.conf"))
		})
	}
}

func TestRulesLimitOpenProposalsByAgent(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		service := approvals.NewService(relay.NewOutbox(relay.DefaultConfig), func() approvals.Config {
			return approvals.Config{ExpireAfter: time.Hour, MaxOpen: 2, Zone: time.UTC}
		})
		stage := func(agent string, n int) error {
			return w.DB.Write(t.Context(), func(tx *store.Tx) error {
				draft := approvals.Request{Action: approvals.Action{Agent: agent, Tool: "deploy", Args: fmt.Appendf(nil, `{"target":"%d"}`, n)}}
				_, err := service.Stage(tx, audit.System("test"), draft, approvals.Result{Rule: approvals.Approve}, approvals.Waiter{})
				return err
			})
		}
		require.NoError(t, stage("ops", 1))
		require.NoError(t, stage("ops", 2))
		assert.ErrorContains(t, stage("ops", 3), "2 of your calls wait for approval already")
		assert.NoError(t, stage("ops", 2), "the same call joins its proposal")
		assert.NoError(t, stage("research", 3))
		require.NoError(t, w.DecideVia("cli", "", "p1", approvals.No))
		assert.NoError(t, stage("ops", 3))
	})
}

func TestRulesDoNotAskAboutARejectedCallAgainInThatTask(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
			if last := r.Messages[len(r.Messages)-1]; last.Role == model.RoleTool && !strings.Contains(last.Content, "[Countersign]") {
				return Obey(ctx, r)
			}
			reply := Says("")
			reply.Message.Calls = []model.Call{{ID: fmt.Sprint("c", len(r.Messages)), Name: "deploy", Arguments: `{"target":` + strings.Repeat(" ", len(r.Messages)) + `"prod"}`}}
			return reply, nil
		})
		w.Say(Carol, Room, "/delegate ops ship")
		w.Press(Alice, w.Card(Alice), "Reject")
		assert.Contains(t, w.LastMessages(), "just rejected this very call")
		assert.Len(t, w.Audited("proposal.staged"), 1)
		w.Say(Carol, Room, "/delegate ops ship after all")
		assert.Contains(t, w.Card(Alice).Text, "p2")
	})
}

func TestRulesEndARunAtItsTenthRefusal(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetPolicy("deploy", approvals.Auto)
		w.Say(Carol, DM(Carol), NumberedCalls(9, `call deploy {"text": "%d"}`)+"\n"+deployProd)
		assert.Len(t, w.Deploys(), 1)
		assert.Contains(t, w.Say(Carol, DM(Carol), NumberedCalls(10, `call deploy {"text": "%d"}`)+"\n"+deployProd), "10 of its calls were refused")
		assert.Len(t, w.Deploys(), 1)
	})
}

func TestRulesSendCardsToWhoeverIsOnCallFirst(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		assert.Contains(t, w.Say(Carol, Room, "/oncall bob"), "Only an approver")
		assert.Contains(t, w.Say(Bob, Room, "/oncall @Alice"), "On call: alice")
		assert.Contains(t, w.Say(Bob, Room, "/oncall carol"), "only an approver can be on call")
		w.Say(Carol, DM(Carol), deployProd)
		w.Crash(10 * time.Minute)
		w.Wait(5*time.Minute - time.Second)
		assert.Empty(t, w.Chat.Posts(DM(Bob)))
		w.Wait(time.Second)
		assert.Contains(t, w.Card(Alice).Text, "p1")
		w.Press(Bob, w.Card(Bob), "Approve")
		assert.Len(t, w.Deploys(), 1)

		w.Say(Carol, DM(Carol), `call deploy {"target": "b"}`)
		assert.Empty(t, w.WithButton(DM(Bob), "Approve"))
		w.Crash(time.Hour)
		w.Press(Bob, w.Card(Bob), "Reject")

		w.SetPolicy("deploy", approvals.ApproveTwo)
		w.Say(Carol, DM(Carol), `call deploy {"target": "c"}`)
		w.Press(Bob, w.Card(Bob), "Reject") // alice alone could not decide

		w.SetPolicy("deploy", approvals.Approve)
		w.Say(Carol, DM(Carol), `call deploy {"target": "d"}`)
		assert.Contains(t, w.Say(Bob, Room, "/oncall off"), "Nobody is on call")
		assert.Contains(t, w.Card(Bob).Text, "p4")
	})
}

func TestRulesSeeTheMethodAndHostOfARequest(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request went out") }))
	defer server.Close()
	host := []string{server.Listener.Addr().String()}
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.ConfigureOps(func(a *agent.Agent) { a.Tools, a.AllowHosts = []string{"web"}, host })
		setConditions(w, approvals.Condition{Tool: "*", Host: host, Rule: approvals.Deny},
			approvals.Condition{Tool: "http_request", Method: []string{"POST"}, Host: host, Rule: approvals.ApproveTwo})
		assert.Contains(t, w.Say(Carol, DM(Carol), `call web_fetch {"url": "`+server.URL+`"}`), "where host is "+host[0])
		assert.Contains(t, w.Say(Carol, DM(Carol), `call http_request {"method": "DELETE", "url": "`+server.URL+`"}`), "where host is "+host[0])
		w.Say(Carol, DM(Carol), `call http_request {"method": "POST", "url": "`+server.URL+`"}`)
		assert.Contains(t, w.Card(Alice).Text, "Approvals: 0 of 2")
	})
}
