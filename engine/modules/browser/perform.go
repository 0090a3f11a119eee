package browser

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/net/publicsuffix"

	"countersign/engine/internal/weburl"
	"countersign/engine/modules/browser/internal/egress"
)

// A page may send for at least actionTime after a click. As some wait a moment first, one that has sent nothing by then gets lateTime more.
const (
	actionTime = time.Second
	lateTime   = 2 * time.Second
)

// perform does an action's last step, and lets the page send until it has settled. It also reports whether the
// effect is unknown. atLoad is what the page was refused as it loaded.
func (s *session) perform(ctx context.Context, f frozen, strike func(context.Context) error, atLoad []egress.Miss) (o outcome, unknown bool) {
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
	earlier.Misses = append(earlier.Misses, atLoad...)
	action := s.proxy.BeginAction(earlier.Misses)
	// A click that closes its tab gives an error too, so what the page has sent decides.
	refused := inTime(ctx, strike)
	var err error
	if o.unsettled, err = s.settle(ctx, actionTime); err == nil && !s.proxy.HasSent(action) && asked.Load() == nil {
		o.unsettled, err = s.settle(ctx, lateTime)
	}
	sent, whole := s.proxy.EndAction(action)
	o.log = s.proxy.TakeLog()
	v := s.judge(f, sent, o.log, earlier.Misses)
	o.notes, o.log.Misses = v.notes, append(o.log.Misses, earlier.Misses...)
	switch question := asked.Load(); {
	case err != nil:
		v.failure, v.unknown = "the click was made, and then "+err.Error(), true
	case !whole:
		v.failure, v.unknown = "the page sent more requests than can be followed", true
	case v.unknown:
	case question != nil:
		o.question, v.failure = *question, "the page asked a question that the card did not show, and the answer was Cancel; click again to have OK approved"
		if v.succeeded {
			v.failure += " (another of its requests went through)"
		}
	case v.failure != "" && v.succeeded:
		v.failure, v.unknown = v.failure+", while another request of the page went through", true
	case refused != nil && len(sent) == 0 && len(o.log.Documents) == 0:
		v.failure = "the page did not take the click, or was closed by it, and posted nothing"
	}
	if o.failure = v.failure; len(o.log.Documents) > 0 {
		o.status = o.log.Documents[0].Status
	}
	return o, v.unknown
}

// A verdict is what the requests of an action say of its outcome.
type verdict struct {
	notes []string
	// failure is empty if all went well. succeeded says that at least one request did.
	failure            string
	succeeded, unknown bool
}

// judge words what a page has sent. Many pages also poll, or report to other sites, so such requests count only if there are no others.
// before is what the page had been refused before the click, and may merely have tried again.
func (s *session) judge(f frozen, sent []egress.Sent, log egress.Log, before []egress.Miss) (v verdict) {
	page, err := weburl.Parse(f.URL) // fails where a secret was masked in the host
	isOwn := func(r egress.Sent) bool {
		return r.Document || !r.Routine && (s.holds(r.To) || err != nil || sameSite(r.To, page))
	}
	var others verdict
	for _, r := range sent {
		counted := &v
		if !isOwn(r) && slices.ContainsFunc(sent, isOwn) {
			counted = &others
		}
		v.notes = append(v.notes, fmt.Sprintf("The page sent %s %s and %s.", r.Method, s.shownAddress(r.To.URL.String()), counted.add(r)))
	}
	isNewSend := func(m egress.Miss) bool {
		return errors.Is(m.Why, egress.ErrUnasked) && !slices.ContainsFunc(before, func(old egress.Miss) bool { return old.To.Source() == m.To.Source() })
	}
	refused := slices.IndexFunc(log.Misses, func(m egress.Miss) bool { return m.Document })
	switch {
	case v.unknown:
		v.failure = "the page sent a request, and the site gave no answer to it"
	case v.failure != "", v.succeeded && slices.ContainsFunc(sent, isOwn):
	case refused >= 0:
		v.failure = "the page that it leads to was not opened: " + log.Misses[refused].Why.Error()
	case len(log.Documents) > 0 && log.Documents[0].Status >= http.StatusBadRequest:
		v.failure = "the site answered " + statusText(log.Documents[0].Status)
	case len(log.Documents) > 0:
	case slices.ContainsFunc(log.Misses, isNewSend):
		v.failure = "the page tried to send by a WebSocket, which was refused"
	case len(sent) == 0:
		v.notes = []string{"The click was made, and the page posted nothing. Whatever it tries to post later will be stopped."}
	}
	return v
}

// add counts a request in, and words its answer.
func (v *verdict) add(r egress.Sent) string {
	switch {
	case r.Unsent:
		v.failure = cmp.Or(v.failure, "a request of the page did not arrive")
		return "it did not arrive, as " + r.Failure.Error()
	case r.Status == 0 || r.Status == http.StatusBadGateway || r.Status == http.StatusGatewayTimeout:
		v.unknown = true
		return "no answer came from the site itself"
	case r.Status >= http.StatusBadRequest:
		v.failure = cmp.Or(v.failure, "the site answered "+statusText(r.Status))
	default:
		v.succeeded = true
	}
	return "the answer was " + statusText(r.Status)
}

func sameSite(a, b weburl.Address) bool {
	owner := func(of weburl.Address) string {
		domain, _ := publicsuffix.EffectiveTLDPlusOne(of.URL.Hostname()) // a bare name has none
		return cmp.Or(domain, of.URL.Hostname())
	}
	return owner(a) == owner(b)
}
