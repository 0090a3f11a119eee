package telegram

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

func TestAbsenceThatOutlastsTelegramsMemoryIsToldOnce(t *testing.T) {
	for away, warnings := range map[time.Duration]int{23 * time.Hour: 0, 30 * time.Hour: 1} {
		t.Run(away.String(), func(t *testing.T) {
			_, a := start(t, shortPolls)
			r := (&run{t: t, cursors: map[string]string{"polled": fmt.Sprint(time.Now().Add(-away).Unix())}}).start(a)
			eventually(t, "a poll ends", func() bool { return r.proofs() > 0 })
			r.cancel()
			<-r.done
			before := r.proofs()
			r.start(a)
			eventually(t, "a poll ends after the restart", func() bool { return r.proofs() > before })

			require.Len(t, r.seen(), warnings)
			for _, e := range r.seen() {
				assert.Equal(t, channel.Warning, e.Kind)
				assert.Equal(t, "telegram-messages-expired", e.Problem.Code)
			}
		})
	}
}
