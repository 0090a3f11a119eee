package files

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	agents "countersign/engine/agent"
)

func TestPrivateFilesGoOnlyAfterTheirOwnerHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const month = 30 * 24 * time.Hour
		ops := &agents.Agent{Dir: t.TempDir()}
		require.NoError(t, os.MkdirAll(ops.Private("bob"), 0o700))
		require.NoError(t, os.WriteFile(ops.Private("bob")+"/payslip.txt", nil, 0o600))
		sweep := func(listed bool) int {
			dropped, err := expirePrivate(ops, func(string) bool { return listed }, time.Now().Add(-month))
			require.NoError(t, err)
			return dropped
		}
		for _, listed := range []bool{true, false, true, false} {
			sweep(listed)
			time.Sleep(month + time.Hour)
			require.FileExists(t, ops.Private("bob")+"/payslip.txt")
		}
		assert.Equal(t, 1, sweep(false))
		assert.NoDirExists(t, ops.Private("bob"))
	})
}
