package liveness

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

const (
	leastJump = time.Minute
	// jumpQuiet keeps two programs that fight over the clock from flooding the chat.
	jumpQuiet = 10 * time.Minute
)

// A clock compares the wall clock with the monotonic one, which nobody sets and which
// stands still in a suspend.
type clock struct {
	// wall is time.Now, but in tests.
	wall func() time.Time

	mu sync.Mutex
	// seen and seenWall are the two clocks at the last look. told is monotonic.
	seen, seenWall, told time.Time
}

func (c *clock) start() {
	if c.wall == nil {
		c.wall = time.Now
	}
	c.seen, c.seenWall = time.Now(), c.wall().Round(0)
}

// followClock sees to a jump, if there has been one. Where that fails, the next call tries again.
func (p *Watchdog) followClock(ctx context.Context) {
	c := &p.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	now, wall := time.Now(), c.wall().Round(0)
	if jump := wall.Sub(c.seenWall) - now.Sub(c.seen); jump.Abs() >= leastJump {
		tell := c.told.IsZero() || now.Sub(c.told) >= jumpQuiet
		text := describeJump(jump, text.Time(wall, p.Zone()))
		err := p.DB.Write(ctx, func(tx *store.Tx) error {
			err := errors.Join(p.Mend(tx, jump), record(tx, "clock.jumped", "", audit.Detail{"seconds": int64(jump.Seconds())}))
			if err != nil || !tell {
				return err
			}
			return p.notify(tx, "⚠️ "+text)
		})
		if err != nil {
			slog.Error("a jump of the clock could not be recorded, which will be tried again", "by", jump, "error", err)
			return
		}
		if tell {
			c.told = now
		}
		slog.Warn(text)
		p.DB.WakeAll()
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
