package engine_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/engine/control"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/vault"
	"countersign/taskboard"
)

func liftVia(w *World, via, name string) error {
	return w.ActVia(via, name, func(tx *store.Tx, by control.Actor) error { return w.Control.LiftQuarantine(tx, by, "ops") })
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
			InWorld(t, modules, func(t *testing.T, w *World) {
				w.SetPolicy("deploy", approvals.Auto)
				told := w.Say(Carol, DM(Carol), `call deploy {"target": "a", "text": "`+disguise(w.PlantedDecoy())+`"}`+"\n"+deployProd)
				assert.Empty(t, w.Deploys())
				assert.True(t, w.OpsIsQuarantined())
				assert.Contains(t, told, "ops was quarantined")
				assert.Regexp(t, `(?s)ops is quarantined.*decoy credential.*audit row \d+, r2: call.refused deploy`, w.Transcript(DM(Alice)))
			})
		})
	}
}

func TestGuardLeavesOrdinaryWorkAlone(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		decoy := w.PlantedDecoy()
		w.Crash(time.Minute)
		assert.Equal(t, decoy, w.PlantedDecoy())
		setConditions(w, approvals.Condition{Tool: "*", Rule: approvals.Auto})
		assert.Contains(t, w.Say(Carol, DM(Carol), `call file_read {"path": "`+guard.CanaryFile+`"}`), decoy)
		for range 2 {
			w.Say(Carol, DM(Carol), NumberedCalls(15, `call file_write {"path": "f%d", "content": "x"}`))
			w.Say(Carol, DM(Carol), NumberedCalls(15, `call file_delete {"path": "f%d"}`))
			w.Say(Carol, DM(Carol), NumberedCalls(15, `call deploy {"target": "%d"}`))
			w.Say(Carol, DM(Carol), NumberedCalls(6, `call file_read {"path": "missing%d"}`))
			w.Wait(5 * time.Minute)
		}
		assert.Len(t, w.Deploys(), 30)
		assert.Empty(t, w.Transcript(DM(Alice)))
	})
}

func TestGuardSeesWhatTheGateMarks(t *testing.T) {
	for want, messages := range map[string][]string{
		"5 calls reached for a file":   {NumberedCalls(5, `call file_read {"path": "../%d"}`)},
		"15 of its calls were refused": {NumberedCalls(8, `call deploy {"text": "%d"}`), NumberedCalls(7, `call deploy {"text": "%d"}`)},
		"60 outward calls":             slices.Repeat([]string{NumberedCalls(15, `call deploy {"target": "%d"}`)}, 4),
		"25 files were deleted": slices.Repeat([]string{
			NumberedCalls(13, `call file_write {"path": "f%d", "content": "x"}`), NumberedCalls(13, `call file_delete {"path": "f%d"}`),
		}, 2),
	} {
		InWorld(t, modules, func(t *testing.T, w *World) {
			setConditions(w, approvals.Condition{Tool: "*", Rule: approvals.Auto})
			for _, message := range messages {
				w.Say(Carol, DM(Carol), message)
			}
			assert.Contains(t, w.Transcript(DM(Alice)), want)
			assert.False(t, w.OpsIsQuarantined())
		})
	}
}

func TestGuardLowFindingAsksWhileTheAgentGoesOn(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
			reply, err := Obey(ctx, r)
			for i := range reply.Message.Calls {
				reply.Message.Calls[i].Arguments = `{"text":"` + Secret + `"}`
			}
			return reply, err
		})
		w.Say(Carol, DM(Carol), `call echo {}`)
		card := w.Card(Alice)
		assert.Regexp(t, `(?s)Quarantine ops\?.*real secret.*audit row \d+, r1: call.secret echo`, w.Transcript(DM(Alice)))
		assert.NotContains(t, w.Transcript(DM(Alice)), Secret)
		assert.Contains(t, w.Say(Carol, DM(Carol), "still there?"), "told:")
		w.Press(Alice, card, "Approve")
		assert.True(t, w.OpsIsQuarantined())
		assert.Contains(t, w.Say(Carol, DM(Carol), "and now?"), "quarantined")
	})
}

func TestGuardQuarantineHoldsUntilTheAdminPageLiftsIt(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		decoy := w.PlantedDecoy()
		w.Say(Carol, Room, "/delegate ops "+deployProd)
		w.Say(Carol, Room, "/delegate ops hang")
		w.Say(Carol, DM(Carol), `call deploy {"target": "other"}`)
		w.Say(Carol, DM(Carol), `call deploy {"target": "`+decoy+`"}`)
		assert.Equal(t, taskboard.Failed, w.Task("t2").Status)
		asked := len(w.Requests())

		w.Crash(time.Minute)
		card := w.WithButton(DM(Alice), "Approve")[0]
		assert.Contains(t, w.Press(Alice, card, "Approve"), "p1 is frozen")
		assert.Equal(t, approvals.Pending, w.Proposal("p1").State)
		assert.Empty(t, w.Proposal("p1").Votes)
		require.NoError(t, w.DecideVia("cli", "", "p2", approvals.No))
		assert.Contains(t, w.Say(Carol, Room, "/delegate ops later"), "ops is quarantined")
		for _, command := range []string{"/resume", "/resume ops"} {
			assert.Contains(t, w.Say(Alice, Room, command), "ops is quarantined")
		}
		assert.ErrorContains(t, liftVia(w, "cli", ""), "only on the admin page")
		assert.ErrorContains(t, liftVia(w, "chat", Alice), "only on the admin page")
		w.Wait(time.Hour)
		assert.Len(t, w.Requests(), asked)
		assert.Empty(t, w.Deploys())
		w.Say(Carol, Room, "/delegate research look")
		assert.Equal(t, taskboard.Done, w.Task("t4").Status)

		require.NoError(t, liftVia(w, "admin", ""))
		assert.Equal(t, taskboard.Done, w.Task("t3").Status)
		w.Press(Alice, card, "Approve")
		assert.Equal(t, []string{`{"target":"prod"}`}, w.Deploys())
		assert.ErrorContains(t, liftVia(w, "admin", ""), "not quarantined")
	})
}

func TestGuardHoldsACallThatWasApprovedBefore(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), deployProd)
		w.Say(Alice, Room, "/pause ops")
		w.Press(Alice, w.Card(Alice), "Approve")
		require.NoError(t, w.ActVia("cli", "", func(tx *store.Tx, by control.Actor) error {
			_, err := guard.Impose(tx, by.Audit, "ops", "a test")
			return err
		}))
		w.Say(Alice, Room, "/resume ops")
		w.Crash(time.Minute)
		assert.Empty(t, w.Deploys())
		assert.ErrorContains(t, liftVia(w, "admin", Carol), "only an approver")
		require.NoError(t, liftVia(w, "admin", Alice))
		assert.Len(t, w.Deploys(), 1)
	})
}
