package liveness

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/channeltest"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

// A world is a watchdog on fake time, with one channel and one approver.
type world struct {
	*Watchdog
	t    *testing.T
	chat *channeltest.Fake
	// skew is added to the wall clock, and mended sums the jumps that were seen to.
	skew, mended atomic.Int64
	kill         func()
}

func inWorld(t *testing.T, play func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, chat: channeltest.NewFake(), kill: func() {}}
		config := relay.DefaultConfig()
		config.Channels, config.Fallback = []string{"chat"}, []string{"chat"}
		w.Watchdog = &Watchdog{
			DB: storetest.Open(t, audit.Schema, people.Schema, relay.Schema), Outbox: relay.NewOutbox(func() relay.Config { return config }),
			Marker: filepath.Join(t.TempDir(), "alive"), Zone: func() *time.Location { return time.UTC }, Heartbeat: DefaultConfig,
			ClockJumped: func(_ *store.Tx, d time.Duration) error { w.mended.Add(int64(d)); return nil },
		}
		w.clock.wall = func() time.Time { return time.Now().Add(time.Duration(w.skew.Load())) }
		storetest.Write(t, w.DB, func(tx *store.Tx) error {
			return people.Sync(tx, []people.Person{{Name: "alice", Role: people.Approver, Accounts: map[string]string{"chat": "1001"}}})
		})
		w.restart(0)
		defer func() { w.kill() }()
		play(t, w)
	})
}

func (*world) Menu() []channel.Command                          { return nil }
func (*world) Handle(*store.Tx, relay.Incoming) (string, error) { return "", nil }

// restart is a crash, unless End has been called.
func (w *world) restart(away time.Duration) {
	w.kill()
	time.Sleep(away)
	ctx, cancel := context.WithCancel(context.Background())
	require.NoError(w.t, w.Begin(ctx, func(store.Querier) ([]string, []string, error) { return []string{"run r1"}, nil, nil }))
	var running sync.WaitGroup
	running.Go(func() { w.Run(ctx) })
	running.Go(func() { w.Outbox.Conn(w.DB, "chat", w.chat, w).Run(ctx, func() {}) })
	w.kill = func() { cancel(); running.Wait() }
	pass(tick + time.Second)
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) told() (texts []string) {
	for _, post := range w.chat.Posts(channel.Place{Chat: "1001", Direct: true}) {
		texts = append(texts, post.Text)
	}
	return texts
}

func TestACrashLoopIsToldOnceAndThenSummedUp(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.restart(2 * time.Hour)
		for range 20 {
			w.restart(time.Second)
		}
		require.Len(t, w.told(), 1)
		assert.Regexp(t, `(?s)away for about 2h;.*Resumed: run r1.*not repeated: nothing`, w.told()[0])
		pass(3 * time.Hour)
		require.Len(t, w.told(), 2)
		assert.Contains(t, w.told()[1], "20 unclean stops")

		w.kill()
		w.End()
		w.restart(time.Hour)
		assert.Len(t, w.told(), 2)
	})
}

func TestAJumpIsToldMendedAndWakesWorkers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var mendedAtStep atomic.Int64
		go w.DB.Work(t.Context(), "sleeper", func(context.Context) (time.Time, error) {
			mendedAtStep.Store(w.mended.Load())
			return time.Time{}, nil
		})
		jump := func(d time.Duration) { w.skew.Add(int64(d)) }
		for range 5 {
			jump(leastJump / 2)
			pass(tick)
		}
		assert.Empty(t, w.told(), "small corrections do not add up")

		jump(8 * time.Hour)
		pass(2 * tick)
		assert.EqualValues(t, 8*time.Hour, mendedAtStep.Load(), "it was woken")
		jump(-time.Hour)
		w.DB.Wake("sleeper")
		synctest.Wait()
		assert.EqualValues(t, 7*time.Hour, mendedAtStep.Load(), "it was mended before the step")
		pass(jumpQuiet)
		jump(-2 * time.Hour)
		pass(time.Hour)
		require.Len(t, w.told(), 2)
		assert.Contains(t, w.told()[0], "forwards, by 8h")
		assert.Contains(t, w.told()[1], "back by 2h")
	})
}

func TestOnlyAHangCallsForARestart(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		expect := func(summary string, hung bool) {
			t.Helper()
			fault := w.examine(t.Context())
			require.NotNil(t, fault, summary)
			assert.Equal(t, []any{summary, hung}, []any{fault.Summary, fault.hung})
		}
		during := func(work func(context.Context), d time.Duration, summary string, hung bool) {
			t.Helper()
			ctx, cancel := context.WithCancel(t.Context())
			go work(ctx)
			pass(d)
			expect(summary, hung)
			cancel()
			pass(time.Second)
			assert.Nil(t, w.examine(t.Context()), "after %s", summary)
		}
		hang := func(ctx context.Context) (time.Time, error) { <-ctx.Done(); return time.Time{}, nil }
		go w.DB.Work(t.Context(), slowWorkers[0], hang)
		during(func(ctx context.Context) { w.DB.Work(ctx, "stuck", hang) }, stuckAfter+time.Second, "a worker is stuck", true)
		during(func(ctx context.Context) {
			w.DB.Work(ctx, "failing", func(context.Context) (time.Time, error) { return time.Time{}, errors.New("the disk is full") })
		}, 2*failingAfter, "a worker keeps failing", false)
		during(func(ctx context.Context) {
			_ = w.DB.Write(ctx, func(*store.Tx) error { <-ctx.Done(); return nil })
		}, time.Second, "the database does not answer", true)

		w.chat.FailRun(errors.New("down"))
		pass(time.Second)
		assert.Nil(t, w.examine(t.Context()), "within the grace")
		pass(5 * time.Minute)
		expect("no approver can be reached", false)
	})
}

func TestAHangStopsTheWatchdogsPings(t *testing.T) {
	dir, err := os.MkdirTemp("", "notify") // a socket's path is short
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	socket, err := net.ListenPacket("unixgram", filepath.Join(dir, "socket"))
	require.NoError(t, err)
	defer socket.Close()
	t.Setenv("NOTIFY_SOCKET", socket.LocalAddr().String())
	t.Setenv("WATCHDOG_USEC", "5000")
	supervisor := TakeSupervisor()
	inherited, err := exec.Command("env").Output()
	require.NoError(t, err)
	assert.False(t, strings.Contains(string(inherited), "NOTIFY_SOCKET=") || strings.Contains(string(inherited), "WATCHDOG_USEC="), "a child sees the supervisor")

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	faults := []*Fault{nil, {Summary: "stuck", hung: true}}
	supervisor.run(ctx, func(context.Context) (fault *Fault) {
		if len(faults) == 0 {
			stop()
			return nil
		}
		fault, faults = faults[0], faults[1:]
		return fault
	})
	require.NoError(t, socket.SetReadDeadline(time.Now().Add(time.Minute)))
	for _, want := range []string{"READY=1", "WATCHDOG=1\nSTATUS=Working", "STATUS=Hung: stuck", "STOPPING=1"} {
		buffer := make([]byte, 256)
		n, _, err := socket.ReadFrom(buffer)
		require.NoError(t, err)
		assert.Equal(t, want, string(buffer[:n]))
	}
}

func TestAFailedPingNamesItsCauseButNotItsAddress(t *testing.T) {
	for want, answer := range map[string]http.HandlerFunc{
		"status 404":    http.NotFound,
		"no such check": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("OK (not found)")) },
		"no valid answer": func(w http.ResponseWriter, r *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = conn.Write([]byte(r.URL.Path + "\r\n\r\n"))
			conn.Close()
		},
	} {
		monitor := httptest.NewServer(answer)
		err := ping(t.Context(), monitor.URL+"/the-key")
		monitor.Close()
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "the-key")
	}
}
