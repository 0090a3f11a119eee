package backup

import (
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"countersign/store"
	"countersign/store/audit"
)

// The audit is the only record of the automatic backups. These are its subject and actions.
const (
	subject  = "backups/"
	made     = "backup.made"
	failed   = "backup.failed"
	overdue  = "backup.overdue"
	off      = "backup.off"
	restored = "backup.restored"
)

// rowsRead is more than a week of failures.
const rowsRead = 200

// A record is how the automatic backups stand.
type record struct {
	// madeAt is zero without a backup since the first start or the last restore, which is then since.
	madeAt, since, failedAt time.Time
	// trouble is what people have been told, and has not ended.
	trouble   string
	remarked  int
	remarks   []string
	opensWith string
}

type detail struct {
	Cause     string
	Remarked  int
	Remarks   []string
	OpensWith string `json:"opens_with"`
}

func latest(q store.Querier, limit int) ([]audit.Entry, error) {
	rows, _, err := audit.Search(q, audit.Filter{Subject: subject}, limit)
	return rows, err
}

// Trouble returns what is wrong with the automatic backups, or "".
func Trouble(q store.Querier) (string, error) {
	rows, err := latest(q, 1)
	if err != nil || len(rows) == 0 {
		return "", err
	}
	var d detail
	err = json.Unmarshal(rows[0].Detail, &d)
	return d.Cause, err
}

// RecordRestore adds a restore to the audit. The backups that it knew of count no longer.
func RecordRestore(tx *store.Tx, by audit.Actor, d audit.Detail) error {
	return audit.Append(tx, by, restored, subject, d)
}

func readRecord(q store.Querier) (r record, err error) {
	rows, err := latest(q, rowsRead)
	for i, row := range rows {
		var d detail
		if err := json.Unmarshal(row.Detail, &d); err != nil {
			return r, err
		}
		if i == 0 {
			r.trouble = d.Cause
		}
		switch row.Action {
		case failed:
			r.failedAt = cmp.Or(r.failedAt, row.At)
		case made:
			r.madeAt, r.since, r.remarked, r.remarks, r.opensWith = row.At, row.At, d.Remarked, d.Remarks, d.OpensWith
			return r, nil
		case restored:
			r.since = row.At
			return r, nil
		}
	}
	first, firstErr := audit.After(q, 0, 1)
	if r.since = time.Now(); len(first) > 0 {
		r.since = first[0].At
	}
	return r, errors.Join(err, firstErr)
}

func (r record) overdueAt(c Config) time.Time { return r.since.Add(c.Every + max(c.Every, time.Hour)) }
