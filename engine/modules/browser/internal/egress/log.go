package egress

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"countersign/engine/internal/weburl"
)

// mostLogged is how many entries each list of a log or an action keeps.
const mostLogged = 50

// A Log is what has happened since the last was taken.
type Log struct {
	// Misses are the requests that were refused or failed, each once.
	Misses []Miss
	// Documents are the pages and frames that arrived, in order.
	Documents []Document
}

// A Miss is a request that the browser got no answer to.
type Miss struct {
	// Method is "WebSocket" for one of those.
	Method   string
	To       weburl.Address
	Document bool
	// Why is in our own words.
	Why error
}

// A Document is a page or frame, with its server's status.
type Document struct {
	URL    string
	Status int
}

// An Action is the time in which a page may send. It ends by itself when a new page arrives, which nobody has approved.
type Action struct {
	// routine are the addresses that the page has tried by itself.
	routine []string
	sent    []*Sent
	// overflowed means that sent lacks some requests.
	overflowed bool
}

func (a *Action) isRoutine(r *request) bool {
	return !r.isDocument() && slices.Contains(a.routine, r.to.Source())
}

func (a *Action) hasSentNew() bool {
	return slices.ContainsFunc(a.sent, func(s *Sent) bool { return !s.Routine })
}

// A Sent is a request of an action that may change something.
type Sent struct {
	Method string
	To     weburl.Address
	// Document means that it sends a form, and Routine that the page has tried the address before, by itself.
	Document, Routine bool
	// Status is 0 until an answer has come. Failure says why none will, and Unsent that the server got nothing.
	Status  int
	Failure error
	Unsent  bool
}

// TakeLog returns the log, and begins the next.
func (p *Proxy) TakeLog() Log {
	p.mu.Lock()
	defer p.mu.Unlock()
	taken := p.log
	p.log, p.requests = Log{}, 0
	return taken
}

// BeginAction lets the page send until [Proxy.EndAction]. before is what it has been refused so far.
func (p *Proxy) BeginAction(before []Miss) *Action {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.action = &Action{}
	for _, m := range before {
		p.action.routine = append(p.action.routine, m.To.Source())
	}
	return p.action
}

// EndAction returns what the page has sent, and whether that is all of it. It may be called repeatedly.
func (p *Proxy) EndAction(a *Action) (sent []Sent, whole bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.action = nil
	for _, each := range a.sent {
		sent = append(sent, *each)
	}
	return sent, !a.overflowed
}

// HasSent reports whether the action has led to a request that sends and is no routine, or to a new page.
func (p *Proxy) HasSent(a *Action) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return a.hasSentNew() || p.action != a
}

// HasStoppedSend reports whether a page has ever been kept from sending.
func (p *Proxy) HasStoppedSend() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stoppedSend
}

// Activity says what the browser waits for.
type Activity struct {
	// Loading means that a request is under way, and Vital that it is for a document or part of an action.
	Loading, Vital bool
	// Changed is when the last request began or ended.
	Changed time.Time
}

// Activity returns the present state.
func (p *Proxy) Activity() Activity {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := Activity{Loading: len(p.waiting) > 0, Changed: p.changed}
	for r := range p.waiting {
		now.Vital = now.Vital || r.isDocument() || r.during != nil && r.sends() && (!r.during.isRoutine(r) || !r.during.hasSentNew())
	}
	return now
}

func (p *Proxy) setWaiting(r *request, waits bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.changed = time.Now(); waits {
		p.waiting[r] = struct{}{}
	} else {
		delete(p.waiting, r)
	}
}

// recordSent returns nil for a request that is no part of an action.
func (p *Proxy) recordSent(r *request) *Sent {
	if r.during == nil || !r.sends() || r.isSocket() || p.isReadOnly(r) {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	sent := &Sent{Method: r.Method, To: r.to, Document: r.isDocument(), Routine: r.during.isRoutine(r)}
	if len(r.during.sent) < mostLogged {
		r.during.sent = append(r.during.sent, sent)
	} else {
		r.during.overflowed = true
	}
	return sent
}

func (p *Proxy) recordAnswer(r *request, sent *Sent, resp *http.Response) {
	if r.isSocket() || strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		p.setWaiting(r, false) // it never ends
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if sent != nil {
		sent.Status = resp.StatusCode
	}
	if !r.isDocument() || isRedirect(resp) {
		return
	}
	if len(p.log.Documents) < mostLogged {
		p.log.Documents = append(p.log.Documents, Document{r.to.URL.String(), resp.StatusCode})
	}
	if !strings.HasSuffix(r.Header.Get("Sec-Fetch-Dest"), "frame") {
		p.action = nil
	}
}

func (p *Proxy) recordFailure(sent *Sent, why error, connected bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if sent != nil {
		sent.Failure, sent.Unsent = why, !connected
	}
}

func (p *Proxy) recordMiss(r *request, why error) {
	miss := Miss{Method: r.Method, To: r.to, Document: r.isDocument(), Why: why}
	if r.isSocket() {
		miss.Method = "WebSocket"
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stoppedSend = p.stoppedSend || errors.Is(why, ErrUnasked)
	known := slices.ContainsFunc(p.log.Misses, func(m Miss) bool { return m.Method == miss.Method && m.To.Source() == miss.To.Source() })
	if !known && len(p.log.Misses) < mostLogged {
		p.log.Misses = append(p.log.Misses, miss)
	}
}
