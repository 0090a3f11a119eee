package engine_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/control"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
)

// Presses, typed commands, the CLI's path, cancels and the expiry all meet at the
// proposal's last instant, some of them repeated and some after a crash.
func TestOneDecisionWinsAndTheCallRunsAtMostOnce(t *testing.T) {
	outcomes := map[approvals.State]int{}
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				random := rand.New(rand.NewPCG(seed, 1))
				w.say(carol, room, "/delegate ops "+deployProd)
				moves := decisionMoves(w)
				w.crash(24*time.Hour - 2*time.Millisecond)

				for range 2 {
					var racers sync.WaitGroup
					for range 1 + random.IntN(8) {
						move, delay := moves[random.IntN(len(moves))], time.Duration(random.IntN(5))*time.Millisecond
						racers.Go(func() {
							time.Sleep(delay)
							move()
						})
					}
					racers.Wait()
					w.wait(time.Second)
					if random.IntN(2) == 0 {
						w.crash(0)
					}
				}
				outcomes[checkOneDecision(t, w)]++
			})
		})
	}
	for _, state := range []approvals.State{approvals.Done, approvals.Rejected, approvals.Expired, approvals.Withdrawn} {
		assert.Positive(t, outcomes[state], "no seed ended as %s", state)
	}
}

func decisionMoves(w *world) []func() {
	moves := []func(){func() { w.chat.SayAs(carol, room, "/cancel t1") }}
	for _, person := range []string{alice, bob} {
		card := w.card(person)
		for _, label := range card.Buttons {
			moves = append(moves, func() { w.chat.PressAs(person, card, label) })
		}
		for _, verb := range []string{"/approve ", "/reject "} {
			moves = append(moves, func() { w.chat.SayAs(person, dm(person), verb+codeOn(card)) })
		}
	}
	for _, verdict := range []approvals.Verdict{approvals.Yes, approvals.No} {
		moves = append(moves, func() {
			err := w.db.Write(w.t.Context(), func(tx *store.Tx) error {
				_, err := w.control.Decide(tx, control.Actor{Audit: audit.Person("", "cli", "cli")}, "p1", verdict, "")
				return err
			})
			assert.True(w.t, err == nil || refusal.Is(err), err)
		})
	}
	return moves
}

func checkOneDecision(t *testing.T, w *world) approvals.State {
	p := w.proposal("p1")
	approved, withdrawn := len(w.audited("proposal.approved")), len(w.audited("proposal.withdrawn"))
	verdicts := approved + len(w.audited("proposal.rejected")) + len(w.audited("proposal.expired"))
	// A cancel can still stop a call that has been approved and has not started.
	require.True(t, verdicts == 1 || verdicts == 0 && withdrawn == 1, "%d verdicts, %d withdrawals", verdicts, withdrawn)
	if p.State == approvals.Done {
		assert.Equal(t, 1, approved)
		assert.Equal(t, []string{`{"target":"prod"}`}, w.deploys())
	} else {
		assert.Empty(t, w.deploys())
	}
	assert.LessOrEqual(t, len(p.Votes), 1)
	assert.Empty(t, append(w.withButton(dm(alice), "Approve"), w.withButton(dm(bob), "Approve")...))
	wakes := strings.Count(w.text(room), "Your deploy call p1")
	assert.True(t, wakes == 1 || wakes == 0 && len(w.audited("task.canceled")) > 0, "the agent was woken %d times", wakes)
	assert.True(t, w.task("t1").Status.Ended())
	return p.State
}
