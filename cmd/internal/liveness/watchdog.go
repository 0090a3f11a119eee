package liveness

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/model/router"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// tick is how often the clock is read and the marker touched while nothing happens.
const tick = 10 * time.Second

// A Watchdog watches over one running service.
type Watchdog struct {
	DB         *store.DB
	Outbox     *relay.Outbox
	Supervisor Supervisor
	// Marker is the path of a file that is there from a start until a clean stop.
	Marker string
	// ClockJumped adjusts stored times to a jump of the clock, in the transaction that records the jump.
	ClockJumped func(*store.Tx, time.Duration) error
	// These return the settings in force.
	Zone      func() *time.Location
	Heartbeat func() Config

	clock clock
}

// Leftovers names the work that an unclean stop interrupted: what is resumed, and what has an unknown outcome.
type Leftovers func(store.Querier) (resumed, unknown []string, err error)

// Begin reports an unclean stop, and must be called before any work is taken up.
func (w *Watchdog) Begin(ctx context.Context, leftovers Leftovers) error {
	if marker, absent := os.Stat(w.Marker); absent == nil {
		if err := w.DB.WriteRetry(ctx, func(tx *store.Tx) error { return w.recordCrash(tx, marker.ModTime(), leftovers) }); err != nil {
			return fmt.Errorf("record the unclean stop: %w", err)
		}
	}
	w.touch()
	w.clock.start()
	// A jump is handled before each step, so that no worker takes a lease for expired because of it.
	w.DB.BeforeSteps(w.followClock)
	return nil
}

// Run works until ctx ends.
func (w *Watchdog) Run(ctx context.Context) {
	var workers sync.WaitGroup
	workers.Go(func() { w.DB.Work(ctx, "heartbeat", (&heartbeat{Watchdog: w}).step) })
	workers.Go(func() { w.tellOfCrashesLater(ctx) })
	workers.Go(func() { w.Supervisor.run(ctx, w.examine) })
	for store.Sleep(ctx, tick) {
		w.followClock(ctx)
		w.touch()
	}
	workers.Wait()
}

func (w *Watchdog) examine(ctx context.Context) *Fault { return Examine(ctx, w.DB, w.Outbox) }

func (w *Watchdog) notify(tx *store.Tx, text string) error {
	return w.Outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Plain(tx.Scrub(text))})
}

func record(tx *store.Tx, action, subject string, detail audit.Detail) error {
	return audit.Append(tx, audit.System("service"), action, subject, detail)
}

// latest returns the subject's newest audit entry, or a zero one.
func latest(q store.Querier, subject string) (audit.Entry, error) {
	entries, err := audit.Latest(q, subject, 1)
	if len(entries) == 0 {
		return audit.Entry{}, err
	}
	return entries[0], err
}

const (
	databaseTimeout = 5 * time.Second
	stuckAfter      = 5 * time.Minute
	failingAfter    = time.Minute
)

// slowWorkers have steps whose length depends on a model or on the size of the home.
var slowWorkers = []store.Topic{router.Topic, "backups"}

// A Fault is why the service does not count as working.
type Fault struct {
	// Summary names no cause, and may be shown to anyone.
	Summary string
	detail  string
	// hung means that a restart may help. It does not with a full disk or a messenger's outage.
	hung bool
}

func (f *Fault) String() string { return f.Summary + f.detail }

// Examine returns nil while the database accepts a transaction, the workers make progress, and an
// approver can be reached. The last is not required of a home without channels.
func Examine(ctx context.Context, db *store.DB, outbox *relay.Outbox) *Fault {
	stuck, failing := db.Stalled(stuckAfter, failingAfter)
	if stuck = slices.DeleteFunc(stuck, func(t store.Topic) bool { return slices.Contains(slowWorkers, t) }); len(stuck) > 0 {
		return &Fault{"a worker is stuck", fmt.Sprint(": ", stuck), true}
	}
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	var reached bool
	// The transaction changes nothing, and so costs no write to the disk.
	err := db.Write(ctx, func(tx *store.Tx) (err error) {
		reached, err = outbox.ReachesApprover(tx)
		return err
	})
	switch {
	case err != nil:
		return &Fault{"the database does not answer", ": " + err.Error(), errors.Is(err, context.DeadlineExceeded)}
	case len(failing) > 0:
		return &Fault{"a worker keeps failing", fmt.Sprint(": ", failing), false}
	case !reached && len(outbox.Channels()) > 0:
		return &Fault{Summary: "no approver can be reached"}
	}
	return nil
}

const (
	leastJump = time.Minute
	// jumpQuiet keeps two programs that fight over the clock from flooding the chat.
	jumpQuiet = 10 * time.Minute
)

// A clock compares the wall clock with the monotonic one, which nobody sets and which
// stands still in a suspend.
type clock struct {
	// wall is time.Now, except in tests.
	wall func() time.Time

	mu sync.Mutex
	// seen and seenWall are the last readings of the two clocks. told is the monotonic time of the last notice.
	seen, seenWall, told time.Time
}

func (c *clock) start() {
	if c.wall == nil {
		c.wall = time.Now
	}
	c.seen, c.seenWall = time.Now(), c.wall().Round(0)
}

// followClock handles and reports a jump of the clock, if there has been one. If that fails, the next call tries again.
func (w *Watchdog) followClock(ctx context.Context) {
	c := &w.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	now, wall := time.Now(), c.wall().Round(0)
	if jump := wall.Sub(c.seenWall) - now.Sub(c.seen); jump.Abs() >= leastJump {
		tell := c.told.IsZero() || now.Sub(c.told) >= jumpQuiet
		text := describeJump(jump, text.Time(wall, w.Zone()))
		err := w.DB.Write(ctx, func(tx *store.Tx) error {
			if err := w.ClockJumped(tx, jump); err != nil {
				return err
			}
			if err := record(tx, "clock.jumped", "", audit.Detail{"seconds": int64(jump.Seconds())}); err != nil {
				return err
			}
			if !tell {
				return nil
			}
			return w.notify(tx, "⚠️ "+text)
		})
		if err != nil {
			slog.Error("a jump of the clock could not be recorded, which will be tried again", "by", jump, "error", err)
			return
		}
		if tell {
			c.told = now
		}
		slog.Warn(text)
		w.DB.WakeAll()
	}
	c.seen, c.seenWall = now, wall
}

func describeJump(by time.Duration, to string) string {
	const remedy = " If that time is wrong, mend the host's time synchronisation."
	if by > 0 {
		return "The host was suspended, or its clock jumped forwards, by " + text.Duration(by) + ". It is now " + to +
			". Cards whose time is up expire, and schedules catch up as after a downtime." + remedy
	}
	return "The host's clock jumped back by " + text.Duration(-by) + ". It is now " + to + ". Open cards, tasks and messages carry on." + remedy
}

const notifyTimeout = time.Second

// A Supervisor is the systemd that started this process. The zero value is none.
type Supervisor struct {
	socket string
	// watchdog is how long it waits for a ping, or zero if it wants none.
	watchdog time.Duration
}

// TakeSupervisor reads the supervisor from the environment and removes it from there, so
// that no child can speak for the service.
func TakeSupervisor() Supervisor {
	take := func(name string) string {
		defer os.Unsetenv(name)
		return os.Getenv(name)
	}
	s := Supervisor{socket: take("NOTIFY_SOCKET")}
	micros, err := strconv.ParseInt(take("WATCHDOG_USEC"), 10, 64)
	if pid := take("WATCHDOG_PID"); err == nil && (pid == "" || pid == strconv.Itoa(os.Getpid())) {
		s.watchdog = time.Duration(micros) * time.Microsecond
	}
	return s
}

// run says that the service is ready, pings while it is not hung, and says when it stops.
func (s Supervisor) run(ctx context.Context, examine func(context.Context) *Fault) {
	if s.socket == "" {
		return
	}
	s.notify("READY=1")
	for s.watchdog > 0 && store.Sleep(ctx, s.watchdog/5) {
		switch fault := examine(ctx); {
		case ctx.Err() != nil:
		case fault == nil:
			s.notify("WATCHDOG=1\nSTATUS=Working")
		case fault.hung:
			slog.Error("the watchdog is not pinged, so systemd will restart the service if this lasts", "cause", fault.String())
			s.notify("STATUS=Hung: " + fault.Summary)
		default:
			s.notify("WATCHDOG=1\nSTATUS=Running, but " + fault.Summary)
		}
	}
	<-ctx.Done()
	s.notify("STOPPING=1")
}

// notify connects each time, as systemd may have made its socket anew.
func (s Supervisor) notify(state string) {
	conn, err := net.DialTimeout("unixgram", s.socket, notifyTimeout)
	if err == nil {
		defer conn.Close()
		if err = conn.SetWriteDeadline(time.Now().Add(notifyTimeout)); err == nil {
			_, err = conn.Write([]byte(state))
		}
	}
	if err != nil {
		slog.Error("systemd could not be notified; check NOTIFY_SOCKET", "error", err)
	}
}
