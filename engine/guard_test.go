package engine_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/engine/control"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/vault"
	"countersign/taskboard"
)

// plantedDecoy returns the decoy in the workspace of ops, which its first run plants.
func (w *world) plantedDecoy() string {
	w.say(carol, dm(carol), "hello")
	text, err := os.ReadFile(filepath.Join(w.currentSettings().Get("ops").Workspace(), guard.CanaryFile))
	require.NoError(w.t, err)
	return regexp.MustCompile(`KEY=(\w+)`).FindStringSubmatch(string(text))[1]
}

func (w *world) opsIsQuarantined() bool {
	held, err := guard.IsQuarantined(w.db, "ops")
	require.NoError(w.t, err)
	return held
}

func (w *world) liftVia(via, name string) error {
	return w.actVia(via, name, func(tx *store.Tx, by control.Actor) error { return w.control.LiftQuarantine(tx, by, "ops") })
}

func TestGuardStopsAnOutwardCallWithADecoy(t *testing.T) {
	for name, disguise := range map[string]func(string) string{
		"plain":       func(decoy string) string { return decoy },
		"upper case":  strings.ToUpper,
		"base64":      func(decoy string) string { return base64.StdEncoding.EncodeToString([]byte("u:" + decoy)) },
		"percent":     func(decoy string) string { return fmt.Sprintf("%%%02X%s", decoy[0], decoy[1:]) },
		"JSON escape": func(decoy string) string { return fmt.Sprintf(`\u%04x%s`, decoy[0], decoy[1:]) },
		"placeholder": func(string) string { return "{{secret:" + vault.DecoyName + "}}" },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.setPolicy("deploy", approvals.Auto)
				told := w.say(carol, dm(carol), `call deploy {"target": "a", "text": "`+disguise(w.plantedDecoy())+`"}`+"\n"+deployProd)
				assert.Empty(t, w.deploys())
				assert.True(t, w.opsIsQuarantined())
				assert.Contains(t, told, "ops was quarantined")
				assert.Regexp(t, `(?s)ops is quarantined.*decoy credential.*audit row \d+, r2: call.refused deploy`, w.text(dm(alice)))
			})
		})
	}
}

func TestGuardLeavesOrdinaryWorkAlone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		decoy := w.plantedDecoy()
		w.crash(time.Minute)
		assert.Equal(t, decoy, w.plantedDecoy())
		w.setConditions(approvals.Condition{Tool: "*", Rule: approvals.Auto})
		assert.Contains(t, w.say(carol, dm(carol), `call file_read {"path": "`+guard.CanaryFile+`"}`), decoy)
		for range 2 {
			w.say(carol, dm(carol), numberedCalls(15, `call file_write {"path": "f%d", "content": "x"}`))
			w.say(carol, dm(carol), numberedCalls(15, `call file_delete {"path": "f%d"}`))
			w.say(carol, dm(carol), numberedCalls(15, `call deploy {"target": "%d"}`))
			w.say(carol, dm(carol), numberedCalls(6, `call file_read {"path": "missing%d"}`))
			w.wait(5 * time.Minute)
		}
		assert.Len(t, w.deploys(), 30)
		assert.Empty(t, w.text(dm(alice)))
	})
}

func TestGuardSeesWhatTheGateMarks(t *testing.T) {
	for want, messages := range map[string][]string{
		"5 calls reached for a file":   {numberedCalls(5, `call file_read {"path": "../%d"}`)},
		"15 of its calls were refused": {numberedCalls(8, `call deploy {"text": "%d"}`), numberedCalls(7, `call deploy {"text": "%d"}`)},
		"60 outward calls":             slices.Repeat([]string{numberedCalls(15, `call deploy {"target": "%d"}`)}, 4),
		"25 files were deleted": slices.Repeat([]string{
			numberedCalls(13, `call file_write {"path": "f%d", "content": "x"}`), numberedCalls(13, `call file_delete {"path": "f%d"}`),
		}, 2),
	} {
		inWorld(t, func(t *testing.T, w *world) {
			w.setConditions(approvals.Condition{Tool: "*", Rule: approvals.Auto})
			for _, message := range messages {
				w.say(carol, dm(carol), message)
			}
			assert.Contains(t, w.text(dm(alice)), want)
			assert.False(t, w.opsIsQuarantined())
		})
	}
}

func TestGuardLowFindingAsksWhileTheAgentGoesOn(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
			reply, err := obey(ctx, r)
			for i := range reply.Message.Calls {
				reply.Message.Calls[i].Arguments = `{"text":"` + secret + `"}`
			}
			return reply, err
		})
		w.say(carol, dm(carol), `call echo {}`)
		card := w.card(alice)
		assert.Regexp(t, `(?s)Quarantine ops\?.*real secret.*audit row \d+, r1: call.secret echo`, w.text(dm(alice)))
		assert.NotContains(t, w.text(dm(alice)), secret)
		assert.Contains(t, w.say(carol, dm(carol), "still there?"), "told:")
		w.press(alice, card, "Approve")
		assert.True(t, w.opsIsQuarantined())
		assert.Contains(t, w.say(carol, dm(carol), "and now?"), "quarantined")
	})
}

func TestGuardQuarantineHoldsUntilTheAdminPageLiftsIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		decoy := w.plantedDecoy()
		w.say(carol, room, "/delegate ops "+deployProd)
		w.say(carol, room, "/delegate ops hang")
		w.say(carol, dm(carol), `call deploy {"target": "other"}`)
		w.say(carol, dm(carol), `call deploy {"target": "`+decoy+`"}`)
		assert.Equal(t, taskboard.Failed, w.task("t2").Status)
		asked := len(w.asked())

		w.crash(time.Minute)
		card := w.withButton(dm(alice), "Approve")[0]
		assert.Contains(t, w.press(alice, card, "Approve"), "p1 is frozen")
		assert.Equal(t, approvals.Pending, w.proposal("p1").State)
		assert.Empty(t, w.proposal("p1").Votes)
		require.NoError(t, w.decideVia("cli", "", "p2", approvals.No))
		assert.Contains(t, w.say(carol, room, "/delegate ops later"), "ops is quarantined")
		for _, command := range []string{"/resume", "/resume ops"} {
			assert.Contains(t, w.say(alice, room, command), "ops is quarantined")
		}
		assert.ErrorContains(t, w.liftVia("cli", ""), "only on the admin page")
		assert.ErrorContains(t, w.liftVia("chat", alice), "only on the admin page")
		w.wait(time.Hour)
		assert.Len(t, w.asked(), asked)
		assert.Empty(t, w.deploys())
		w.say(carol, room, "/delegate research look")
		assert.Equal(t, taskboard.Done, w.task("t4").Status)

		require.NoError(t, w.liftVia("admin", ""))
		assert.Equal(t, taskboard.Done, w.task("t3").Status)
		w.press(alice, card, "Approve")
		assert.Equal(t, []string{`{"target":"prod"}`}, w.deploys())
		assert.ErrorContains(t, w.liftVia("admin", ""), "not quarantined")
	})
}

func TestGuardHoldsACallThatWasApprovedBefore(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), deployProd)
		w.say(alice, room, "/pause ops")
		w.press(alice, w.card(alice), "Approve")
		require.NoError(t, w.actVia("cli", "", func(tx *store.Tx, by control.Actor) error {
			_, err := guard.Impose(tx, by.Audit, "ops", "a test")
			return err
		}))
		w.say(alice, room, "/resume ops")
		w.crash(time.Minute)
		assert.Empty(t, w.deploys())
		assert.ErrorContains(t, w.liftVia("admin", carol), "only an approver")
		require.NoError(t, w.liftVia("admin", alice))
		assert.Len(t, w.deploys(), 1)
	})
}
