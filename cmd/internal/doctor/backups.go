package doctor

import (
	"countersign/cmd/internal/backup"
	"countersign/store/health"
)

func (e *exam) backups() []health.Result {
	if e.db == nil {
		return nil
	}
	return backup.Source{Home: string(e.Home), DB: e.db, Dir: e.Home.Path(e.Config.Backup.Dir)}.Checks(e.Config.Backup)
}

func (e *exam) restoring() []health.Result {
	switch home := string(e.Home); {
	case backup.Whole(home) != nil:
		return []health.Result{health.Failure("restore", "A restore has not finished, so the home is not whole.", "Run `countersign restore FILE` again.")}
	case backup.Staged(home):
		return []health.Result{health.Warning("restore", "A restore has not finished, and the home is as it was.", backup.StageAdvice(home))}
	}
	return nil
}
