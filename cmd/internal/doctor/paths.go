package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"countersign/cmd/internal/app"
	"countersign/cmd/internal/config"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/vault"
	"countersign/taskboard"
)

const fixRemedy = "Run `countersign doctor --fix`."

// The permission bits that others must not have.
const (
	anyAccess   fs.FileMode = 0o077
	writeAccess fs.FileMode = 0o022
)

// A place is a file or folder of the home.
type place struct {
	path   string
	folder bool
	// needs is what this user must be able to do, as for access(2).
	needs     uint32
	forbidden fs.FileMode
}

func places(c *config.Config, v *vault.Vault) []place {
	const read, write, enter = unix.R_OK, unix.W_OK, unix.X_OK
	home, configBits := c.Home, writeAccess
	if c.HasLiteral() {
		configBits = anyAccess
	}
	all := []place{
		{string(home), true, read | write | enter, anyAccess},
		{home.Agents(), true, read | enter, writeAccess},
		{home.Tasks(), true, read | enter, writeAccess},
		{home.ConfigFile(), false, read, configBits},
	}
	for _, path := range []string{home.Database(), home.Database() + "-wal", home.Database() + "-shm"} {
		all = append(all, place{path, false, read | write, anyAccess})
	}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(append([]string{v.KeyFile(), v.CredentialFile()}, c.CredentialFiles...)))) {
		all = append(all, place{path, false, read, anyAccess})
	}
	return all
}

func (e *exam) paths() []health.Result {
	home := string(e.Home)
	// A mistyped --home must not get somebody's folder changed.
	if !missing(home) && missing(e.Home.ConfigFile()) && missing(e.Home.Database()) {
		return []health.Result{health.Warning("paths", home+" holds no instance.", "Run `countersign init`, or name another folder with --home.")}
	}
	var results []health.Result
	for _, dir := range []string{home, e.Home.Agents(), e.Home.Tasks()} {
		if missing(dir) {
			r := health.Warning("paths", "The folder "+dir+" does not exist.", fixRemedy)
			r.Repair = func(context.Context) (string, error) { return "Made the folder " + dir + ".", os.MkdirAll(dir, 0o700) }
			results = append(results, r)
		}
	}
	if results = append(results, modeChecks(e.Config, e.vault)...); len(results) == 0 {
		results = append(results, health.Good("paths", "%s has its folders, and is private.", home))
	}
	return results
}

func missing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// modeChecks checks owners and modes. It opens no file, because closing the database's file would drop this process's locks.
func modeChecks(c *config.Config, v *vault.Vault) []health.Result {
	var results []health.Result
	for _, p := range places(c, v) {
		info, err := os.Stat(p.path)
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ENOTDIR):
		case err != nil:
			results = append(results, health.Failure("paths", err.Error(), "Run this as the user who owns the home."))
		case info.IsDir() != p.folder:
			results = append(results, health.Failure("paths", p.path+" is a file where a folder belongs, or the reverse.", "Move it away."))
		case unix.Access(p.path, p.needs) != nil:
			results = append(results, health.Failure("permissions", fmt.Sprintf("This user lacks access to %s (mode %04o).", p.path, info.Mode().Perm()),
				"Run this as the user who owns the home, or correct the owner and mode."))
		case info.Mode()&p.forbidden != 0:
			results = append(results, tooOpen(c.Home, p.path, info.Mode()))
		}
	}
	return results
}

func tooOpen(home config.Home, path string, mode fs.FileMode) health.Result {
	r := health.Warning("permissions", fmt.Sprintf("%s is open to other users (mode %04o).", path, mode.Perm()), "Run chmod go-rwx on it, unless others need it.")
	// What lies outside the home may be shared on purpose.
	if private := mode &^ anyAccess; inside(home, path) {
		r.Remedy = fixRemedy
		r.Repair = func(context.Context) (string, error) {
			return fmt.Sprintf("Changed the mode of %s from %04o to %04o.", path, mode.Perm(), private.Perm()), os.Chmod(path, private)
		}
	}
	return r
}

func inside(home config.Home, path string) bool {
	root, rootErr := filepath.EvalSymlinks(string(home))
	target, targetErr := filepath.EvalSymlinks(path)
	below, err := filepath.Rel(root, target)
	return errors.Join(rootErr, targetErr, err) == nil && filepath.IsLocal(below)
}

// repair makes the safe repairs, and returns a result for each.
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
		for _, r := range done {
			if r.Status != health.OK {
				continue
			}
			if err := audit.Append(tx, o.By, "doctor.repaired", "", audit.Detail{"check": r.Check, "repair": r.Detail}); err != nil {
				return err
			}
		}
		return nil
	})
}

func apply(ctx context.Context, results []health.Result) []health.Result {
	var done []health.Result
	for _, r := range results {
		if r.Repair == nil {
			continue
		}
		if did, err := r.Repair(ctx); err != nil {
			done = append(done, health.Failure("fix:"+r.Check, r.Detail+" The repair failed: "+err.Error()+".", "Remove the cause, and repair again."))
		} else {
			done = append(done, health.Good("fix:"+r.Check, "%s", did))
		}
	}
	return done
}
