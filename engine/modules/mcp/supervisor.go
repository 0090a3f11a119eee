package mcp

import (
	"context"
	"time"
)

const (
	// listsLast is how long a list of tools is taken to hold, other than for a call.
	listsLast = time.Minute
	// steady is how long a connection must last for its end not to count as a crash loop.
	steady = time.Minute
	// longestHold is how long calls are refused after one has failed to start the child.
	longestHold = 30 * time.Second
)

type purpose int

const (
	// toLook wants a recent list of tools.
	toLook purpose = iota
	// toCall wants the tools as they are now, and keeps the connection until it is released.
	// Listing them also finds a dead connection while the call can still be said not to have left.
	toCall
	// toTry is a person's wish, which no hold delays.
	toTry
)

type ask struct {
	purpose   purpose
	at        time.Time
	reply     chan lease
	abandoned <-chan struct{}
}

// A lease has a connection and its tools, or else a problem.
type lease struct {
	*connection
	tools   catalogue
	problem *problem
}

func (c *connection) release() {
	c.busy.Add(-1)
	c.calls.Done()
}

// A supervisor runs one server under one set of settings. One goroutine does all its starting
// and stopping, which is why there is never a second child.
type supervisor struct {
	pool *Pool
	target
	asks chan ask
	// inOffice ends when the settings change, and done is closed once the child is gone too.
	inOffice context.Context
	retire   context.CancelFunc
	done     chan struct{}
	// eager means that it connects without being asked.
	eager bool
	// tools is written under the pool's lock.
	tools catalogue

	conn *connection
	// due fires for the next try, or when a connection has become steady.
	due <-chan time.Time
	// failures and crashes count since the last steady connection.
	failures, crashes   int
	problem             *problem
	failedAt, holdUntil time.Time
	// saved means that the database has tools, as this keeper saw them.
	saved bool
	// stirred and reviewDue call for a look at the tools that are held back.
	stirred   chan struct{}
	reviewDue <-chan time.Time
}

func (k *supervisor) run(predecessor <-chan struct{}) {
	defer close(k.done)
	if predecessor != nil {
		<-predecessor
	}
	if k.eager {
		k.due = time.After(0)
	}
	k.review(false)
	for k.inOffice.Err() == nil {
		var ended <-chan struct{}
		if k.conn != nil {
			ended = k.conn.ended
		}
		select {
		case <-k.inOffice.Done():
		case <-ended:
			k.lose(k.conn.endedBy)
		case a := <-k.asks:
			k.serve(a)
		case <-k.stirred:
			k.review(false)
		case <-k.reviewDue:
			k.review(false)
		case <-k.due:
			if k.conn == nil {
				k.connect()
			} else {
				k.failures, k.crashes = 0, 0
				k.reportWell()
			}
		}
	}
	if k.conn != nil {
		// Calls under way end first, as cutting them would leave their outcome unknown.
		defer context.AfterFunc(k.pool.life, k.conn.wire.cut)()
		k.conn.calls.Wait()
		k.conn.close()
	}
}

func (k *supervisor) serve(a ask) {
	got := k.prepare(a)
	calls := got.connection != nil && a.purpose == toCall
	if calls {
		got.calls.Add(1)
		got.busy.Add(1)
	}
	select {
	case a.reply <- got:
	case <-a.abandoned:
		if calls {
			got.release()
		}
	}
}

func (k *supervisor) prepare(a ask) lease {
	if len(k.tools.heldNames()) > 0 {
		k.review(true)
	}
	if k.conn != nil && k.stale(a) {
		if p := k.refresh(); p != nil {
			return lease{problem: p}
		}
	}
	// Those who waited through a failed try share its outcome.
	if k.conn == nil && !k.failedAt.After(a.at) && (a.purpose == toTry || !time.Now().Before(k.holdUntil)) {
		if k.connect(); k.conn == nil && k.URL == "" {
			k.holdUntil = time.Now().Add(min(k.pause(), longestHold))
		}
	}
	return lease{k.conn, k.tools, k.problem}
}

func (k *supervisor) stale(a ask) bool {
	switch {
	case k.conn.changed.Load():
		return true
	case k.URL == "" && k.conn.busy.Load() > 0: // many children do one thing at a time
		return false
	case a.purpose == toLook:
		return time.Since(k.conn.listed) > listsLast
	}
	return !k.conn.listed.After(a.at)
}

// refresh lists the tools again. If that fails it drops the connection, unless other calls
// are using it: then it returns the problem.
func (k *supervisor) refresh() *problem {
	ctx, cancel := context.WithTimeout(k.pool.life, k.startTimeout())
	defer cancel()
	tools, err := k.conn.list(ctx, k.tools)
	switch {
	case err == nil:
		return k.adopt(tools)
	case k.conn.busy.Load() > 0:
		k.conn.changed.Store(true)
		return &problem{cause: "it does not list its tools while it works on another call"}
	case k.URL != "": // a session that has expired is no trouble; the try that follows will tell
		k.conn.close()
		k.conn = nil
	default:
		k.lose(err)
	}
	return nil
}

func (k *supervisor) connect() {
	if k.inOffice.Err() != nil { // whoever asked goes on to its successor
		return
	}
	conn, tools, p := k.markAndOpen()
	if p == nil {
		if p = k.adopt(tools); p != nil {
			conn.close()
		}
	}
	if p != nil {
		k.failedAt = time.Now()
		k.stumble(p)
		return
	}
	k.conn, k.due, k.failedAt, k.holdUntil = conn, time.After(steady), time.Time{}, time.Time{}
	// One that keeps crashing is well only once it has lasted.
	if k.crashes < 2 {
		k.reportWell()
	}
}

func (k *supervisor) lose(err error) {
	p := k.conn.fail(err)
	k.conn = nil
	k.crashes++
	k.stumble(p)
}

func (k *supervisor) stumble(p *problem) {
	k.failures++
	k.problem, k.due = p, time.After(k.pause())
	if k.inOffice.Err() == nil {
		k.reportFault(p)
	}
}

func (k *supervisor) pause() time.Duration {
	return min(k.pool.firstPause<<min(k.failures-1, 20), k.pool.longestPause)
}
