package e2e

import (
	"math/rand/v2"
	"sync"
	"time"
)

// A window is a stretch of the service's work into which a kill can fall.
type window string

const (
	// startUp lasts until the service logs that it has started, and recovery from then
	// until it has polled Telegram and begun to catch up with Rocket.Chat.
	startUp  window = "start-up"
	recovery window = "recovery"
	// intake lasts from Telegram's handing over of updates until they are confirmed.
	intake            window = "intake"
	midModel          window = "model call"
	midAction         window = "approved action"
	midAutomatic      window = "automatic action"
	midTelegramSend   window = "Telegram send"
	midRocketchatSend window = "Rocket.Chat send"
	midEdit           window = "card edit"
	// midStatus is the send or the deletion of a status message.
	midStatus window = "status message"
	// anywhere is only an aim: a short while after some answer, when its outcome is being stored.
	anywhere window = "anywhere"
)

var windows = []window{startUp, recovery, intake, midModel, midAction, midAutomatic, midTelegramSend, midRocketchatSend, midEdit, midStatus}

// An aim says when to kill. The zero aim spares the process.
type aim struct {
	window window
	// skip is how many chances pass first.
	skip int
	// early loses the request on its way. Otherwise the server acts on it, and the answer is lost.
	early bool
	// delay, from 0 to 1, places a kill that is timed within its window.
	delay float64
}

// longestDelay is about as long as a few commits take.
const longestDelay = 4 * time.Millisecond

func drawAim(odds *rand.Rand, w window) aim {
	chances := map[window]int{midAction: 1, midAutomatic: 1, intake: 2, midStatus: 2, anywhere: 60}[w]
	if chances == 0 {
		chances = 5
	}
	return aim{window: w, skip: odds.IntN(chances), early: odds.IntN(3) == 0, delay: odds.Float64()}
}

func (a aim) within(span time.Duration) time.Duration { return time.Duration(a.delay * float64(span)) }

// A life is one process, from its launch to its kill.
type life struct {
	// launched is closed once process is set.
	launched chan struct{}
	process  *process
	aim      aim

	mu                 sync.Mutex
	chances            int
	open               map[window]int
	hasPolled, hasRead bool
	dying              bool
	// hit is the windows that were open at the kill.
	hit []window
}

func newLife(a aim) *life {
	return &life{aim: a, open: map[window]int{}, launched: make(chan struct{})}
}

func (l *life) started() bool { return l.process.stderr.has("msg=started") }

// strike kills the process, and returns when it is dead.
func (l *life) strike() {
	<-l.launched
	l.mu.Lock()
	if !l.dying {
		l.dying = true
		// With the lock held, no window opens or closes between the signal and the count.
		l.process.kill()
		if !l.started() {
			l.open[startUp]++
		} else if !l.hasPolled || !l.hasRead {
			l.open[recovery]++
		}
		for _, w := range windows {
			if l.open[w] > 0 {
				l.hit = append(l.hit, w)
			}
		}
	}
	l.mu.Unlock()
}

// due counts a chance to hit the window, and reports whether it is the one.
func (l *life) due(w window, fits bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if w == "" || l.aim.window != w || !fits {
		return false
	}
	l.chances++
	return l.chances == l.aim.skip+1
}

func (l *life) change(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

// enter opens a window, and reports whether the request goes on to its server.
func (l *life) enter(w window) bool {
	l.change(func() { l.open[w]++ })
	if l.due(w, l.aim.early) {
		l.strike()
		return false
	}
	return true
}

// leave closes a window, and reports whether the process lives to get its answer.
func (l *life) leave(w window) (alive bool) {
	if l.due(w, !l.aim.early) {
		l.strike()
	}
	l.change(func() { l.open[w]--; alive = !l.dying })
	return alive
}

func (l *life) isDying() (dying bool) {
	l.change(func() { dying = l.dying })
	return dying
}

func (l *life) polled()      { l.change(func() { l.hasPolled, l.open[intake] = true, 0 }) }
func (l *life) handingOver() { l.change(func() { l.open[intake] = 1 }) }
func (l *life) caughtUp()    { l.change(func() { l.hasRead = true }) }

// answered follows each answer that the process was given.
func (l *life) answered(withUpdates bool) {
	if l.due(intake, withUpdates) {
		time.AfterFunc(l.aim.within(longestDelay/4), l.strike)
	} else if l.due(anywhere, true) {
		time.AfterFunc(l.aim.within(longestDelay), l.strike)
	}
}
