package safekeeping

import (
	"fmt"
	"time"

	"countersign/store/checkup"
	"countersign/store/words"
)

// Checks reports on the automatic backups. It opens none, and needs no vault.
func (s Source) Checks(c Config) []checkup.Finding {
	if !c.Enabled {
		return []checkup.Finding{checkup.Warning("backup", "Automatic backups are off.", "Remove enabled = false from [backup], or run `countersign backup FILE` regularly.")}
	}
	r, err := readRecord(s.DB)
	if err != nil {
		return []checkup.Finding{checkup.Unreadable("backup", err)}
	}
	findings := []checkup.Finding{s.judge(c, r)}
	if r.remarked > 0 && len(r.remarks) > 0 {
		findings = append(findings, checkup.Warning("backup:left-out", fmt.Sprintf("The last one lacks %s, such as %s.", words.Count(r.remarked, "file"), r.remarks[0]),
			"See `countersign audit list --subject "+subject+" --json`, and keep those that matter some other way."))
	}
	return append(findings, s.checkKey(c))
}

func (s Source) checkKey(c Config) checkup.Finding {
	const check = "backup:key"
	switch state, err := s.keyState(c); {
	case err != nil:
		return checkup.Unreadable(check, err)
	case state.lack != "":
		return checkup.Warning(check, state.lack, state.remedy)
	default:
		return checkup.Good(check, "New ones open anywhere, secrets included, with %s.", state.opener)
	}
}

func (s Source) judge(c Config, r record) checkup.Finding {
	const check = "backup"
	kept, age := s.kept(), words.Duration(time.Since(r.since))
	switch {
	case r.trouble != "" && !r.failedAt.IsZero():
		return checkup.Failure(check, r.trouble, "Mend that; the running service tries again within the hour. `countersign backup FILE` makes one now.")
	case time.Now().After(r.overdueAt(c)):
		return checkup.Warning(check, "It is overdue: there has been none for "+age+".",
			"Keep the service running for "+words.Duration(settleTime)+", or run `countersign backup FILE`.")
	case r.madeAt.IsZero():
		return checkup.Good(check, "There is none yet; the service makes one %s after its start.", words.Duration(min(settleTime, c.Every)))
	case len(kept) == 0:
		return checkup.Warning(check, "One was made "+age+" ago, but "+s.Dir+" holds none.", "Check that folder, or run `countersign backup FILE`.")
	}
	return checkup.Good(check, "The last was made and verified %s ago, and %s holds %d.", age, s.Dir, len(kept))
}
