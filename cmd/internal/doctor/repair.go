package doctor

import (
	"context"
	"errors"
	"slices"

	"countersign/cmd/internal/app"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/taskboard"
)

// repair makes the safe repairs, and returns a finding for each.
func repair(ctx context.Context, o Options) []health.Result {
	e := begin(ctx, o)
	_ = e.Config.Resolve(o.Secrets) // only to learn which files hold credentials
	usable := e.db != nil
	e.close()
	done := apply(ctx, e.paths())

	var err error
	switch {
	case e.absent && len(done) == 0:
	case !usable && !e.absent:
		err = errors.New("the database is not usable, and was left untouched")
	case o.App != nil:
		done, err = repairRecords(ctx, o, o.App.DB, done)
	default:
		var db *store.DB
		if db, err = store.Open(ctx, o.Home.Database(), o.Secrets, app.Schemas(o.Plugins.Modules)...); err == nil {
			done, err = repairRecords(ctx, o, db, done)
			err = errors.Join(err, db.Close())
		}
	}
	if err != nil && len(done) > 0 {
		done = append(done, health.Warning("fix:audit", "The repairs are not in the audit: "+err.Error()+".", "Keep this report, and mend the database."))
	}
	return done
}

// repairRecords makes the repairs in the database, and audits them with the earlier ones.
func repairRecords(ctx context.Context, o Options, db *store.DB, earlier []health.Result) ([]health.Result, error) {
	done := slices.Concat(earlier, apply(ctx, taskboard.Checks(db, o.running)))
	return done, db.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		var errs []error
		for _, f := range done {
			if f.Status == health.OK {
				errs = append(errs, audit.Append(tx, o.By, "doctor.repaired", "", audit.Detail{"check": f.Check, "repair": f.Detail}))
			}
		}
		return errors.Join(errs...)
	})
}

func apply(ctx context.Context, findings []health.Result) []health.Result {
	var done []health.Result
	for _, f := range findings {
		if f.Repair == nil {
			continue
		}
		if did, err := f.Repair(ctx); err != nil {
			done = append(done, health.Failure("fix:"+f.Check, f.Detail+" The repair failed: "+err.Error()+".", "Remove the cause, and repair again."))
		} else {
			done = append(done, health.Good("fix:"+f.Check, "%s", did))
		}
	}
	return done
}
