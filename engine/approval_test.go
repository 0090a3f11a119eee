package engine_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel"
	"countersign/engine/agent"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/store/audit"
	"countersign/taskboard"
)

const deployProd = `call deploy {"target": "prod"}`

func TestApprovedCallRunsOnceAcrossACrash(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		assert.Contains(t, w.say(carol, room, "/delegate ops ship it: "+deployProd), "Task t1 is with ops")
		card, other := w.card(alice), w.card(bob)
		for _, want := range []string{"ops", "ship it", "Deploy to prod", `target: "prod"`, `"approve" by default`, "Expires: Sun 2 Jan 2000"} {
			assert.Contains(t, card.Text, want)
		}
		assert.Equal(t, []string{"Approve", "Reject", "Always allow"}, card.Buttons)
		assert.NotEqual(t, codeOn(card), codeOn(other))
		assert.Empty(t, w.chat.Posts(dm(carol)))
		assert.Equal(t, "in_progress, waiting for p1", w.task("t1").Standing())

		w.crash(6 * time.Hour)
		assert.Len(t, w.asked(), 2, "waiting costs no model call")
		assert.Empty(t, w.deploys())
		w.press(alice, card, "Approve")
		assert.Contains(t, w.press(alice, card, "Approve"), "already approved by alice via chat; it is done")
		assert.Contains(t, w.press(bob, other, "Reject"), "already approved by alice")

		assert.Equal(t, []string{`{"target":"prod"}`}, w.deploys())
		for _, post := range []struct{ Text, Buttons any }{
			{w.now(alice, card).Text, w.now(alice, card).Buttons}, {w.now(bob, other).Text, w.now(bob, other).Buttons},
		} {
			assert.Contains(t, post.Text, "Approved by alice via chat; it is done")
			assert.Empty(t, post.Buttons)
		}
		assert.Contains(t, w.text(room), "Its result:\ndeployed")
		assert.Equal(t, taskboard.Done, w.task("t1").Status)
		assert.Equal(t, "t1", w.task("t2").Parent)
		assert.Equal(t, [2]string{"r1", "r1"}, [2]string{w.run("r2").Parent, w.run("r2").Root})
		decided := w.audited("proposal.approved")
		require.Len(t, decided, 1)
		assert.Equal(t, audit.Person(alice, "chat", decided[0].Origin), decided[0].Actor)
	})
}

func TestOnlyTheApproversOwnCodeDecides(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, room, "/delegate ops "+deployProd)
		code := codeOn(w.card(alice))
		assert.Contains(t, w.say(bob, room, "/approve "+code), "not the code of one of your cards")
		assert.Contains(t, w.say(alice, room, "/approve p1"), "not the code of one of your cards")
		assert.Contains(t, w.say(carol, room, "/approve "+code), "Only an approver")
		assert.Empty(t, w.say("stranger", room, "/approve "+code))
		assert.Contains(t, w.say(alice, room, "/approve "+code+" but only staging"), "Nothing was approved")
		assert.Contains(t, w.hear(room, func() {
			w.chat.Emit(channel.Event{Account: alice, Place: room, Text: "/approve " + code, Edited: true})
			w.chat.Emit(channel.Event{Account: alice, Place: room, Text: "/approve " + code, Forwarded: true})
		}), "edited message is not acted on")
		assert.NotContains(t, w.say(alice, room, "/pending"), code)
		assert.Contains(t, w.say(alice, dm(alice), "/pending"), code)
		assert.Empty(t, w.deploys())

		assert.Contains(t, w.say(alice, dm(alice), "approve "+strings.ToLower(code)), "Approved p1")
		assert.Len(t, w.deploys(), 1)
		assert.NotContains(t, strings.ToUpper(fmt.Sprint(w.asked())), code)
	})
}

func TestRejectionAndExpiryGoBackToTheAgent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, room, "/delegate ops "+deployProd)
		card := w.card(alice)
		reason := strings.Repeat("no ", 2666) + "END"
		w.say(alice, dm(alice), "/reject "+codeOn(card)+" "+reason)
		assert.Contains(t, w.lastRequest(), reason)
		assert.Contains(t, w.now(alice, card).Text, "Rejected by alice via chat: no no")
		assert.Equal(t, taskboard.Done, w.task("t1").Status)

		w.say(carol, room, "/delegate ops "+deployProd)
		card = w.card(alice)
		w.wait(24*time.Hour - time.Second)
		assert.Equal(t, approvals.Pending, w.proposal("p2").State)
		w.wait(time.Second)
		assert.Contains(t, w.lastRequest(), "p2 (Deploy to prod) was expired")
		assert.Empty(t, w.now(alice, card).Buttons)
		assert.Contains(t, w.press(alice, card, "Approve"), "already expired")
		assert.Empty(t, w.deploys())
	})
}

func TestAProposalThatNobodySawDoesNotExpire(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.chat.OnSend(func(channel.Message) (bool, error) {
			return false, &channel.Error{Failure: channel.NotSent, RetryAfter: 10 * time.Hour, Problem: channel.Problem{Code: "down", Cause: "It is down."}}
		})
		w.say(carol, room, "/delegate ops "+deployProd)
		w.wait(25 * time.Hour)
		assert.Equal(t, approvals.Pending, w.proposal("p1").State)

		w.chat.OnSend(nil)
		w.wait(6 * time.Hour)
		w.press(alice, w.card(alice), "Approve")
		assert.Len(t, w.deploys(), 1)
	})
}

func TestIdenticalCallsShareOneCardAndAllWake(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, room, `/delegate ops call deploy {"target": "prod", "text": "x"}`)
		w.say(bob, room, `/delegate ops call deploy {"text":"x","target":"prod"}`)
		w.say(carol, dm(carol), `call deploy {"text":"x","target":"prod"}`)
		w.say(carol, room, "/cancel t1")
		w.press(alice, w.card(alice), "Approve")

		assert.Len(t, w.deploys(), 1)
		assert.Equal(t, 1, strings.Count(w.text(room), "deployed"))
		assert.Contains(t, w.text(dm(carol)), "deployed")
		assert.Equal(t, taskboard.Done, w.task("t2").Status)
	})
}

func TestGrantCoversOneAgentToolAndScopeUntilRevoked(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), deployProd)
		w.press(alice, w.card(alice), "Always allow")
		assert.Contains(t, w.say(carol, dm(carol), deployProd), "told: deployed")
		assert.Contains(t, w.say(carol, dm(carol), `call deploy {"target": "other"}`), "Staged")
		assert.Contains(t, w.say(carol, room, "/delegate research "+deployProd), "Staged")
		assert.Contains(t, w.say(alice, dm(alice), "/grants"), "g1: every deploy call by ops for prod (alice")

		w.setPolicy("deploy", approvals.Deny)
		assert.Contains(t, w.say(carol, dm(carol), deployProd), "denied")
		w.setPolicy("deploy", approvals.Approve)
		assert.Contains(t, w.say(carol, room, "/revoke g1"), "Only an approver")
		assert.Contains(t, w.say(bob, room, "/revoke g1"), "Revoked g1")
		assert.Contains(t, w.say(carol, dm(carol), deployProd), "Staged")
		assert.Len(t, w.deploys(), 2)
	})
}

func TestTwoPeopleAreNeededForApproveTwo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setPolicy("deploy", approvals.ApproveTwo)
		w.say(carol, dm(carol), deployProd)
		card := w.card(alice)
		assert.Equal(t, []string{"Approve", "Reject"}, card.Buttons)
		assert.Contains(t, w.say(alice, dm(alice), "/always "+codeOn(card)), "not offered")
		w.press(alice, card, "Approve")
		assert.Contains(t, w.press(alice, card, "Approve"), "waits for a second person")
		assert.Contains(t, w.card(bob).Text, "1 of 2 (alice via chat)")
		assert.Empty(t, w.deploys())
		w.press(bob, w.card(bob), "Approve")
		assert.Len(t, w.deploys(), 1)
	})
}

func TestPolicyIsCheckedAgainBeforeAnApprovedCallRuns(t *testing.T) {
	for want, change := range map[string]func(*agent.Agent){
		"denied now":             func(a *agent.Agent) { a.Policy = approvals.Policy{"deploy": approvals.Deny} },
		"needs two approvers":    func(a *agent.Agent) { a.Policy = approvals.Policy{"deploy": approvals.ApproveTwo} },
		"no longer has the tool": func(a *agent.Agent) { a.Tools = nil },
		"no longer exists":       func(a *agent.Agent) { a.ID = "renamed" },
	} {
		inWorld(t, func(t *testing.T, w *world) {
			w.say(carol, room, "/delegate ops "+deployProd)
			w.configure(change)
			w.press(alice, w.card(alice), "Approve")
			assert.Empty(t, w.deploys())
			assert.Equal(t, approvals.Failed, w.proposal("p1").State)
			assert.Contains(t, w.text(room), want)
		})
	}
}

func TestAFileThatChangedSinceItsCardIsLeftAlone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		path := filepath.Join(w.dir, "ops", "workspace", "a.txt")
		w.say(carol, dm(carol), `call file_write {"path": "a.txt", "content": "one\n"}`)
		w.setPolicy("file_write", approvals.Approve)
		w.say(carol, dm(carol), `call file_write {"path": "a.txt", "content": "two\n"}`)
		card := w.card(alice)
		assert.Contains(t, card.Text, "-one\n+two")

		require.NoError(t, os.WriteFile(path, []byte("by hand\n"), 0o600))
		w.press(alice, card, "Approve")
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, "by hand\n", string(content))
		assert.Contains(t, w.now(alice, card).Text, "changed")
	})
}

func TestLongAndInvisibleArgumentsAreShown(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		long := strings.Repeat("&", 3700)
		w.say(carol, dm(carol), `call deploy {"target": "pr\u202eod", "text": "`+long+`"}`)
		posts := w.chat.Posts(dm(alice))
		card := posts[len(posts)-1]
		assert.NotEmpty(t, card.Buttons)
		assert.Contains(t, card.Text, "Shortened here")
		assert.Contains(t, card.Text, `target: "pr\u{202E}od"`)
		assert.Equal(t, 3700, strings.Count(joined(posts[:len(posts)-1]), "&"))
		assert.NotContains(t, joined(posts), "\u202e")
	})
}

func TestACallCutByACrashIsUnknownAndNeverRepeated(t *testing.T) {
	for _, rule := range []approvals.Rule{approvals.Approve, approvals.Auto} {
		inWorld(t, func(t *testing.T, w *world) {
			w.setPolicy("deploy", rule)
			w.onDeploy(hangs)
			w.say(carol, room, "/delegate ops "+deployProd)
			if rule == approvals.Approve {
				w.press(alice, w.card(alice), "Approve")
			}
			w.crash(0)
			w.crash(time.Hour)

			assert.Len(t, w.deploys(), 1)
			for _, at := range []channel.Place{dm(alice), dm(bob), room} {
				assert.Equal(t, 1, strings.Count(w.text(at), "The outcome of an action is unknown"), "%s in %s", rule, at.Chat)
			}
			assert.Contains(t, w.lastRequest(), "Do not repeat it")
			assert.True(t, w.task("t1").Status.Ended())
		})
	}
}

func TestHowAToolEndsDecidesTheOutcome(t *testing.T) {
	for name, c := range map[string]struct {
		run  func(context.Context) (tool.Result, error)
		want approvals.State
	}{
		"error":   {func(context.Context) (tool.Result, error) { return tool.Result{}, errors.New("no " + secret) }, approvals.Failed},
		"unknown": {func(context.Context) (tool.Result, error) { return tool.Result{}, tool.ErrUnknown }, approvals.Unknown},
		"panic":   {func(context.Context) (tool.Result, error) { panic("bug") }, approvals.Unknown},
		"timeout": {hangs, approvals.Unknown},
	} {
		inWorld(t, func(t *testing.T, w *world) {
			w.onDeploy(c.run)
			w.say(carol, dm(carol), deployProd)
			w.press(alice, w.card(alice), "Approve")
			w.wait(time.Hour)
			assert.Equal(t, c.want, w.proposal("p1").State, name)
			assert.Contains(t, w.text(dm(carol)), "⚠️", name)
			assert.NotContains(t, w.text(dm(carol))+w.text(dm(alice))+w.lastRequest(), secret, name)
		})
	}
}

func TestAnApprovedCallWaitsForNoBusyConversation(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), deployProd)
		w.say(carol, dm(carol), "hang")
		w.press(alice, w.card(alice), "Approve")
		assert.Len(t, w.deploys(), 1)
	})
}

func TestCancelWithdrawsTheProposal(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(bob, room, "/delegate ops "+deployProd)
		card := w.card(alice)
		assert.Contains(t, w.say(carol, room, "/cancel t1"), "Only an approver")
		assert.Contains(t, w.say(bob, room, "/cancel T1"), "Canceled task t1")
		assert.Contains(t, w.now(alice, card).Text, "Withdrawn")
		assert.Contains(t, w.press(alice, card, "Approve"), "already withdrawn")
		assert.Contains(t, w.say(bob, room, "/cancel 1"), "canceled already")
		assert.Empty(t, w.deploys())
	})
}

// stubborn repeats its last call whenever Countersign tells it something.
func stubborn(call string) func(context.Context, model.Request) (model.Reply, error) {
	return func(ctx context.Context, r model.Request) (model.Reply, error) {
		last := r.Messages[len(r.Messages)-1].Content
		if strings.Contains(last, "[Countersign]") || strings.HasPrefix(last, "Whether") {
			r.Messages = append(slices.Clone(r.Messages), model.Message{Role: model.RoleUser, Content: call})
		}
		return obey(ctx, r)
	}
}

func TestAnUnknownCallIsNotRepeatedWithoutAPerson(t *testing.T) {
	for _, rule := range []approvals.Rule{approvals.Approve, approvals.Auto} {
		inWorld(t, func(t *testing.T, w *world) {
			w.setPolicy("deploy", rule)
			w.setScript(stubborn(deployProd))
			w.onDeploy(func(context.Context) (tool.Result, error) { return tool.Result{}, tool.ErrUnknown })
			w.say(carol, dm(carol), deployProd)
			if rule == approvals.Approve {
				w.press(alice, w.card(alice), "Always allow")
			}
			assert.Len(t, w.deploys(), 1)
			assert.Contains(t, w.card(alice).Text, "whether it took effect is unknown")
			assert.NotContains(t, w.card(alice).Buttons, "Always allow")
		})
	}
}

func TestAGrantDoesNotOvertakeAnOpenCard(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		second := `call deploy {"target": "prod", "text": "second"}`
		w.setScript(stubborn(second))
		w.say(carol, dm(carol), deployProd+"\n"+second)
		w.press(alice, w.withButton(dm(alice), "Approve")[0], "Always allow")
		assert.Len(t, w.deploys(), 1)
		assert.Contains(t, w.card(alice).Text, "second")
	})
}

func TestApprovedCallsOfOneRunKeepTheirOrder(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.onDeploy(takesASecond)
		w.say(carol, dm(carol), "call deploy {\"target\": \"build\"}\n"+deployProd)
		for _, card := range w.withButton(dm(alice), "Approve") {
			w.press(alice, card, "Approve")
		}
		assert.Equal(t, []string{`{"target":"build"}`}, w.deploys())
		w.wait(2 * time.Second)
		assert.Len(t, w.deploys(), 2)
	})
}

func TestWhatRanIsToldEvenIfItsTaskEnds(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.onDeploy(takesASecond)
		w.say(carol, room, "/delegate ops "+deployProd)
		w.press(alice, w.card(alice), "Approve")
		w.say(carol, room, "/cancel t1")
		w.wait(time.Second)
		assert.Contains(t, w.text(room), "p1 had started already, and is done")
		assert.Len(t, w.asked(), 2)
		w.say(carol, room, "/delegate ops what happened?")
		assert.Contains(t, w.lastRequest(), "p1 (Deploy to prod) was approved by alice via chat; it is done")

		w.say(carol, room, "/delegate ops "+deployProd)
		w.setScript(func(context.Context, model.Request) (model.Reply, error) { return model.Reply{}, errors.New("down") })
		w.press(alice, w.card(alice), "Approve")
		w.wait(time.Second)
		assert.Contains(t, w.text(room), "it had taken 1 action:\n• Deploy to prod (p2, done)")
	})
}

func TestStopLeavesOtherRunsProposalsAlone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), deployProd)
		w.say(carol, dm(carol), "write a poem and hang")
		w.say(carol, dm(carol), "/stop")
		w.press(alice, w.card(alice), "Approve")
		assert.Len(t, w.deploys(), 1)
		assert.Contains(t, w.lastRequest(), "left unfinished: stopped by carol")
	})
}

func TestAWaitingTaskOutlivesItsTrimmedHistory(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setScript(summarising(obey))
		w.configure(func(a *agent.Agent) { a.MaxContextTokens = 1000 })
		w.say(carol, dm(carol), "/delegate ops then tag it\n"+deployProd)
		for range 4 {
			w.say(carol, dm(carol), strings.Repeat("chatter ", 100))
		}
		require.NotContains(t, w.lastRequest(), "then tag it")
		w.press(alice, w.card(alice), "Approve")
		assert.Contains(t, w.lastRequest(), "then tag it")
	})
}

func TestPendingProposalsAreLimited(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var calls strings.Builder
		for i := range 101 {
			fmt.Fprintf(&calls, "call deploy {\"target\": \"%d\"}\n", i)
		}
		assert.Contains(t, w.say(carol, dm(carol), calls.String()), "100 of your calls wait for approval already")
		assert.Len(t, w.withButton(dm(alice), "Approve"), 100)
	})
}
