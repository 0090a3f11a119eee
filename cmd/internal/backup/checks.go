package backup

import (
	"fmt"
	"time"

	"countersign/store/health"
	"countersign/store/text"
)

// Checks reports on the automatic backups. It opens none, and needs no vault.
func (s Source) Checks(c Config) []health.Result {
	if !c.Enabled {
		return []health.Result{health.Warning("backup", "Automatic backups are off.", "Remove enabled = false from [backup], or run `countersign backup FILE` regularly.")}
	}
	r, err := readRecord(s.DB)
	if err != nil {
		return []health.Result{health.Unreadable("backup", err)}
	}
	findings := []health.Result{s.judge(c, r)}
	if r.remarked > 0 && len(r.remarks) > 0 {
		findings = append(findings, health.Warning("backup:left-out", fmt.Sprintf("The last one lacks %s, such as %s.", text.Count(r.remarked, "file"), r.remarks[0]),
			"See `countersign audit list --subject "+subject+" --json`, and keep those that matter some other way."))
	}
	return append(findings, s.checkKey(c))
}

func (s Source) checkKey(c Config) health.Result {
	const check = "backup:key"
	switch state, err := s.keyState(c); {
	case err != nil:
		return health.Unreadable(check, err)
	case state.lack != "":
		return health.Warning(check, state.lack, state.remedy)
	default:
		return health.Good(check, "New ones open anywhere, secrets included, with %s.", state.opener)
	}
}

func (s Source) judge(c Config, r record) health.Result {
	const check = "backup"
	kept, age := s.kept(), text.Duration(time.Since(r.since))
	switch {
	case r.trouble != "" && !r.failedAt.IsZero():
		return health.Failure(check, r.trouble, "Mend that; the running service tries again within the hour. `countersign backup FILE` makes one now.")
	case time.Now().After(r.overdueAt(c)):
		return health.Warning(check, "It is overdue: there has been none for "+age+".",
			"Keep the service running for "+text.Duration(settleTime)+", or run `countersign backup FILE`.")
	case r.madeAt.IsZero():
		return health.Good(check, "There is none yet; the service makes one %s after its start.", text.Duration(min(settleTime, c.Every)))
	case len(kept) == 0:
		return health.Warning(check, "One was made "+age+" ago, but "+s.Dir+" holds none.", "Check that folder, or run `countersign backup FILE`.")
	}
	return health.Good(check, "The last was made and verified %s ago, and %s holds %d.", age, s.Dir, len(kept))
}
