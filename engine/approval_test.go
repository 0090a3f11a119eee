package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel"
	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/store/audit"
	"countersign/taskboard"
)

const deployProd = `call deploy {"target": "prod"}`

func TestApprovedCallRunsOnceAcrossACrash(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		assert.Contains(t, w.Say(Carol, Room, "/delegate ops ship it: "+deployProd), "Task t1 is with ops")
		card, other := w.Card(Alice), w.Card(Bob)
		for _, want := range []string{"ops", "ship it", "Deploy to prod", `target: "prod"`} {
			assert.Contains(t, card.Text, want)
		}
		assert.Equal(t, []string{"Approve", "Reject", "Always allow", "Allow 1 hour", "Allow for task", "Details"}, card.Buttons)
		assert.NotEqual(t, codeOn(card), codeOn(other))
		assert.Empty(t, w.Chat.Posts(DM(Carol)))
		assert.Equal(t, "in_progress, waiting for p1", w.Task("t1").Standing())

		w.Crash(6 * time.Hour)
		assert.Len(t, w.Requests(), 2, "waiting costs no model call")
		assert.Empty(t, w.Deploys())
		w.Press(Alice, card, "Approve")
		assert.Contains(t, w.Press(Alice, card, "Approve"), "already approved by alice via chat; it is done")
		assert.Contains(t, w.Press(Bob, other, "Reject"), "already approved by alice")

		assert.Equal(t, []string{`{"target":"prod"}`}, w.Deploys())
		for _, post := range []struct{ Text, Buttons any }{
			{w.Reread(Alice, card).Text, w.Reread(Alice, card).Buttons}, {w.Reread(Bob, other).Text, w.Reread(Bob, other).Buttons},
		} {
			assert.Contains(t, post.Text, "Approved by alice via chat; it is done")
			assert.Empty(t, post.Buttons)
		}
		assert.Contains(t, w.Transcript(Room), "Its result:\ndeployed")
		assert.Equal(t, taskboard.Done, w.Task("t1").Status)
		assert.Equal(t, "t1", w.Task("t2").Parent)
		assert.Equal(t, [2]string{"r1", "r1"}, [2]string{w.RunReport("r2").Parent, w.RunReport("r2").Root})
		decided := w.Audited("proposal.approved")
		require.Len(t, decided, 1)
		assert.Equal(t, audit.Person(Alice, "chat", decided[0].Origin), decided[0].Actor)
	})
}

func TestOnlyTheApproversOwnCodeDecides(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "/delegate ops "+deployProd)
		code := codeOn(w.Card(Alice))
		assert.Contains(t, w.Say(Bob, Room, "/approve "+code), "not the code of one of your cards")
		assert.Contains(t, w.Say(Alice, Room, "/approve p1"), "not the code of one of your cards")
		assert.Contains(t, w.Say(Carol, Room, "/approve "+code), "Only an approver")
		assert.Empty(t, w.Say("stranger", Room, "/approve "+code))
		assert.Contains(t, w.Say(Alice, Room, "/approve "+code+" but only staging"), "Nothing was approved")
		assert.Contains(t, w.Hear(Room, func() {
			w.Chat.Emit(channel.Event{Account: Alice, Place: Room, Text: "/approve " + code, Edited: true})
			w.Chat.Emit(channel.Event{Account: Alice, Place: Room, Text: "/approve " + code, Forwarded: true})
		}), "edited message is not acted on")
		assert.NotContains(t, w.Say(Alice, Room, "/pending"), code)
		assert.Contains(t, w.Say(Alice, DM(Alice), "/pending"), code)
		assert.Empty(t, w.Deploys())

		assert.Contains(t, w.Say(Alice, DM(Alice), "approve "+strings.ToLower(code)), "Approved p1")
		assert.Len(t, w.Deploys(), 1)
		assert.NotContains(t, strings.ToUpper(fmt.Sprint(w.Requests())), code)
	})
}

func TestRejectionAndExpiryGoBackToTheAgent(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "/delegate ops "+deployProd)
		card := w.Card(Alice)
		reason := strings.Repeat("no ", 2666) + "END"
		w.Say(Alice, DM(Alice), "/reject "+codeOn(card)+" "+reason)
		assert.Contains(t, w.LastMessages(), reason)
		assert.Contains(t, w.Reread(Alice, card).Text, "Rejected by alice via chat: no no")
		assert.Equal(t, taskboard.Done, w.Task("t1").Status)

		w.Say(Carol, Room, "/delegate ops "+deployProd)
		card = w.Card(Alice)
		w.Wait(24*time.Hour - time.Second)
		assert.Equal(t, approvals.Pending, w.Proposal("p2").State)
		w.Wait(time.Second)
		assert.Contains(t, w.LastMessages(), "p2 (Deploy to prod) was expired")
		assert.Empty(t, w.Reread(Alice, card).Buttons)
		assert.Contains(t, w.Press(Alice, card, "Approve"), "already expired")
		assert.Empty(t, w.Deploys())
	})
}

func TestAProposalThatNobodySawDoesNotExpire(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Chat.OnSend(func(channel.Message) (bool, error) {
			return false, &channel.Error{Failure: channel.NotSent, RetryAfter: 10 * time.Hour, Problem: channel.Problem{Code: "down", Cause: "It is down."}}
		})
		w.Say(Carol, Room, "/delegate ops "+deployProd)
		w.Wait(25 * time.Hour)
		assert.Equal(t, approvals.Pending, w.Proposal("p1").State)

		w.Chat.OnSend(nil)
		w.Wait(6 * time.Hour)
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Len(t, w.Deploys(), 1)
	})
}

func TestIdenticalCallsShareOneCardAndAllWake(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, Room, `/delegate ops call deploy {"target": "prod", "text": "x"}`)
		w.Say(Bob, Room, `/delegate ops call deploy {"text":"x","target":"prod"}`)
		w.Say(Carol, DM(Carol), `call deploy {"text":"x","target":"prod"}`)
		w.Say(Carol, Room, "/cancel t1")
		w.Press(Alice, w.Card(Alice), "Approve")

		assert.Len(t, w.Deploys(), 1)
		assert.Equal(t, 1, strings.Count(w.Transcript(Room), "deployed"))
		assert.Contains(t, w.Transcript(DM(Carol)), "deployed")
		assert.Equal(t, taskboard.Done, w.Task("t2").Status)
	})
}

func TestGrantCoversOneAgentToolAndScopeUntilRevoked(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), deployProd)
		w.Press(Alice, w.Card(Alice), "Always allow")
		assert.Contains(t, w.Say(Carol, DM(Carol), deployProd), "told: deployed")
		assert.Contains(t, w.Say(Carol, DM(Carol), `call deploy {"target": "other"}`), "Staged")
		assert.Contains(t, w.Say(Carol, Room, "/delegate research "+deployProd), "Staged")
		assert.Contains(t, w.Say(Alice, DM(Alice), "/grants"), "g1: every deploy call by ops for prod, until revoked (alice")

		w.SetPolicy("deploy", approvals.Deny)
		assert.Contains(t, w.Say(Carol, DM(Carol), deployProd), "denied")
		w.SetPolicy("deploy", approvals.Approve)
		assert.Contains(t, w.Say(Carol, Room, "/revoke g1"), "Only an approver")
		assert.Contains(t, w.Say(Bob, Room, "/revoke g1"), "Revoked g1")
		assert.Contains(t, w.Say(Carol, DM(Carol), deployProd), "Staged")
		assert.Len(t, w.Deploys(), 2)
	})
}

func TestTwoPeopleAreNeededForApproveTwo(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetPolicy("deploy", approvals.ApproveTwo)
		w.Say(Carol, DM(Carol), deployProd)
		card := w.Card(Alice)
		assert.Equal(t, []string{"Approve", "Reject", "Details"}, card.Buttons)
		assert.Contains(t, w.Say(Alice, DM(Alice), "/always "+codeOn(card)), "not offered")
		w.Press(Alice, card, "Approve")
		assert.Contains(t, w.Press(Alice, card, "Approve"), "waits for a second person")
		assert.Contains(t, w.Card(Bob).Text, "1 of 2 (alice via chat)")
		assert.Empty(t, w.Deploys())
		w.Press(Bob, w.Card(Bob), "Approve")
		assert.Len(t, w.Deploys(), 1)
	})
}

func TestPolicyIsCheckedAgainBeforeAnApprovedCallRuns(t *testing.T) {
	for want, change := range map[string]func(*agent.Agent){
		"denied now":             func(a *agent.Agent) { a.Policy = approvals.Policy{"deploy": approvals.Deny} },
		"needs two approvers":    func(a *agent.Agent) { a.Policy = approvals.Policy{"deploy": approvals.ApproveTwo} },
		"no longer has the tool": func(a *agent.Agent) { a.Tools = nil },
		"no longer exists":       func(a *agent.Agent) { a.ID = "renamed" },
	} {
		InWorld(t, modules, func(t *testing.T, w *World) {
			w.Say(Carol, Room, "/delegate ops "+deployProd)
			w.ConfigureOps(change)
			w.Press(Alice, w.Card(Alice), "Approve")
			assert.Empty(t, w.Deploys())
			assert.Equal(t, approvals.Failed, w.Proposal("p1").State)
			assert.Contains(t, w.Transcript(Room), want)
		})
	}
}

func TestLongAndInvisibleArgumentsAreShown(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		long := strings.Repeat("&", 3700)
		w.Say(Carol, DM(Carol), `call deploy {"target": "pr\u202eod", "text": "`+long+`"}`)
		posts := w.Chat.Posts(DM(Alice))
		card := posts[len(posts)-1]
		assert.NotEmpty(t, card.Buttons)
		assert.Contains(t, card.Text, "Shortened here")
		assert.Contains(t, card.Text, `target: "pr\u{202E}od"`)
		assert.Equal(t, 3700, strings.Count(Joined(posts[:len(posts)-1]), "&"))
		assert.NotContains(t, Joined(posts), "\u202e")
	})
}

func TestACallCutByACrashIsUnknownAndNeverRepeated(t *testing.T) {
	for _, rule := range []approvals.Rule{approvals.Approve, approvals.Auto} {
		InWorld(t, modules, func(t *testing.T, w *World) {
			w.SetPolicy("deploy", rule)
			w.OnDeploy(hangs)
			w.Say(Carol, Room, "/delegate ops "+deployProd)
			if rule == approvals.Approve {
				w.Press(Alice, w.Card(Alice), "Approve")
			}
			w.Crash(0)
			w.Crash(time.Hour)

			assert.Len(t, w.Deploys(), 1)
			for _, at := range []channel.Place{DM(Alice), DM(Bob), Room} {
				assert.Equal(t, 1, strings.Count(w.Transcript(at), "The outcome of an action is unknown"), "%s in %s", rule, at.Chat)
			}
			assert.Contains(t, w.LastMessages(), "Do not repeat it")
			assert.True(t, w.Task("t1").Status.Ended())
		})
	}
}

func TestHowAToolEndsDecidesTheOutcome(t *testing.T) {
	for name, c := range map[string]struct {
		run  func(context.Context) (tool.Result, error)
		want approvals.State
	}{
		"error":   {func(context.Context) (tool.Result, error) { return tool.Result{}, errors.New("no " + Secret) }, approvals.Failed},
		"unknown": {func(context.Context) (tool.Result, error) { return tool.Result{}, tool.ErrUnknown }, approvals.Unknown},
		"panic":   {func(context.Context) (tool.Result, error) { panic("bug") }, approvals.Unknown},
		"timeout": {hangs, approvals.Unknown},
	} {
		InWorld(t, modules, func(t *testing.T, w *World) {
			w.OnDeploy(c.run)
			w.Say(Carol, DM(Carol), deployProd)
			w.Press(Alice, w.Card(Alice), "Approve")
			w.Wait(time.Hour)
			assert.Equal(t, c.want, w.Proposal("p1").State, name)
			assert.Contains(t, w.Transcript(DM(Carol)), "⚠️", name)
			assert.NotContains(t, w.Transcript(DM(Carol))+w.Transcript(DM(Alice))+w.LastMessages(), Secret, name)
		})
	}
}

func TestAnApprovedCallWaitsForNoBusyConversation(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), deployProd)
		w.Say(Carol, DM(Carol), "hang")
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Len(t, w.Deploys(), 1)
	})
}

func TestCancelWithdrawsTheProposal(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Bob, Room, "/delegate ops "+deployProd)
		card := w.Card(Alice)
		assert.Contains(t, w.Say(Carol, Room, "/cancel t1"), "Only an approver")
		assert.Contains(t, w.Say(Bob, Room, "/cancel T1"), "Canceled task t1")
		assert.Contains(t, w.Reread(Alice, card).Text, "Withdrawn")
		assert.Contains(t, w.Press(Alice, card, "Approve"), "already withdrawn")
		assert.Contains(t, w.Say(Bob, Room, "/cancel 1"), "canceled already")
		assert.Empty(t, w.Deploys())
	})
}

// stubborn repeats its last call whenever Countersign tells it something.
func stubborn(call string) func(context.Context, model.Request) (model.Reply, error) {
	return func(ctx context.Context, r model.Request) (model.Reply, error) {
		last := r.Messages[len(r.Messages)-1].Content
		if strings.Contains(last, "[Countersign]") || strings.HasPrefix(last, "Whether") {
			r.Messages = append(slices.Clone(r.Messages), model.Message{Role: model.RoleUser, Content: call})
		}
		return Obey(ctx, r)
	}
}

func TestAnUnknownCallIsNotRepeatedWithoutAPerson(t *testing.T) {
	for _, rule := range []approvals.Rule{approvals.Approve, approvals.Auto} {
		InWorld(t, modules, func(t *testing.T, w *World) {
			w.SetPolicy("deploy", rule)
			w.SetScript(stubborn(deployProd))
			w.OnDeploy(func(context.Context) (tool.Result, error) { return tool.Result{}, tool.ErrUnknown })
			w.Say(Carol, DM(Carol), deployProd)
			if rule == approvals.Approve {
				w.Press(Alice, w.Card(Alice), "Always allow")
			}
			assert.Len(t, w.Deploys(), 1)
			assert.Contains(t, w.Card(Alice).Text, "whether it took effect is unknown")
			assert.NotContains(t, w.Card(Alice).Buttons, "Always allow")
		})
	}
}

func TestAGrantDoesNotOvertakeAnOpenCard(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		second := `call deploy {"target": "prod", "text": "second"}`
		w.SetScript(stubborn(second))
		w.Say(Carol, DM(Carol), deployProd+"\n"+second)
		w.Press(Alice, w.WithButton(DM(Alice), "Approve")[0], "Always allow")
		assert.Len(t, w.Deploys(), 1)
		assert.Contains(t, w.Card(Alice).Text, "second")
	})
}

func TestApprovedCallsOfOneRunKeepTheirOrder(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.OnDeploy(takesASecond)
		w.Say(Carol, DM(Carol), "call deploy {\"target\": \"build\"}\n"+deployProd)
		for _, card := range w.WithButton(DM(Alice), "Approve") {
			w.Press(Alice, card, "Approve")
		}
		assert.Equal(t, []string{`{"target":"build"}`}, w.Deploys())
		w.Wait(2 * time.Second)
		assert.Len(t, w.Deploys(), 2)
	})
}

func TestWhatRanIsToldEvenIfItsTaskEnds(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.OnDeploy(takesASecond)
		w.Say(Carol, Room, "/delegate ops "+deployProd)
		w.Press(Alice, w.Card(Alice), "Approve")
		w.Say(Carol, Room, "/cancel t1")
		w.Wait(time.Second)
		assert.Contains(t, w.Transcript(Room), "p1 had started already, and is done")
		assert.Len(t, w.Requests(), 2)
		w.Say(Carol, Room, "/delegate ops what happened?")
		assert.Contains(t, w.LastMessages(), "p1 (Deploy to prod) was approved by alice via chat; it is done")

		w.Say(Carol, Room, "/delegate ops "+deployProd)
		w.SetScript(func(context.Context, model.Request) (model.Reply, error) { return model.Reply{}, errors.New("down") })
		w.Press(Alice, w.Card(Alice), "Approve")
		w.Wait(time.Second)
		assert.Contains(t, w.Transcript(Room), "it had taken 1 action:\n• Deploy to prod (p2, done)")
	})
}

func TestStopLeavesOtherRunsProposalsAlone(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), deployProd)
		w.Say(Carol, DM(Carol), "write a poem and hang")
		w.Say(Carol, DM(Carol), "/stop")
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Len(t, w.Deploys(), 1)
		assert.Contains(t, w.LastMessages(), "left unfinished: stopped by carol")
	})
}

func TestAWaitingTaskOutlivesItsTrimmedHistory(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetScript(summarising(Obey))
		w.ConfigureOps(func(a *agent.Agent) { a.MaxContextTokens = 1000 })
		w.Say(Carol, DM(Carol), "/delegate ops then tag it\n"+deployProd)
		for range 4 {
			w.Say(Carol, DM(Carol), strings.Repeat("chatter ", 100))
		}
		require.NotContains(t, w.LastMessages(), "then tag it")
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Contains(t, w.LastMessages(), "then tag it")
	})
}

func TestPendingProposalsAreLimited(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		var calls strings.Builder
		for i := range 101 {
			fmt.Fprintf(&calls, "call deploy {\"target\": \"%d\"}\n", i)
		}
		assert.Contains(t, w.Say(Carol, DM(Carol), calls.String()), "100 of your calls wait for approval already")
		assert.Len(t, w.WithButton(DM(Alice), "Approve"), 100)
	})
}
