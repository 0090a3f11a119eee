package browser

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"golang.org/x/net/publicsuffix"

	"countersign/engine/internal/weburl"
	"countersign/engine/modules/browser/internal/egress"
)

// perform does an action's last step, and lets the page send until it has settled. It also reports whether the effect is unknown.
func (s *session) perform(ctx context.Context, f frozen, strike func(context.Context) error) (o outcome, unknown bool) {
	var asked atomic.Pointer[string]
	var answered atomic.Bool
	s.confirm.Store(new(func(question string) bool {
		if question == f.Action.Confirm && question != "" && !answered.Swap(true) {
			return true
		}
		asked.CompareAndSwap(nil, &question)
		return false
	}))
	defer s.confirm.Store(nil)
	s.open.acted = true
	earlier := s.proxy.TakeLog()
	action := s.proxy.BeginAction()
	err := s.within(ctx, strike)
	// A click that closes its tab gives an error too, so only the end of the browser leaves it in doubt.
	if err == nil || s.browser.Ended() == nil {
		o.unsettled, err = s.settle(ctx, actionTime)
	}
	sent, whole := s.proxy.EndAction(action)
	o.log = s.proxy.TakeLog()
	o.notes, o.failure, unknown = s.judge(f, sent, o.log)
	if o.log.Misses = append(o.log.Misses, earlier.Misses...); !whole {
		o.notes = append(o.notes, "The page sent more than is listed here.")
	}
	switch question := asked.Load(); {
	case err != nil:
		o.failure, unknown = "the click was made, and then "+err.Error(), true
	case question != nil && len(sent) == 0:
		o.question, o.failure = *question, "the page asked a question that the card did not show, and the answer was Cancel; click again to have OK approved"
	}
	return o, unknown
}

// judge words what a page has sent. Only requests to the page's own site, and forms, decide the outcome: many pages also report to others.
func (s *session) judge(f frozen, sent []egress.Sent, log egress.Log) (notes []string, failure string, unknown bool) {
	page, _ := weburl.Parse(f.URL) // it was parsed for the card
	var succeeded bool
	for _, r := range sent {
		if !r.Document && !s.holds(r.To) && !sameSite(r.To, page) {
			continue
		}
		answer := "the answer was " + statusText(r.Status)
		switch {
		case r.Unsent:
			answer = "it did not arrive, as " + r.Failure.Error()
			failure = cmp.Or(failure, "a request of the page did not arrive")
		case r.Status == 0 || r.Status == http.StatusBadGateway || r.Status == http.StatusGatewayTimeout:
			answer, unknown = "no answer came from the site itself", true
		case r.Status >= http.StatusBadRequest:
			failure = cmp.Or(failure, "the site answered "+statusText(r.Status))
		default:
			succeeded = true
		}
		notes = append(notes, fmt.Sprintf("The page sent %s %s and %s.", r.Method, s.shownAddress(r.To.URL.String()), answer))
	}
	refused := slices.IndexFunc(log.Misses, func(m egress.Miss) bool { return m.Document })
	switch {
	case unknown:
		return notes, "the page sent a request, and the site gave no answer to it", true
	case failure != "" && succeeded:
		failure += ", although another request went through"
	case notes != nil:
	case refused >= 0:
		failure = "the page that it leads to was not opened: " + log.Misses[refused].Why.Error()
	case len(log.Documents) > 0 && log.Documents[0].Status >= http.StatusBadRequest:
		failure = "the site answered " + statusText(log.Documents[0].Status)
	case len(log.Documents) == 0:
		notes = []string{"The click was made, and the page posted nothing."}
	}
	return notes, failure, false
}

func sameSite(a, b weburl.Address) bool {
	owner := func(of weburl.Address) string {
		domain, _ := publicsuffix.EffectiveTLDPlusOne(of.URL.Hostname()) // a bare name has none
		return cmp.Or(domain, of.URL.Hostname())
	}
	return owner(a) == owner(b)
}
