package browser

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"countersign/engine/instance"
	"countersign/engine/internal/journal"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/text"
)

const (
	topic = store.Topic("browser")
	// keptForCard is how long a page that cannot be loaded again stays open for the card about it.
	keptForCard = time.Hour
	// roomTimeout is how long a call waits for another browser to become free.
	roomTimeout = 30 * time.Second
	roomPoll    = 250 * time.Millisecond
	// sweepEvery is how often the browsers are looked over while there are any.
	sweepEvery = time.Second
)

// A pool has the browsers of one running service. Without one it has no goroutine.
type pool struct {
	host     *module.Host
	life     context.Context
	end      context.CancelCauseFunc
	sessions atomic.Int64
	sweeping sync.Once
	running  sync.WaitGroup

	mu sync.Mutex // guards the maps, and the fields of seats and sign-ins that say so
	// seats are by conversation, and signIns by agent.
	seats   map[int64]*seat
	signIns map[string]*signIn
}

// A seat is a conversation's place in the pool. One call at a time has its turn.
type seat struct {
	conversation int64
	turn         chan struct{}
	// lastRef is the number of the last control, in any of the seat's sessions.
	lastRef int

	// These are guarded by the pool's lock. Only the call that has the turn changes session.
	session *session
	// users counts the calls that have the turn or wait for it, and starting means that one has room for a browser.
	users    int
	starting bool
	lastUsed time.Time
	// awaitsCard means that a card is about a page that cannot be loaded again.
	awaitsCard bool
}

// Connect implements [module.Connector].
func (Module) Connect(h *module.Host) module.Connections {
	p := &pool{host: h, seats: map[int64]*seat{}, signIns: map[string]*signIn{}}
	p.life, p.end = context.WithCancelCause(context.Background())
	return p
}

// Apply has nothing to do, as the sweep compares each browser with the settings in force.
func (*pool) Apply(*store.Tx, instance.Tables) error { return nil }

func (*pool) Toolsets() ([]module.Toolset, int64) { return nil, 0 }

func (p *pool) Close() {
	var closing sync.WaitGroup
	for _, st := range p.allSeats() {
		closing.Go(func() { p.vacate(st, errStopping, func() bool { return true }) })
	}
	closing.Wait()
	p.end(errStopping)
	p.running.Wait()
	for _, s := range p.open("") {
		s.browser.Close(errStopping)
	}
}

func (p *pool) allSeats() []*seat {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.seats))
}

// open returns the sessions of an agent, or of all if that is "", oldest first. It includes those of sign-ins.
func (p *pool) open(agent string) (sessions []*session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, st := range p.seats {
		sessions = append(sessions, st.session)
	}
	for _, in := range p.signIns {
		sessions = append(sessions, in.session)
	}
	sessions = slices.DeleteFunc(sessions, func(s *session) bool { return s == nil || agent != "" && s.agent != agent })
	slices.SortFunc(sessions, func(a, b *session) int { return int(a.number - b.number) })
	return sessions
}

// take waits for the conversation's turn. The caller must call [pool.leave].
func (p *pool) take(ctx context.Context, conversation int64) (*seat, error) {
	p.mu.Lock()
	st := p.seats[conversation]
	if st == nil {
		st = &seat{conversation: conversation, turn: make(chan struct{}, 1)}
		p.seats[conversation] = st
	}
	st.users++
	p.mu.Unlock()
	select {
	case st.turn <- struct{}{}:
		return st, nil
	case <-ctx.Done():
		p.release(st)
		return nil, errors.New("an earlier call is still using the browser; try again")
	}
}

func (p *pool) leave(st *seat) {
	p.release(st)
	<-st.turn
}

func (p *pool) release(st *seat) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if st.users, st.lastUsed = st.users-1, time.Now(); st.users == 0 && st.session == nil {
		delete(p.seats, st.conversation)
	}
}

// change sets fields of a seat or a sign-in that the pool's lock guards.
func (p *pool) change(set func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	set()
}

// vacate closes a seat's browser, if no call is using it and it is due. due is called under the pool's lock.
func (p *pool) vacate(st *seat, cause error, due func() bool) (vacated bool) {
	p.change(func() {
		if vacated = st.users == 0 && st.session != nil && due(); vacated {
			st.users++
			st.turn <- struct{}{} // the last user may be about to give it up
		}
	})
	if vacated {
		p.closeSession(st, cause)
		p.leave(st)
	}
	return vacated
}

// closeSession is for the call that has the turn.
func (p *pool) closeSession(st *seat, cause error) {
	if st.session != nil {
		st.session.close(cause)
	}
	p.change(func() { st.session, st.awaitsCard = nil, false })
}

// replace gives the seat a new browser, once there is room for it.
func (p *pool) replace(ctx context.Context, st *seat, start func() (*session, error)) error {
	p.change(func() { st.starting = st.session != nil && st.session.browser.Ended() == nil }) // it keeps its room
	defer p.change(func() { st.starting = false })
	p.closeSession(st, errDone)
	if err := p.makeRoom(ctx, st); err != nil {
		return err
	}
	s, err := start()
	if err != nil {
		return err
	}
	p.change(func() { st.session = s })
	p.sweep()
	return nil
}

// makeRoom waits until fewer browsers are open than may be. It closes the one that has been unused for the
// longest among those whose conversation has no run, and last any that a card is about.
func (p *pool) makeRoom(ctx context.Context, st *seat) error {
	ctx, cancel := context.WithTimeout(ctx, roomTimeout)
	defer cancel()
	for {
		most := configOf(p.host.Settings()).MaxOpen
		hasRoom, spare := p.claimRoom(st, most)
		if hasRoom {
			return nil
		}
		runs, err := journal.OpenRuns(p.host.DB)
		if err != nil {
			return err
		}
		freed := slices.ContainsFunc(spare, func(other *seat) bool {
			return p.vacate(other, errDone, func() bool {
				return !slices.ContainsFunc(runs, func(r journal.OpenRun) bool { return r.Conversation == other.conversation && r.ParkedUntil.IsZero() })
			})
		})
		if !freed && !store.Sleep(ctx, roomPoll) {
			return fmt.Errorf("other work has %s open, which is the limit (browser.max_open); try later", text.Count(most, "browser"))
		}
	}
}

// claimRoom returns, if there is none, the seats that take it, in the order in which they should give it up.
func (p *pool) claimRoom(st *seat, most int) (claimed bool, taken []*seat) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, other := range p.seats {
		if other != st && (other.starting || other.session != nil && other.session.browser.Ended() == nil) {
			taken = append(taken, other)
		}
	}
	st.starting = st.starting || len(taken) < most
	slices.SortFunc(taken, func(a, b *seat) int { return a.keptUntil(0).Compare(b.keptUntil(0)) })
	return st.starting, taken
}

// keptUntil needs the pool's lock.
func (st *seat) keptUntil(idle time.Duration) time.Time {
	if st.awaitsCard {
		idle = keptForCard
	}
	return st.lastUsed.Add(idle)
}

// sweep has the browsers looked over from now on.
func (p *pool) sweep() {
	p.sweeping.Do(func() { p.running.Go(func() { p.host.DB.Work(p.life, topic, p.closeDue) }) })
	p.host.DB.Wake(topic)
}

// closeDue ends the browsers that are idle or must not go on.
func (p *pool) closeDue(context.Context) (next time.Time, _ error) {
	for _, s := range p.open("") {
		next = time.Now().Add(sweepEvery)
		// The seat keeps the session, so that its next call can say what has happened.
		if cause := s.unfit(p.host.DB); cause != nil {
			s.browser.Close(cause)
		}
	}
	idle := configOf(p.host.Settings()).Idle
	for _, st := range p.allSeats() {
		p.vacate(st, errDone, func() bool { return time.Now().After(st.keptUntil(idle)) })
	}
	p.dropDueSignIns()
	return next, nil
}
