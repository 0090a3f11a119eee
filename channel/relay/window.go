package relay

import (
	"time"

	"countersign/channel"
)

// A window keeps requests within a list of rates. A request counts from its start until one period after
// its end, as the service may have seen it at any time while it ran.
type window struct {
	rates   []channel.Rate
	running int
	// sending means that one of the running requests is the outbox's.
	sending bool
	ended   []time.Time // oldest first
}

// readyAt returns when the next request may start. It reports false if that depends on
// a running request's end.
func (w *window) readyAt() (time.Time, bool) {
	var at time.Time
	for _, rate := range w.rates {
		free := rate.Count - w.running
		if free <= 0 {
			return at, false
		}
		if len(w.ended) >= free {
			if t := w.ended[len(w.ended)-free].Add(rate.Per); t.After(at) {
				at = t
			}
		}
	}
	return at, true
}

func (w *window) end(now time.Time) {
	w.running--
	w.ended = append(w.ended, now)
	w.forget(now)
}

// forget drops the requests that no rate counts any more, and reports whether that was all.
func (w *window) forget(now time.Time) bool {
	var longest time.Duration
	for _, rate := range w.rates {
		longest = max(longest, rate.Per)
	}
	for len(w.ended) > 0 && !w.ended[0].Add(longest).After(now) {
		w.ended = w.ended[1:]
	}
	return w.running == 0 && len(w.ended) == 0
}

// hasSpare reports whether a request that can be done without may start. Such requests stop at half of each rate, and
// so leave the rest to cards and answers.
func (w *window) hasSpare(now time.Time) bool {
	for _, rate := range w.rates {
		used := w.running
		for _, ended := range w.ended {
			if ended.Add(rate.Per).After(now) {
				used++
			}
		}
		if used >= max(1, rate.Count/2) {
			return false
		}
	}
	return true
}
