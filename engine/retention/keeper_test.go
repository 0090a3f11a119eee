package retention

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/agent"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

// A probe has only the audit's table, so each sweep that it counts fails.
type probe struct {
	Keeper
	sweeps int
	told   []string
}

func newProbe(t *testing.T) *probe {
	p := &probe{}
	p.Keeper = Keeper{
		DB:     storetest.Open(t, audit.Schema),
		Config: func() Config { p.sweeps++; return DefaultConfig() },
		Roster: func() *agent.Roster { return &agent.Roster{Zone: time.UTC} },
		Tell:   func(_ *store.Tx, text string) error { p.told = append(p.told, text); return nil },
	}
	return p
}

func (p *probe) serve(t *testing.T, d time.Duration) {
	storetest.Write(t, p.DB, func(tx *store.Tx) error { return audit.Append(tx, bySystem, "service.started", "", nil) })
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	p.Run(ctx)
}

func TestNothingIsDeletedForAWeekAfterALeap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProbe(t)
		p.serve(t, time.Minute)
		time.Sleep(200 * day)
		p.serve(t, 3*day)
		p.serve(t, 4*day)
		assert.Zero(t, p.sweeps)
		require.Len(t, p.told, 1)
		assert.Contains(t, p.told[0], "If that is wrong")
		p.serve(t, time.Hour)
		assert.Equal(t, 1, p.sweeps)
	})
}

func TestAnIdleServiceIsNoLeap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProbe(t)
		p.serve(t, time.Minute)
		for range 40 {
			time.Sleep(day)
			hold, err := p.holdsOff(t.Context())
			require.NoError(t, err)
			require.False(t, hold)
		}
	})
}

func TestAFailingSweepIsToldOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProbe(t)
		p.serve(t, 3*time.Hour)
		assert.Equal(t, 3, p.sweeps)
		require.Len(t, p.told, 1)
		assert.Contains(t, p.told[0], "could not be deleted")
	})
}
