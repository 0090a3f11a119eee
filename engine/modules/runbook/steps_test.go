package runbook_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/engine/agent"
	"countersign/engine/control"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/module"
	"countersign/engine/modules/runbook"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/scrub"
	"countersign/store/storetest"
)

// A deployWorld has the runbook deploy, whose steps note in a file that they have begun.
type deployWorld struct {
	*World
	dir string
}

func inDeployWorld(t *testing.T, test func(*testing.T, deployWorld)) {
	InWorld(t, modules, func(t *testing.T, world *World) {
		w := deployWorld{world, t.TempDir()}
		version := map[string]runbook.Param{"version": {Pattern: ".+"}}
		rollout := w.step("rollout", `echo "now at <$1>"`)
		rollout.Command, rollout.Params = append(rollout.Command, "{version}"), version
		w.define(runbook.Config{
			"migrate": w.step("migrate", "echo migrated"), "rollout": rollout, "verify": w.step("verify", "true"), "rollback": w.step("rollback", "echo undone"),
			"deploy": {Description: "Deploy", Params: version, Steps: []string{"migrate", "rollout version={version}", "verify"}, OnFailure: []string{"rollback"}},
		})
		w.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"runbook:deploy"} })
		test(t, w)
	})
}

func (w deployWorld) step(name, script string) runbook.Runbook {
	return runbook.Runbook{Command: []string{"/bin/sh", "-c", `echo "$0" >>log; ` + script, name}, Dir: w.dir}
}

// define adds runbooks, or replaces them.
func (w deployWorld) define(changed runbook.Config) {
	w.ChangeSettings(func(s *instance.Settings) {
		for name, r := range instance.Table[runbook.Config](s.Tables) {
			if _, replaced := changed[name]; !replaced {
				changed[name] = r
			}
		}
		home := module.ConfigContext{Tables: instance.Tables{&changed}, Path: func(string) string { return filepath.Dir(w.Dir) }}
		assert.NoError(w.T, runbook.Module{}.CheckPrograms(home, nil))
		s.Tables = instance.Tables{&changed}
		s.Context.Toolsets = modules.Toolsets(nil, s.Tables)
	})
}

func (w deployWorld) setRules(rules ...approvals.Condition) {
	w.ChangeSettings(func(s *instance.Settings) { s.Rules = rules })
}

func (w deployWorld) begun() []string {
	log, _ := os.ReadFile(filepath.Join(w.dir, "log"))
	return strings.Fields(string(log))
}

// deploy has carol ask for a deploy and alice approve it, and returns what carol hears of it.
func (w deployWorld) deploy() string {
	w.Say(Carol, DM(Carol), "/run deploy version=1.2")
	return w.Hear(DM(Carol), func() { w.Press(Alice, w.Card(Alice), "Approve") })
}

// during makes migrate wait for act, which runs while it does.
func (w deployWorld) during(act func()) {
	for _, name := range []string{"reached", "released"} {
		require.NoError(w.T, syscall.Mkfifo(filepath.Join(w.dir, name), 0o600))
	}
	w.define(runbook.Config{"migrate": w.step("migrate", "echo >reached; cat released")})
	w.Say(Carol, DM(Carol), "/run deploy version=1.2")
	card := w.Card(Alice)
	go func() {
		_, err := os.ReadFile(filepath.Join(w.dir, "reached"))
		assert.NoError(w.T, err)
		act()
		assert.NoError(w.T, os.WriteFile(filepath.Join(w.dir, "released"), nil, 0o600))
	}()
	w.Press(Alice, card, "Approve")
}

func TestOneCardShowsAndRunsEveryStep(t *testing.T) {
	inDeployWorld(t, func(t *testing.T, w deployWorld) {
		w.Say(Carol, DM(Carol), OrderFor("runbook_deploy", "version", `1 x="2" {version}`))
		card := w.Card(Alice)
		assert.Regexp(t, `(?s)1\. migrate\n.*echo migrated.*2\. rollout version="1 x=.*3\. verify\n.*If a step fails:\n4\. rollback\n.*echo undone`, card.Text)
		assert.Empty(t, w.begun())

		w.Press(Alice, card, "Approve")
		assert.Equal(t, []string{"migrate", "rollout", "verify"}, w.begun())
		assert.Equal(t, approvals.Done, w.Proposal("p1").State)
		assert.Contains(t, w.LastMessages(), "the runbook migrate", "the output is foreign text")
		assert.Contains(t, w.Transcript(DM(Carol)), "migrated\n[Step 2: rollout]\n"+`now at <1 x="2" {version}>`)
		assert.Len(t, w.Audited("step.running"), 3)
		assert.Len(t, w.Audited("step.done"), 3)
		assert.Len(t, w.Audited("step.not_run"), 1)
		w.ExpectNoButtons()
	})
}

func TestWhatFollowsAStepThatDoesNotSucceed(t *testing.T) {
	for name, c := range map[string]struct {
		scripts     map[string]string
		state       approvals.State
		begun, told string
	}{
		"a failure": {map[string]string{"migrate": "exit 3"}, approvals.Failed, "migrate rollback",
			"Failed: 1 migrate. Not run: 2 rollout, 3 verify. On failure, done: 4 rollback."},
		"a failed rollback": {map[string]string{"verify": "exit 3", "rollback": "exit 4"}, approvals.Failed, "migrate rollout verify rollback",
			"Done: 1 migrate, 2 rollout. Failed: 3 verify. On failure, failed too: 4 rollback."},
		"a signal": {map[string]string{"verify": "kill -9 $$"}, approvals.Unknown, "migrate rollout verify",
			"Done: 1 migrate, 2 rollout. Unknown: 3 verify. On failure, not run: 4 rollback."},
		"a rollback in doubt": {map[string]string{"verify": "exit 3", "rollback": "kill -9 $$"}, approvals.Unknown, "migrate rollout verify rollback",
			"On failure, unknown: 4 rollback."},
		"no first program": {map[string]string{"migrate": ""}, approvals.Failed, "", "On failure, not run: 4 rollback."},
		"no last program":  {map[string]string{"verify": ""}, approvals.Failed, "migrate rollout rollback", "On failure, done: 4 rollback."},
	} {
		t.Run(name, func(t *testing.T) {
			inDeployWorld(t, func(t *testing.T, w deployWorld) {
				for step, script := range c.scripts {
					r := w.step(step, script)
					if script == "" {
						r.Command = []string{"no-such-program"}
					}
					w.define(runbook.Config{step: r})
				}
				assert.Contains(t, w.deploy(), c.told)
				assert.Equal(t, c.state, w.Proposal("p1").State)
				assert.Equal(t, c.begun, strings.Join(w.begun(), " "))
				assert.Equal(t, 1, w.CountRows("proposals"))
			})
		})
	}
}

func TestANestedRunbookHasItsOwnOnFailure(t *testing.T) {
	for failing, want := range map[string]string{"first": "first tell", "verify": "first migrate rollout verify rollback tell"} {
		inDeployWorld(t, func(t *testing.T, w deployWorld) {
			w.define(runbook.Config{
				"first": w.step("first", "true"), "tell": w.step("tell", "true"),
				"release": {Steps: []string{"first", "deploy version=7"}, OnFailure: []string{"tell"}},
			})
			w.define(runbook.Config{failing: w.step(failing, "exit 1")})
			w.Say(Carol, DM(Carol), "/run release")
			assert.Regexp(t, `(?s)3\. rollout version=7.*If one of steps 2 to 4 fails:\n5\. rollback.*If a step fails:\n6\. tell`, w.Card(Alice).Text)
			w.Press(Alice, w.Card(Alice), "Approve")
			assert.Equal(t, want, strings.Join(w.begun(), " "))
		})
	}
}

func TestAChangedStepVoidsTheApproval(t *testing.T) {
	inDeployWorld(t, func(t *testing.T, w deployWorld) {
		w.Say(Carol, DM(Carol), "/run deploy version=1.2")
		w.define(runbook.Config{"rollback": w.step("rollback", "echo other")})
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Contains(t, w.Transcript(DM(Carol)), "has been changed")
		assert.Empty(t, w.begun())

		w.during(func() { w.define(runbook.Config{"verify": w.step("verify", "echo other")}) })
		assert.Contains(t, w.Transcript(DM(Carol)), "voids the approval. Done: 1 migrate. Not run: 2 rollout, 3 verify. On failure, not run")
		assert.Equal(t, []string{"migrate"}, w.begun())
	})
}

func TestAnInputThatChangesBetweenStepsVoidsTheApproval(t *testing.T) {
	inDeployWorld(t, func(t *testing.T, w deployWorld) {
		w.PutOpsFile("app.yaml", "shown")
		verify := w.step("verify", "true")
		verify.Env = map[string]string{"MANIFEST": w.OpsPath("app.yaml")}
		w.define(runbook.Config{"verify": verify})
		w.during(func() { w.PutOpsFile("app.yaml", "swapped") })
		assert.Contains(t, w.Proposal("p1").Outcome, "voids the approval")
		assert.Equal(t, []string{"migrate"}, w.begun())
	})
}

func TestAKillBetweenTwoStepsLeavesNothingInDoubt(t *testing.T) {
	inDeployWorld(t, func(t *testing.T, w deployWorld) {
		storetest.Write(t, w.DB, func(tx *store.Tx) error {
			return tx.Exec(`CREATE TRIGGER kill AFTER INSERT ON audit WHEN new.action = 'step.done' BEGIN UPDATE running_commands SET killed_by = 'bob'; END`)
		})
		assert.Contains(t, w.deploy(), "stopped before step 2 (rollout): it was killed by bob. Done: 1 migrate. Not run: 2 rollout, 3 verify.")
		assert.Equal(t, approvals.Failed, w.Proposal("p1").State)
		assert.Equal(t, []string{"migrate"}, w.begun())
	})
}

func TestAPauseStartsNoFurtherStep(t *testing.T) {
	inDeployWorld(t, func(t *testing.T, w deployWorld) {
		w.during(func() {
			assert.NoError(t, w.DB.Write(t.Context(), func(tx *store.Tx) error { return w.Control.Pause(tx, control.Actor{Audit: audit.System("test")}, "") }))
		})
		assert.Contains(t, w.Proposal("p1").Outcome, "stopped before step 2 (rollout): its work was paused")
		w.Say(Alice, DM(Alice), "/resume")
		assert.Equal(t, []string{"migrate"}, w.begun())
	})
}

func TestAMemberWhoApprovedHearsOfAnUnknownOutcome(t *testing.T) {
	inDeployWorld(t, func(t *testing.T, w deployWorld) {
		w.setRules(approvals.Condition{Tool: "runbook_*", Approvers: []string{Carol}})
		w.define(runbook.Config{"migrate": w.step("migrate", "kill -9 $$")})
		w.Say(Bob, DM(Bob), "/run deploy version=1")
		w.Press(Carol, w.Card(Carol), "Approve")
		assert.Contains(t, w.Transcript(DM(Carol)), "The outcome of p1, which you approved, is unknown")
	})
}

func TestTheStrictestRuleAmongTheStepsApplies(t *testing.T) {
	type rule = approvals.Condition
	allAuto := rule{Tool: "runbook_*", Rule: approvals.Auto}
	named := func(step string, names ...string) rule { return rule{Tool: "runbook_" + step, Approvers: names} }
	for name, c := range map[string]struct {
		rules []rule
		// want is how many must approve and who can, or part of the answer if there is no card.
		want string
	}{
		"only the outer is auto":       {[]rule{{Tool: "runbook_deploy", Rule: approvals.Auto}}, "1 of [alice bob]"},
		"all are auto":                 {[]rule{allAuto}, "is about to run"},
		"the rollback needs two":       {[]rule{allAuto, {Tool: "runbook_rollback", Rule: approvals.ApproveTwo}}, "2 of [alice bob]"},
		"the rollback is denied":       {[]rule{allAuto, {Tool: "runbook_rollback", Rule: approvals.Deny}}, "denied, because it has the step runbook_rollback"},
		"the lists overlap":            {[]rule{named("migrate", Alice, Bob), named("verify", Bob, Carol)}, "1 of [bob]"},
		"the lists do not overlap":     {[]rule{named("migrate", Alice), named("verify", Bob)}, "nobody like that"},
		"one is too few":               {[]rule{named("migrate", Alice), {Tool: "runbook_verify", Rule: approvals.ApproveTwo}}, "it needs two such people"},
		"one for the outer is too few": {[]rule{named("deploy", Alice), {Tool: "runbook_migrate", Rule: approvals.ApproveTwo}}, "it needs two such people"},
		"a member for one step":        {[]rule{named("migrate", Carol)}, "nobody like that"},
		"a member for the outer":       {[]rule{allAuto, named("deploy", Carol), {Tool: "runbook_deploy", Rule: approvals.Approve}}, "1 of [carol]"},
		"the outer lifts no name":      {[]rule{named("deploy", Carol), named("rollback", Bob)}, "nobody like that"},
		"a member for all":             {[]rule{named("*", Carol)}, "1 of [carol]"},
		"not the requester":            {[]rule{allAuto, {Tool: "runbook_verify", NotRequester: new(true)}}, "1 of [bob]"},
	} {
		t.Run(name, func(t *testing.T) {
			inDeployWorld(t, func(t *testing.T, w deployWorld) {
				w.setRules(c.rules...)
				got := w.Say(Alice, DM(Alice), "/run deploy version=1")
				if w.CountRows("proposals WHERE state = 'pending'") > 0 {
					p := w.Proposal("p1")
					var able []string
					for _, person := range []string{Alice, Bob, Carol} {
						refused := w.ActVia("cli", person, tryApproval(w, p.ID))
						if errors.Is(refused, errOnlyTried) {
							able = append(able, person)
						}
					}
					got = fmt.Sprint(p.Need, " of ", able)
				}
				assert.Contains(t, got, c.want)
				doctor := runbook.Module{}.Checks(t.Context(), module.Exam{Settings: w.Settings(), DB: w.DB})
				assert.Equal(t, strings.Contains(got, "leave its card to"), len(doctor) == 1, doctor)
			})
		})
	}
}

func TestAGrantCoversTheStepsOnlyAsItsCardShowedThem(t *testing.T) {
	inDeployWorld(t, func(t *testing.T, w deployWorld) {
		const deploy = "/run deploy version=1"
		w.Say(Carol, DM(Carol), deploy)
		w.Press(Alice, w.Card(Alice), "Always allow")
		assert.Contains(t, w.Say(Carol, DM(Carol), deploy), "is about to run")
		assert.Len(t, w.begun(), 6)
		assert.Contains(t, w.Say(Carol, DM(Carol), "/run migrate"), "waits for approval")

		w.setRules(approvals.Condition{Tool: "runbook_rollback", Approvers: []string{Bob}})
		assert.Contains(t, w.Say(Carol, DM(Carol), deploy), "waits for approval")
		w.setRules(approvals.Condition{Tool: "runbook_rollback", Rule: approvals.Deny})
		require.NoError(t, w.DecideVia("cli", Bob, "p4", approvals.Yes))
		assert.Contains(t, w.Proposal("p4").Outcome, "it is denied now")
		assert.Len(t, w.begun(), 6)
	})
}

func TestAStepsPeopleAndItsAgentsPolicyHold(t *testing.T) {
	inDeployWorld(t, func(t *testing.T, w deployWorld) {
		w.SetPolicy("runbook_verify", approvals.Deny)
		assert.Contains(t, w.Say(Carol, DM(Carol), OrderFor("runbook_deploy", "version", "1")), "it has the step runbook_verify")

		rollback := w.step("rollback", "true")
		rollback.People = []string{Alice}
		w.define(runbook.Config{"rollback": rollback})
		assert.Contains(t, w.Say(Carol, DM(Carol), "/run deploy version=1"), "may not run rollback, which is a step of deploy")
		assert.NotContains(t, w.Say(Carol, DM(Carol), "/run"), "deploy")
		w.ExpectNoCard()
	})
}

func (w deployWorld) setGroups(groups map[string][]string) {
	w.ChangePeople(func(all []people.Person) []people.Person {
		for i := range all {
			all[i].Groups = groups[all[i].Name]
		}
		return all
	})
}

func TestGroupsCountForEachStep(t *testing.T) {
	inDeployWorld(t, func(t *testing.T, w deployWorld) {
		w.setGroups(map[string][]string{Alice: {"web"}, Bob: {"db", "web"}, Carol: {"db", "web"}})
		migrate, verify := w.step("migrate", "true"), w.step("verify", "true")
		migrate.People, verify.People = []string{"group:db"}, []string{"group:web"}
		w.define(runbook.Config{"migrate": migrate, "verify": verify})
		w.setRules(
			approvals.Condition{Tool: "runbook_deploy", Approvers: []string{"group:web"}},
			approvals.Condition{Tool: "runbook_migrate", Approvers: []string{"group:db"}},
			approvals.Condition{Tool: "runbook_rollback", NotRequester: new(true)})
		w.Say(Bob, DM(Bob), "/run deploy version=1")
		assert.Empty(t, w.WithButton(DM(Alice), "Approve"))
		assert.ErrorContains(t, w.DecideVia("cli", Alice, "p1", approvals.Yes), "group:db")
		assert.ErrorContains(t, w.DecideVia("cli", Bob, "p1", approvals.Yes), "asked for")
		assert.Empty(t, w.begun())

		w.Press(Carol, w.Card(Carol), "Approve")
		assert.Equal(t, []string{"migrate", "rollout", "verify"}, w.begun())
	})
}

func TestARuleThatIsAddedUnderAnOpenCardHoldsForEveryStep(t *testing.T) {
	for want, rule := range map[string]approvals.Condition{
		"it is denied now":   {Rule: approvals.Deny},
		"two approvers now":  {Rule: approvals.ApproveTwo},
		"may approve it now": {Approvers: []string{Bob}},
		"did not ask for it": {NotRequester: new(true)},
	} {
		inDeployWorld(t, func(t *testing.T, w deployWorld) {
			w.Say(Alice, DM(Alice), "/run deploy version=1")
			rule.Tool = "runbook_rollback"
			w.setRules(rule)
			w.Press(Alice, w.Card(Alice), "Approve")
			assert.Contains(t, w.Proposal("p1").Outcome, want)
			assert.Empty(t, w.begun(), want)
		})
	}
}

func TestAChangedStepVoidsAGrant(t *testing.T) {
	inDeployWorld(t, func(t *testing.T, w deployWorld) {
		w.Say(Carol, DM(Carol), "/run deploy version=1")
		w.Press(Alice, w.Card(Alice), "Always allow")
		assert.Contains(t, w.Say(Carol, DM(Carol), "/run deploy version=2"), "waits for approval")
		w.define(runbook.Config{"rollback": w.step("rollback", "echo other")})
		assert.Contains(t, w.Say(Carol, DM(Carol), "/run deploy version=1"), "waits for approval")
		assert.Len(t, w.begun(), 3)
	})
}

func TestOnlyReadOnlyStepsRunWithoutACard(t *testing.T) {
	inDeployWorld(t, func(t *testing.T, w deployWorld) {
		look := w.step("look", "true")
		look.ReadOnly = true
		w.define(runbook.Config{"look": look, "survey": {Steps: []string{"look", "look"}, ReadOnly: true}})
		w.Say(Carol, DM(Carol), "/run survey")
		assert.Equal(t, []string{"look", "look"}, w.begun())

		w.setRules(approvals.Condition{Tool: "runbook_deploy", ReadOnly: new(true)}, approvals.Condition{Tool: "runbook_look", ReadOnly: new(false)})
		assert.Contains(t, w.Say(Carol, DM(Carol), "/run deploy version=1"), "waits for approval")
		assert.Contains(t, w.Say(Carol, DM(Carol), "/run survey"), "waits for approval")
		assert.Len(t, w.begun(), 2)
	})
}

func TestAReadOnlyStepThatIsCutOffHasOnlyFailed(t *testing.T) {
	inDeployWorld(t, func(t *testing.T, w deployWorld) {
		verify := w.step("verify", "kill -9 $$")
		verify.ReadOnly = true
		w.define(runbook.Config{"verify": verify})
		assert.Contains(t, w.deploy(), "Failed: 3 verify. On failure, done: 4 rollback.")
		assert.Equal(t, approvals.Failed, w.Proposal("p1").State)
	})
}

func TestASecretReachesOnlyTheStepThatNamesIt(t *testing.T) {
	inDeployWorld(t, func(t *testing.T, w deployWorld) {
		const value = "tok-5f2c9d81a7e4"
		migrate := w.step("migrate", `echo "migrate has <$TOKEN>"; printf %s "$TOKEN" >got`)
		migrate.Env = map[string]string{"TOKEN": "secret:cluster"}
		w.define(runbook.Config{"migrate": migrate, "verify": w.step("verify", `echo "verify has <$TOKEN>"`)})
		assert.Contains(t, w.Say(Carol, DM(Carol), "/run deploy version=1.2"), "the step migrate")
		w.ExpectNoCard()

		setCluster(w.World, value)
		told := w.deploy()
		got, err := os.ReadFile(filepath.Join(w.dir, "got"))
		require.NoError(t, err)
		assert.Equal(t, value, string(got))
		assert.Contains(t, told, "migrate has <"+scrub.Mask)
		assert.Contains(t, told, "verify has <>")
		assert.Contains(t, w.Transcript(DM(Alice)), "Secrets: cluster")
		assert.NotContains(t, told+w.Transcript(DM(Alice)), value)
		assert.Len(t, w.Audited("secret.used"), 1)
	})
}

func TestStepsThatCouldNotRunAreRefusedWithTheirLine(t *testing.T) {
	const others = "\n[runbooks.a]\ncommand = ['true']\n[runbooks.b]\ncommand = ['echo', '{n}']\nparams.n = { max = 5 }\n"
	nest := func(name, step string) string { return "\n[runbooks." + name + "]\nsteps = ['" + step + "']" }
	for table, want := range map[string]string{
		"steps = ['x']": ":2: runbooks.x.steps has a cycle, x → x",
		"steps = ['a']\non_failure = ['y']" + nest("y", "x"):               "has a cycle, x → y → x",
		"steps = ['a']\non_failure = ['aa']":                               `:3: runbooks.x.on_failure has "aa", but there is no runbook "aa"`,
		"steps = ['b']":                                                    ":2: runbooks.x.steps has \"b\", but n is missing",
		"steps = ['b n=6']":                                                "n must be a whole number",
		"steps = ['a n=1']":                                                "there is no parameter",
		"steps = ['b n={m}']":                                              "{m} is not among this runbook's params",
		"steps = ['b n={m}']\nparams.m = { max = 9 }":                      "with m=9",
		"steps = ['a']\nparams.m = { max = 9 }":                            "is not used",
		"steps = ['b 1']":                                                  "is not key=value",
		"steps = []":                                                       "is empty",
		"steps = ['a']\ncommand = ['true']":                                ":3: runbooks.x.command cannot stand beside steps",
		"steps = ['a']\ntimeout = '1m'":                                    "each step has its own",
		"steps = ['a']\nenv.A = 'b'":                                       "each step has its own",
		"steps = ['a']\nread_only = true":                                  "the step a is not read-only",
		"command = ['true']\non_failure = ['a']":                           "needs steps",
		"steps = [" + strings.Repeat("'a', ", 21) + "]":                    "more than 20 commands",
		"steps = ['p']" + nest("p", "q") + nest("q", "r") + nest("r", "a"): "more than 3 deep",
		"steps = ['a']\non_failure = ['p']" + nest("p", "a") + "\non_failure = ['a']": "an on_failure of its own",
	} {
		_, err := load(table + others)
		assert.ErrorContains(t, err, want, table)
	}
	mustLoad(t, "steps = ['p', 'b n={m}']\nparams.m = { max = 5 }"+nest("p", "q")+nest("q", "a")+others)
}

var errOnlyTried = errors.New("it was only tried")

// tryApproval approves a proposal, and rolls that back with [errOnlyTried] if it was accepted.
func tryApproval(w deployWorld, id string) func(*store.Tx, control.Actor) error {
	return func(tx *store.Tx, by control.Actor) error {
		_, err := w.Control.Decide(tx, by, id, approvals.Yes, "")
		return cmp.Or(err, errOnlyTried)
	}
}
