package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/cmd/internal/app"
	"countersign/cmd/internal/backup"
	"countersign/cmd/internal/config"
	"countersign/engine/control"
	"countersign/engine/retention"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/text"
	"countersign/taskboard"
	"countersign/taskboard/taskfile"
)

// records checks what the database holds.
func (e *exam) records() []health.Result {
	if e.db == nil {
		if !e.absent {
			e.skipped = append(e.skipped, "the vault, audit, claims, calls, deliveries and approvers, for want of a usable database")
		}
		return nil
	}
	running := e.running()
	results := slices.Concat(audit.Checks(e.db), taskboard.Checks(e.db, e.running), control.CallChecks(e.db, running),
		approvals.Checks(e.db, running), relay.DeliveryChecks(e.db), control.HoldChecks(e.db))
	if e.Valid {
		return slices.Concat(results, outbox(e.Config).HealthChecks(e.db, running), e.routerSettings().Checks(e.db))
	}
	if last := app.New(e.db, e.vault, e.Plugins.Modules); last.UseLastGood(e.Home) == nil {
		results = append(results, outbox(last.Config()).HealthChecks(e.db, running)...)
	}
	return results
}

// upkeep checks the automatic backups, the heartbeat and the size of the database.
func (e *exam) upkeep() []health.Result {
	heartbeat := e.Config.Heartbeat.Checks(e.db)
	if e.db == nil {
		return heartbeat // other checks tell why there is no database
	}
	source := backup.Source{Home: string(e.Home), DB: e.db, Dir: e.Home.Path(e.Config.Backup.Dir)}
	return slices.Concat(source.Checks(e.Config.Backup), heartbeat, e.growth())
}

func (e *exam) restoring() []health.Result {
	switch home := string(e.Home); {
	case backup.CheckWhole(home) != nil:
		return []health.Result{health.Failure("restore", "A restore has not finished, so the home is not whole.", "Run `countersign restore FILE` again.")}
	case backup.Staged(home):
		return []health.Result{health.Warning("restore", "A restore has not finished, and the home is as it was.", backup.StageAdvice(home))}
	}
	return nil
}

// longLog is in bytes: twice the size at which the service folds the log, if it can.
const longLog = 64 << 20

// growth reports on the database's size. It opens no file, as closing one would drop this process's locks.
func (e *exam) growth() []health.Result {
	swept := "Nothing has been old enough to delete yet."
	size, sizeErr := e.db.Size()
	rows, _, err := audit.Search(e.db, audit.Filter{Action: retention.Action}, 1)
	if err := errors.Join(sizeErr, err); err != nil {
		return []health.Result{health.Unreadable("database:size", err)}
	}
	if len(rows) > 0 {
		swept = "Old records were last deleted " + text.Time(rows[0].At, e.Config.Approvals.Zone) + "."
	}
	results := []health.Result{health.Good("database:size", "It takes %.1f MiB. %s", float64(size)/(1<<20), swept)}
	if log, err := os.Stat(e.Home.Database() + "-wal"); err == nil && log.Size() > longLog {
		results = append(results, health.Warning("database:log", fmt.Sprintf("Its log has grown to %d MiB, and work stops at 1 GiB.", log.Size()>>20),
			"Unless a backup is being taken, close the program that keeps a read of the database open."))
	}
	return results
}

// taskFiles checks every task file. A running service adds the mistakes that only show on the
// board, such as an unknown blocker.
func (e *exam) taskFiles() []health.Result {
	against := taskfile.Context{AnyNames: true}
	if e.Whole {
		against = e.Config.TaskContext()
	}
	var seen []taskboard.FileState
	if e.db != nil && e.running() {
		var err error
		if seen, err = taskboard.Files(e.db); err != nil {
			e.skipped = append(e.skipped, "what the service made of the task files: "+err.Error())
		}
	}
	dir := e.Home.Tasks()
	files, err := taskfile.ReadDir(dir, against)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return []health.Result{health.Failure("tasks", err.Error(), "Make "+dir+" a folder that this user can read.")}
	}
	var results []health.Result
	for _, file := range files {
		check, remedy := "task:"+file.ID, "Correct "+file.Path+"; `countersign task next FILE` tests it."
		i := slices.IndexFunc(seen, func(s taskboard.FileState) bool { return s.ID == file.ID && s.Problem != "" })
		switch {
		case file.Err != nil:
			results = append(results, health.Failure(check, file.Err.Error(), remedy))
		case i >= 0:
			results = append(results, health.Failure(check, "The service refused it: "+seen[i].Problem, remedy))
		default:
			results = append(results, health.Good(check, "%s is valid.", file.Path))
		}
	}
	return append(results, e.calendars(files)...)
}

// calendars checks the calendar files, and the calendars that the board's tasks and the task files keep to.
func (e *exam) calendars(files []taskfile.File) []health.Result {
	var tasks []taskboard.Task
	if e.db != nil {
		var err error
		if tasks, err = taskboard.WithCalendar(e.db); err != nil {
			return []health.Result{health.Unreadable("calendars", err)}
		}
	}
	for _, file := range files {
		if file.Spec.Schedule != "" || file.Spec.At.After(time.Now()) {
			tasks = append(tasks, taskboard.Task{ID: file.ID, Spec: file.Spec})
		}
	}
	return e.Home.Calendars().Checks(tasks, time.Now())
}

// networkLimit bounds all requests together. Each has a shorter limit of its own.
const networkLimit = 20 * time.Second

// connections checks who gets cards, and asks every channel and the models' servers at once.
func (e *exam) connections(ctx context.Context) []health.Result {
	ctx, cancel := context.WithTimeout(ctx, networkLimit)
	defer cancel()
	c := e.Config
	everyone, unread := c.People, error(nil)
	if e.db != nil {
		everyone, unread = people.Preview(e.db, c.People)
	}
	servers := c.ModelTables()
	answers := make([][]health.Result, len(c.Channels)+len(servers)+1)
	var requests sync.WaitGroup
	ask := func(i int, table string, check func() []health.Result) {
		if e.hasCredentials(table) {
			requests.Go(func() { answers[i] = check() })
		}
	}
	for i, ch := range c.Channels {
		ask(i, "channels."+ch.Name, func() []health.Result { return e.probe(ctx, ch, everyone) })
	}
	for i, table := range servers {
		ask(len(c.Channels)+i, table.Table(), func() []health.Result { return e.routerSettings().ServerChecks(ctx, table) })
	}
	if c.Transcription != nil && c.Resolved("model") { // it may use the model's key
		ask(len(answers)-1, "transcription", func() []health.Result { return c.Transcription.Resolve(c.Model).Checks(ctx) })
	}
	requests.Wait()
	if e.db == nil && !e.absent { // paired accounts are in the database, so the approvers cannot be checked
		return slices.Concat(answers...)
	}
	return append(peopleChecks(c, everyone, unread), slices.Concat(answers...)...)
}

// models reports whether the models answer. With Probe it asks them, and otherwise it goes by their last runs.
func (e *exam) models(ctx context.Context) []health.Result {
	switch {
	case e.Probe:
		return e.routerSettings().ProbeChecks(ctx, e.Config.Resolved, e.Secrets.Scrub)
	case e.db != nil:
		return control.LastRunChecks(e.db, e.Config.Instance.Agents)
	}
	return nil
}

// probe checks a channel through an adapter of its own, which is never run and so receives no event.
func (e *exam) probe(ctx context.Context, ch config.Channel, everyone []people.Person) []health.Result {
	adapter, err := ch.Open(channel.Env{Log: slog.New(slog.DiscardHandler), Stdin: strings.NewReader(""), Stdout: io.Discard})
	if err != nil {
		return []health.Result{health.Failure("channel:"+ch.Name, err.Error(), "Correct [channels."+ch.Name+"], or its credential.")}
	}
	return outbox(e.Config).ProbeChecks(ctx, e.db, ch.Name, adapter, everyone)
}

// hasCredentials reports whether a table's credentials were read, and otherwise lists its server as skipped.
func (e *exam) hasCredentials(table string) bool {
	resolved := e.Config.Resolved(table)
	if !resolved {
		e.skipped = append(e.skipped, "the server of ["+table+"], for want of its credential")
	}
	return resolved
}
