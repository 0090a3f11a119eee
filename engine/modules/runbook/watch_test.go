package runbook

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/tool"
	"countersign/store/storetest"
)

func TestAWatchOfHoursStaysSmallAndCurrent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const secret = "s3cr3t-t0ken-value"
		db := storetest.Open(t, Module{}.Schema())
		db.Secrets.Add(secret)
		var marks atomic.Int32
		w := &watch{mark: func(context.Context) error { marks.Add(1); return nil }}
		_, stop, err := w.start(t.Context(), db, tool.Call{Run: "r1"}, "migrate", []string{"migrate"}, 6*time.Hour)
		require.NoError(t, err)

		for minute := range 120 {
			_, err := fmt.Fprintf(&w.printed, "%sminute %d\n%s", strings.Repeat("\nlogin with "+secret+" done\n", 500), minute, secret[:9])
			require.NoError(t, err)
			time.Sleep(longestLag)
			synctest.Wait()
			all, err := allRunning(db)
			require.NoError(t, err)
			require.True(t, strings.HasSuffix(all[0].Latest, fmt.Sprint("minute ", minute)))
			require.NotContains(t, all[0].Latest, "s3cr")
			require.LessOrEqual(t, len(all[0].Latest), latestBytes)
			time.Sleep(time.Minute - longestLag)
		}
		stop()
		assert.LessOrEqual(t, len(w.printed.end), 2*windowBytes)
		assert.InDelta(t, 120, marks.Load(), 5)
		all, err := allRunning(db)
		require.NoError(t, err)
		assert.Empty(t, all)
	})
}
