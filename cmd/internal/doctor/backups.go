package doctor

import (
	"countersign/cmd/internal/safekeeping"
	"countersign/store/checkup"
)

func (e *exam) backups() []checkup.Finding {
	if e.db == nil {
		return nil
	}
	return safekeeping.Source{Home: string(e.Home), DB: e.db, Dir: e.Home.Path(e.Config.Backup.Dir)}.Checks(e.Config.Backup)
}

func (e *exam) restoring() []checkup.Finding {
	switch home := string(e.Home); {
	case safekeeping.Whole(home) != nil:
		return []checkup.Finding{checkup.Failure("restore", "A restore has not finished, so the home is not whole.", "Run `countersign restore FILE` again.")}
	case safekeeping.Staged(home):
		return []checkup.Finding{checkup.Warning("restore", "A restore has not finished, and the home is as it was.", safekeeping.StageAdvice(home))}
	}
	return nil
}
