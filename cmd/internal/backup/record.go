package backup

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/text"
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

// rowsRead is enough audit rows for more than a week of hourly failures.
const rowsRead = 200

// A history is the state of the automatic backups, as read from the audit.
type history struct {
	// madeAt is the time of the last backup, or zero if there has been none since the first start or
	// the last restore. since is the latest of those three events.
	madeAt, since, failedAt time.Time
	// trouble is the problem that people were last told of, if it still lasts.
	trouble   string
	remarked  int
	remarks   []string
	opensWith string
}

// detail is what the rows of the audit hold.
type detail struct {
	File      string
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

func readHistory(q store.Querier) (h history, err error) {
	rows, err := latest(q, rowsRead)
	if err != nil {
		return h, err
	}
	for i, row := range rows {
		var d detail
		if err := json.Unmarshal(row.Detail, &d); err != nil {
			return h, err
		}
		if i == 0 {
			h.trouble = d.Cause
		}
		switch row.Action {
		case failed:
			h.failedAt = cmp.Or(h.failedAt, row.At)
		case made:
			h.madeAt, h.since, h.remarked, h.remarks, h.opensWith = row.At, row.At, d.Remarked, d.Remarks, d.OpensWith
			return h, nil
		case restored:
			h.since = row.At
			return h, nil
		}
	}
	h.since = time.Now()
	first, err := audit.After(q, 0, 1)
	if len(first) > 0 {
		h.since = first[0].At
	}
	return h, err
}

func (h history) overdueAt(c Config) time.Time { return h.since.Add(c.Every + max(c.Every, time.Hour)) }

// sortAsMade puts the backups that the audit knows last, in the order in which they were made.
// Their names hold the clock's time, which may have been wrong.
func sortAsMade(q store.Querier, names []string) error {
	rows, err := latest(q, rowsRead)
	if err != nil {
		return err
	}
	order := map[string]int64{}
	for _, row := range rows {
		if row.Action == restored { // the rows before it lack the backups that were made after the restored one
			break
		}
		var d detail
		if row.Action == made && json.Unmarshal(row.Detail, &d) == nil {
			order[filepath.Base(d.File)] = row.ID
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(order[a], order[b]) })
	return nil
}

// Checks reports on the automatic backups. It opens none, and needs no vault.
func (s Source) Checks(c Config) []health.Result {
	if !c.Enabled {
		return []health.Result{health.Warning("backup", "Automatic backups are off.", "Remove enabled = false from [backup], or run `countersign backup FILE` regularly.")}
	}
	h, err := readHistory(s.DB)
	if err != nil {
		return []health.Result{health.Unreadable("backup", err)}
	}
	results := []health.Result{s.checkLatest(c, h)}
	if h.remarked > 0 && len(h.remarks) > 0 {
		results = append(results, health.Warning("backup:left-out", fmt.Sprintf("The last one lacks %s, such as %s.", text.Count(h.remarked, "file"), h.remarks[0]),
			"See `countersign audit list --subject "+subject+" --json`, and keep those that matter some other way."))
	}
	return append(results, s.checkKey(c))
}

func (s Source) checkKey(c Config) health.Result {
	const check = "backup:key"
	switch state, err := s.keyState(c); {
	case err != nil:
		return health.Unreadable(check, err)
	case state.problem != "":
		return health.Warning(check, state.problem, state.remedy)
	default:
		return health.Good(check, "New ones open anywhere, secrets included, with %s.", state.opener)
	}
}

func (s Source) checkLatest(c Config, h history) health.Result {
	const check = "backup"
	kept, age := s.automaticNames(), text.Duration(time.Since(h.since))
	switch {
	case h.trouble != "" && !h.failedAt.IsZero():
		return health.Failure(check, h.trouble, "Mend that; the running service tries again within the hour. `countersign backup FILE` makes one now.")
	case time.Now().After(h.overdueAt(c)):
		return health.Warning(check, "It is overdue: there has been none for "+age+".",
			"Keep the service running for "+text.Duration(settleTime)+", or run `countersign backup FILE`.")
	case h.madeAt.IsZero():
		return health.Good(check, "There is none yet; the service makes one %s after its start.", text.Duration(min(settleTime, c.Every)))
	case len(kept) == 0:
		return health.Warning(check, "One was made "+age+" ago, but "+s.Dir+" holds none.", "Check that folder, or run `countersign backup FILE`.")
	}
	return health.Good(check, "The last was made and verified %s ago, and %s holds %d.", age, s.Dir, len(kept))
}
