package runbook

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestACommandThatNoKillReachesIsNotAwaitedForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lasting := func(d time.Duration) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			return await(ctx, func() error { time.Sleep(d); return nil })
		}
		assert.NoError(t, lasting(time.Minute+time.Second))
		assert.ErrorIs(t, lasting(time.Hour), errUnstoppable)
		time.Sleep(time.Hour)
	})
}
