package digest_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/module"
	"countersign/engine/modules/digest"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
	"countersign/store/text"
)

var modules = module.Set{digest.Module{}}

func setDigest(w *World, enabled bool) {
	w.ChangeSettings(func(r *instance.Settings) { SetTable(r, digest.Config{Enabled: enabled, At: 8 * 60}) })
	w.DB.WakeAll()
}

func TestDigestComesOnceADay(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		digests := func() int { return strings.Count(w.Transcript(DM(Bob)), "Daily digest") }
		w.SetBudget(5)
		setDigest(w, true)
		w.Say(Carol, DM(Carol), "hello")
		w.Wait(9 * time.Hour)
		assert.Regexp(t, `(?s)in 1 run.*\$0.30 today`, w.Transcript(DM(Bob)))
		w.Crash(time.Hour)
		assert.Equal(t, 1, digests())
		w.Crash(69 * time.Hour) // to 07:00
		assert.Equal(t, 2, digests())
		w.Wait(24 * time.Hour)
		assert.Equal(t, 2, digests(), "the late one was that day's")
		w.Wait(2 * time.Hour)
		assert.Equal(t, 3, digests())
		setDigest(w, false)
		w.Wait(72 * time.Hour)
		assert.Equal(t, 3, digests())
		assert.NotContains(t, w.Transcript(DM(Carol)), "Daily digest")
	})
}

func TestDigestHeadExposesAChangedLog(t *testing.T) {
	for name, rewrite := range map[string]bool{"shortened": false, "rewritten": true} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				setDigest(w, true)
				w.Say(Carol, DM(Carol), "hello")
				w.Wait(9 * time.Hour)
				head := regexp.MustCompile(`--head ((\d+):[0-9a-f]{64})`).FindStringSubmatch(w.Transcript(DM(Alice)))
				require.NotNil(t, head)
				require.NoError(t, audit.VerifyHead(w.DB, head[1]))
				storetest.Write(t, w.DB, func(tx *store.Tx) error {
					return errors.Join(tx.Exec(`DROP TRIGGER audit_no_delete`), tx.Exec(`DELETE FROM audit WHERE id >= ?`, head[2]),
						tx.Exec(`UPDATE sqlite_sequence SET seq = (SELECT max(id) FROM audit) WHERE name = 'audit'`))
				})
				if rewrite {
					w.Say(Carol, DM(Carol), "another history")
				}
				_, err := audit.Verify(w.DB)
				require.NoError(t, err, "the chain alone looks whole")
				assert.ErrorContains(t, audit.VerifyHead(w.DB, head[1]), "rewritten or shortened")
			})
		})
	}
}

func TestDigestKeepsItsDaysAcrossAGapInTheClock(t *testing.T) {
	for name, c := range map[string]struct {
		zone string
		from time.Time
		at   text.Clock
		// digests includes a late one at the start, which stands for that day's.
		digests int
	}{
		"the gap starts the day": {"America/Santiago", time.Date(2027, 9, 3, 12, 0, 0, 0, time.UTC), 30, 5},
		"the gap ends the day":   {"America/Nuuk", time.Date(2027, 3, 26, 12, 0, 0, 0, time.UTC), 23*60 + 30, 4},
	} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				zone, err := text.Zone(c.zone)
				require.NoError(t, err)
				w.Crash(time.Until(c.from))
				w.SetBudget(5)
				w.ChangeSettings(func(r *instance.Settings) { r.Zone = zone; SetTable(r, digest.Config{Enabled: true, At: c.at}) })
				for day := range 4 {
					w.DB.WakeAll()
					for range day + 1 {
						w.Say(Carol, DM(Carol), "hello")
					}
					w.Wait(24 * time.Hour)
				}
				assert.Len(t, w.Audited("digest.sent"), c.digests)
				if c.at == 30 {
					assert.Regexp(t, `(?s)\$0.30 yesterday.*\$0.60 yesterday.*\$0.90 yesterday.*\$1.20 yesterday`, w.Transcript(DM(Bob)))
				}
			})
		})
	}
}
