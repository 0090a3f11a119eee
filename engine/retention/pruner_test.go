package retention

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

// A probe has only the audit's table and its own, so each sweep that it counts fails.
type probe struct {
	Pruner
	sweeps int
	told   []string
}

func newProbe(t *testing.T) *probe {
	p := &probe{}
	p.Pruner = Pruner{
		Host:   &module.Host{DB: storetest.Open(t, audit.Schema, Schema), Settings: func() *instance.Settings { return &instance.Settings{Zone: time.UTC} }},
		Config: func() Config { p.sweeps++; return DefaultConfig() },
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

func TestAFailingSweepIsToldOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProbe(t)
		p.serve(t, 3*time.Hour)
		assert.Equal(t, 3, p.sweeps)
		require.Len(t, p.told, 1)
		assert.Contains(t, p.told[0], "could not be deleted")
	})
}
