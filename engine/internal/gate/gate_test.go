package gate

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/instance"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/prompt"
	"countersign/engine/internal/skill"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/workflow"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/scrub"
	"countersign/store/storetest"
	"countersign/taskboard"
)

// A fixture is a gate before a real database, with one agent, one open run and the tool "deploy".
type fixture struct {
	*testing.T
	gate     *Gate
	settings *instance.Settings
	deploy   tool.Tool
	agent    *agent.Agent
	run      journal.Run
	chat     journal.Conversation
}

func newFixture(t *testing.T) *fixture {
	db := storetest.Open(t, audit.Schema, people.Schema, relay.Schema, approvals.Schema, guard.Schema, taskboard.Schema,
		journal.Schema, taint.Schema, prompt.Schema)
	f := &fixture{T: t, agent: &agent.Agent{ID: "ops", Settings: agent.Settings{Tools: []string{"test"}}}}
	f.settings = &instance.Settings{Registry: agent.Registry{Agents: []*agent.Agent{f.agent}}}
	f.deploy = tool.Tool{
		Name: "deploy", Effect: tool.Outward, Consent: tool.Auto, Schema: toolbox.Schema(`"to":{"type":"string"}`),
		Run: func(context.Context, tool.Call) (tool.Result, error) { return tool.Result{Text: "deployed"}, nil },
	}
	f.gate = &Gate{DB: db, Settings: func() *instance.Settings { return f.settings }, Tools: func() *toolbox.Box {
		box, err := toolbox.New([]toolbox.Set{{Set: tool.Set{Name: "test", Tools: []tool.Tool{f.deploy}}}})
		require.NoError(t, err)
		return box
	}}
	f.write(func(tx *store.Tx) (err error) {
		if err := people.Sync(tx, []people.Person{{Name: "alice", Role: people.Approver}}); err != nil {
			return err
		}
		if f.chat, err = journal.Open(tx, "ops", relay.Address{}, ""); err != nil {
			return err
		}
		f.run, err = journal.StartRun(tx, "ops", journal.Input{Conversation: f.chat.ID})
		return err
	})
	return f
}

func (f *fixture) write(change func(*store.Tx) error) { storetest.Write(f.T, f.gate.DB, change) }

func (f *fixture) prepare(name, args string) (*Call, error) {
	c := &Call{Agent: f.agent, Run: f.run, Conversation: f.chat}
	return c, f.gate.Prepare(f.Context(), c, model.Call{Name: name, Arguments: args})
}

func (f *fixture) decide() approvals.Result {
	c, err := f.prepare("deploy", `{}`)
	require.NoError(f, err)
	result, err := f.gate.Decide(f.Context(), c)
	require.NoError(f, err)
	return result
}

// approved returns the call as it stands once one person has approved it.
func (f *fixture) approved() approvals.Proposal {
	action := approvals.Action{Agent: "ops", Tool: "deploy", Args: []byte(`{}`)}
	return approvals.Proposal{ID: "p1", Need: 1, Votes: []approvals.Vote{{Person: "alice", Approves: true}}, Request: approvals.Request{Action: action, Run: f.run.ID}}
}

func (f *fixture) readForeignText() {
	f.write(func(tx *store.Tx) error { return workflow.Receive(tx, f.chat.ID, workflow.Material{Source: "a page"}) })
}

func (f *fixture) loadSkill(rule approvals.Rule) {
	f.write(func(tx *store.Tx) error {
		return tx.Exec(`INSERT INTO loaded VALUES (?, 'skill:ship', ?, ?)`, f.chat.ID, f.run.Number, store.JSON(skill.Limits{"deploy": rule}))
	})
}

func (f *fixture) closeEarlierCall(state journal.CallState) {
	f.write(func(tx *store.Tx) error { return journal.CloseCall(tx, f.run.ID, "deploy", []byte(`{}`), state) })
}

func TestNoLimitLoosensAResult(t *testing.T) {
	rule := rapid.SampledFrom([]approvals.Rule{approvals.Auto, approvals.Approve, approvals.ApproveTwo, approvals.Deny})
	rapid.Check(t, func(t *rapid.T) {
		before := approvals.Result{Rule: rule.Draw(t, "policy"), Panel: approvals.Panel{Approvers: []string{"alice"}}}
		rules := rapid.SliceOf(rule).Draw(t, "limits")
		var limits []limit
		for _, r := range rules {
			limits = append(limits, limit{rule: r, why: "a check says so", foreign: r == approvals.Approve && rapid.Bool().Draw(t, "foreign")})
		}
		after := tighten(before, limits)
		assert.Equal(t, slices.MaxFunc(append(rules, before.Rule), approvals.Rule.Compare), after.Rule)
		if after.Rule != approvals.Deny {
			assert.Equal(t, before.Approvers, after.Approvers)
		}
	})
}

func TestEachCheckTightensAnAutomaticCall(t *testing.T) {
	for name, c := range map[string]struct {
		setUp func(*fixture)
		rule  approvals.Rule
		why   string
	}{
		"nothing":           {func(*fixture) {}, approvals.Auto, "by default"},
		"a rejection":       {func(f *fixture) { f.closeEarlierCall(journal.CallRefused) }, approvals.Deny, "just rejected"},
		"an unknown repeat": {func(f *fixture) { f.closeEarlierCall(journal.CallUnknown) }, approvals.Approve, "is unknown"},
		"a skill":           {func(f *fixture) { f.loadSkill(approvals.ApproveTwo) }, approvals.ApproveTwo, "the skill ship"},
		"foreign text":      {(*fixture).readForeignText, approvals.Approve, hasReadForeignText},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			c.setUp(f)
			result := f.decide()
			assert.Equal(t, c.rule, result.Rule)
			assert.Contains(t, result.Why, c.why)
		})
	}
}

func TestTheReasonsOfAllChecksAddUpInOrder(t *testing.T) {
	f := newFixture(t)
	f.closeEarlierCall(journal.CallUnknown)
	f.loadSkill(approvals.ApproveTwo)
	f.readForeignText()
	result := f.decide()
	assert.Equal(t, approvals.ApproveTwo, result.Rule)
	assert.Regexp(t, "is unknown, and the skill ship.*, and "+hasReadForeignText+"$", result.Why)
}

func TestPrepareRefusesBeforeAnyPlan(t *testing.T) {
	f := newFixture(t)
	f.deploy.Effect = tool.Write
	f.deploy.Plan = func(context.Context, tool.Call) (tool.Plan, error) {
		t.Error("a refused call was planned")
		return tool.Plan{}, nil
	}
	_, err := f.prepare("deplyo", `{}`)
	assert.ErrorContains(t, err, `did you mean "deploy"`)
	_, err = f.prepare("deploy", `{"To": "prod"}`)
	assert.ErrorContains(t, err, "do not match the tool's schema")
	f.settings.Policy = approvals.Policy{"deploy": approvals.Deny}
	_, err = f.prepare("deploy", `{}`)
	assert.True(t, tool.IsBoundary(err), err)
}

func TestRecheckGoesByWhatHoldsNow(t *testing.T) {
	for want, change := range map[string]func(*fixture){
		"no longer exists":       func(f *fixture) { f.settings.Agents = nil },
		"no longer has the tool": func(f *fixture) { f.agent.Tools = nil },
		"it is denied now":       func(f *fixture) { f.agent.Policy = approvals.Policy{"deploy": approvals.Deny} },
		"two approvers now":      func(f *fixture) { f.loadSkill(approvals.ApproveTwo) },
		"only bob may approve": func(f *fixture) {
			f.settings.Rules = []approvals.Condition{{Tool: "deploy", Approvers: []string{"bob"}}}
		},
	} {
		f := newFixture(t)
		_, err := f.gate.Recheck(f.gate.DB, f.approved())
		require.NoError(t, err)
		change(f)
		_, err = f.gate.Recheck(f.gate.DB, f.approved())
		assert.ErrorContains(t, err, want)
	}
}

func TestAutomaticAndApprovedCallsEndAlike(t *testing.T) {
	const secret = "s3cr3t-t0ken-value"
	for name, c := range map[string]struct {
		result tool.Result
		err    error
		want   workflow.Outcome
	}{
		"a page": {
			result: tool.Result{Text: "see " + secret, Source: "https://example.com", Page: true},
			want:   workflow.Outcome{State: approvals.Done, Material: workflow.Material{Source: "https://example.com", Page: "see " + scrub.Mask}},
		},
		"a trusted host": {result: tool.Result{Source: "https://wiki.example"}, want: workflow.Outcome{State: approvals.Done}},
		"an error that quotes a page": {
			result: tool.Result{Source: "a page"}, err: errors.New("it said no"),
			want: workflow.Outcome{State: approvals.Failed, Material: workflow.Material{Source: "a page"}},
		},
		"a lost answer": {err: tool.ErrUnknown, want: workflow.Outcome{State: approvals.Unknown}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.gate.DB.Secrets.Add(secret)
			f.agent.TrustedHosts, c.want.Private = []string{"wiki.example"}, "the result of deploy"
			f.deploy.Run = func(context.Context, tool.Call) (tool.Result, error) { return c.result, c.err }
			automatic, err := f.prepare("deploy", `{}`)
			require.NoError(t, err)
			approved, err := f.gate.Recheck(f.gate.DB, f.approved())
			require.NoError(t, err)
			for _, call := range []*Call{automatic, approved} {
				outcome, err := f.gate.Trace(f.gate.DB, call, f.gate.Invoke(t.Context(), call))
				require.NoError(t, err)
				assert.Equal(t, c.want.State, outcome.State)
				assert.Equal(t, c.want.Material, outcome.Material)
				assert.NotContains(t, outcome.Text+outcome.Whole, secret)
			}
		})
	}
}
