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
	. "countersign/engine/internal/enginetest"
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
			InWorld(t, modules, func(t *testing.T, w *World) {
				random := rand.New(rand.NewPCG(seed, 1))
				w.Say(Carol, Room, "/delegate ops "+deployProd)
				moves := decisionMoves(w)
				w.Crash(24*time.Hour - 2*time.Millisecond)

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
					w.Wait(time.Second)
					if random.IntN(2) == 0 {
						w.Crash(0)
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

func decisionMoves(w *World) []func() {
	moves := []func(){func() { w.Chat.SayAs(Carol, Room, "/cancel t1") }}
	for _, person := range []string{Alice, Bob} {
		card := w.Card(person)
		for _, label := range card.Buttons {
			moves = append(moves, func() { w.Chat.PressAs(person, card, label) })
		}
		for _, verb := range []string{"/approve ", "/reject "} {
			moves = append(moves, func() { w.Chat.SayAs(person, DM(person), verb+codeOn(card)) })
		}
	}
	for _, verdict := range []approvals.Verdict{approvals.Yes, approvals.No} {
		moves = append(moves, func() {
			err := w.DB.Write(w.T.Context(), func(tx *store.Tx) error {
				_, err := w.Control.Decide(tx, control.Actor{Audit: audit.Person("", "cli", "cli")}, "p1", verdict, "")
				return err
			})
			assert.True(w.T, err == nil || refusal.Is(err), err)
		})
	}
	return moves
}

func checkOneDecision(t *testing.T, w *World) approvals.State {
	p := w.Proposal("p1")
	approved, withdrawn := len(w.Audited("proposal.approved")), len(w.Audited("proposal.withdrawn"))
	verdicts := approved + len(w.Audited("proposal.rejected")) + len(w.Audited("proposal.expired"))
	// A cancel can still stop a call that has been approved and has not started.
	require.True(t, verdicts == 1 || verdicts == 0 && withdrawn == 1, "%d verdicts, %d withdrawals", verdicts, withdrawn)
	if p.State == approvals.Done {
		assert.Equal(t, 1, approved)
		assert.Equal(t, []string{`{"target":"prod"}`}, w.Deploys())
	} else {
		assert.Empty(t, w.Deploys())
	}
	assert.LessOrEqual(t, len(p.Votes), 1)
	assert.Empty(t, append(w.WithButton(DM(Alice), "Approve"), w.WithButton(DM(Bob), "Approve")...))
	wakes := strings.Count(w.Transcript(Room), "Your deploy call p1")
	assert.True(t, wakes == 1 || wakes == 0 && len(w.Audited("task.canceled")) > 0, "the agent was woken %d times", wakes)
	assert.True(t, w.Task("t1").Status.Ended())
	return p.State
}
