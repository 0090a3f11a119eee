package audit_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

func TestSearchPagesThroughEveryMatchOnce(t *testing.T) {
	db := storetest.Open(t, audit.Schema)
	const rows = 12_000 // more than one search with several filters looks at
	storetest.Write(t, db, func(tx *store.Tx) error {
		return tx.Exec(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
			INSERT INTO audit SELECT i, i * 1000, 'a' || (i % 1000), '', '', iif(i % 7, 'common', 'rare'), 's' || (i % 3), '{}', '', '' FROM n`, rows)
	})
	for _, f := range []audit.Filter{
		{Actor: "a5"}, {Actor: "a5", Action: "common"}, {Actor: "a5", Action: "rare", Subject: "s1"}, {Actor: "nobody", Action: "common"},
		{Until: time.Unix(30, 0)}, {Actor: "a5", Until: time.Unix(3005, 0)}, {Until: time.Unix(1, 0)}, {Actor: "a0", Until: time.Unix(rows+1, 0)},
	} {
		var want, got []int64
		for i := int64(rows); i > 0; i-- {
			if (f.Actor == "" || f.Actor == fmt.Sprint("a", i%1000)) && (f.Action == "" || (f.Action == "rare") == (i%7 == 0)) &&
				(f.Subject == "" || f.Subject == fmt.Sprint("s", i%3)) && (f.Until.IsZero() || i < f.Until.Unix()) {
				want = append(want, i)
			}
		}
		for more := true; more; more = f.Before != 0 {
			page, next, err := audit.Search(db, f, 7)
			require.NoError(t, err)
			for _, e := range page {
				got = append(got, e.ID)
			}
			f.Before = next
		}
		assert.Equal(t, want, got, "%+v", f)
	}
}

func TestSearchRefusesAPageOfNoRows(t *testing.T) {
	db := storetest.Open(t, audit.Schema)
	appendRows(t, db, 1)
	for _, limit := range []int{0, -1} {
		_, _, err := audit.Search(db, audit.Filter{}, limit)
		assert.ErrorContains(t, err, "at least 1")
	}
}
