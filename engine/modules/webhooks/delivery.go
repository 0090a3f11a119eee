package webhooks

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"countersign/store/scrub"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	// maxPayloadBytes is how much of its deliveries an agent is shown at once.
	maxPayloadBytes = 24_000
	// These are in characters.
	longestTitle  = 100
	longestDetail = 300
)

// A delivery is one request, as its webhook's settings read it. The exported fields are stored
// while it waits for a task, and have their secrets masked.
type delivery struct {
	Title string `json:"title"`
	// Brief is the title with an alert's labels, which tells it from the others in a storm.
	Brief string `json:"brief"`
	// About is as in [taskboard.Event].
	About string `json:"about"`
	// Details are lines for the message that opens the thread.
	Details []string               `json:"details,omitempty"`
	Payload string                 `json:"payload"`
	Run     *taskboard.RunbookCall `json:"run,omitempty"`
	// Template is the webhook's [Webhook.template] when it arrived. It must not run once that has changed.
	Template string `json:"template"`

	// id is the same in each retry. It is empty if the sender gives no way to tell.
	id  string
	key string
	// parts are digests of what it holds. One that the event's last delivery lacked is news.
	parts []string
	// allParts means that what is not among parts has ended, and ended describes those of which it says so.
	allParts bool
	ended    map[string]string
	// vanished means that parts of its event are gone, although it does not say that they have ended.
	vanished bool
	closes   bool
	test     bool
	// unwanted says why it starts nothing, if it does not.
	unwanted string
}

// A request is what a sender has sent.
type request struct {
	header http.Header
	body   []byte
	// test marks a file that the operator replays. It has no bearing on real events.
	test bool
}

// read makes a delivery of a request. Its error is a [*trouble].
func (w Webhook) read(r request, secrets *scrub.Scrubber, zone *time.Location) (delivery, error) {
	k := kinds[w.Kind]
	p, err := parsePayload(k.jsonIn(r.body))
	if err != nil {
		return delivery{}, notJSON(err)
	}
	if object, isObject := p.root.(map[string]any); isObject && k.eventHeader != "" && r.header.Get(k.eventHeader) != "" {
		object["event"] = r.header.Get(k.eventHeader)
	}
	d := delivery{Template: w.template(), test: r.test, closes: len(w.closeWhen) > 0 && p.matches(w.closeWhen)}
	w.identify(&d, r, p)

	line := func(content string, limit int) string { return text.Line(secrets.Scrub(content), limit) }
	title, _ := p.fill(w.Title)
	d.Title = line(strings.Trim(title, " :"), longestTitle)
	shown, labels := p.root, ""
	switch {
	case k.alerts:
		group, isGroup := alertsIn(p)
		if !isGroup {
			return d, wrongForm(w.Kind)
		}
		shown, d.ended = group.shortened(), group.ended()
		if w.Fingerprint == "" {
			d.parts, d.allParts = group.parts(), group.isWhole()
		}
		d.Title = cmp.Or(d.Title, line(group.names(), longestTitle), w.name)
		d.About = "alert " + d.Title
		if since := group.since(); !since.IsZero() {
			d.About += ", firing since " + clock(since, zone)
		}
		labels = line(labelsAt(p, "commonLabels", payload{}), longestDetail)
		d.Details = []string{line(group.summary(), longestDetail), labels}
		if len(group.firing) > 1 {
			d.Details = append(d.Details, text.Count(len(group.firing), "alert")+" are firing.")
		}
		d.Details = slices.DeleteFunc(d.Details, func(detail string) bool { return detail == "" })
	case k.eventHeader != "":
		shown = withoutAPILinks(p.root)
	}
	d.Title = cmp.Or(d.Title, w.name)
	d.About = cmp.Or(d.About, "webhook "+w.name+": "+d.Title)
	if r.test {
		d.Title, d.About = "Test: "+d.Title, "a test of "+d.About
	}
	d.Brief = strings.TrimSuffix(d.Title+" – "+labels, " – ")
	d.Payload = text.Ends(secrets.ScrubValues(encode(shown)), maxPayloadBytes)

	switch {
	case d.closes:
	case k.eventHeader != "" && p.field("event") == "ping":
		d.unwanted = "it is the sender's check of the address"
	case !p.matches(w.when):
		d.unwanted = "it does not match the webhook's `when`"
	case w.call != nil:
		d.Run, err = w.callWith(p, secrets)
	}
	return d, err
}

// identify sets a delivery's id, key and parts.
func (w Webhook) identify(d *delivery, r request, p payload) {
	k, content := kinds[w.Kind], digest(encode(p.root))
	switch id := r.header.Get(k.idHeader); {
	case r.test:
	case id != "":
		d.id = digest(id)
	case k.uniqueBodies:
		d.id = digest(string(r.body))
	}
	// With a part of its key missing, it would be taken for a repeat of unrelated deliveries that lack the same.
	if key, missing := p.fill(w.Key); w.Key != "" && len(missing) == 0 {
		d.key = w.keyMark() + digest(key)
	} else {
		d.key = cmp.Or(d.id, content)
	}
	if r.test {
		d.key = testMark + d.key
	}
	d.parts = []string{content}
	if w.Fingerprint != "" {
		fingerprint, _ := p.fill(w.Fingerprint)
		d.parts = []string{digest(fingerprint)}
	}
}

// testMark starts the key of each replayed event.
const testMark = "test "

// template is a digest of the settings that say which runbook is called, and for which deliveries.
func (w Webhook) template() string {
	if w.Run == "" {
		return digest("")
	}
	return digest(w.Run, fmt.Sprintf("%q", w.when))
}

// keyMark stands in each key that the setting `key` has made, so that the events of an earlier setting can be found.
func (w Webhook) keyMark() string { return digest(w.Key) + "/" }

// callWith fills in the webhook's call value by value, so that no payload can add a parameter.
func (w Webhook) callWith(p payload, secrets *scrub.Scrubber) (*taskboard.RunbookCall, error) {
	call := taskboard.RunbookCall{Runbook: w.call.Runbook, Values: map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(w.call.Values)) {
		template := w.call.Values[name]
		value, missing := p.fill(template)
		switch {
		case len(missing) > 0:
			return nil, unusableValue(fmt.Sprintf("it has no field %s, which `run` needs", missing[0]))
		case len(value) > maxPayloadBytes || secrets.Scrub(value) != value:
			return nil, unusableValue(fmt.Sprintf("its value for %s holds a secret, or is too long", name))
		case placeholder().MatchString(template):
			call.Source = w.source()
		}
		call.Values[name] = value
	}
	return &call, nil
}

// clock writes a time briefly, with its date unless that is today's.
func clock(t time.Time, zone *time.Location) string {
	if t.In(zone).Format(time.DateOnly) == time.Now().In(zone).Format(time.DateOnly) {
		return t.In(zone).Format("15:04")
	}
	return t.In(zone).Format("2 Jan 15:04")
}
