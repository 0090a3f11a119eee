package webhooks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/commands"
	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/text"
)

// A state is how one webhook is doing.
type state struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	URL  string `json:"url"`
	// Does is the agent that gets its tasks, or the call that they make.
	Does string `json:"does"`
	// State is "ok", "degraded" or "down". Cause, Remedy and Since are set unless it is "ok".
	State  string    `json:"state"`
	Cause  string    `json:"cause,omitempty"`
	Remedy string    `json:"remedy,omitempty"`
	Since  time.Time `json:"since,omitzero"`

	Deliveries int       `json:"deliveries"`
	LastAt     time.Time `json:"last_delivery_at,omitzero"`
	Queued     int       `json:"queued"`

	// code is that of the trouble which Cause describes.
	code string
}

// Traffic says in a few words what has arrived.
func (s state) Traffic() string {
	if s.Deliveries == 0 {
		return "nothing has arrived yet"
	}
	traffic := fmt.Sprintf("%d received, the last %s ago", s.Deliveries, text.Duration(max(time.Since(s.LastAt), time.Second)))
	if s.Queued > 0 {
		traffic += fmt.Sprintf(", %d waiting", s.Queued)
	}
	return traffic
}

func statesOf(q store.Querier, settings *instance.Settings, running bool) ([]state, error) {
	config, states := configOf(settings.Tables), []state{}
	if len(config) == 0 {
		return states, nil
	}
	address, down, err := listenerState(q, ingressOf(settings.Tables), running)
	if err != nil {
		return nil, err
	}
	for _, name := range config.names() {
		s, err := config[name].state(q, settings.Default, down)
		if err != nil {
			return nil, err
		}
		if address != off {
			s.URL = "http://" + address + "/webhooks/" + name
		}
		states = append(states, s)
	}
	return states, nil
}

// listenerState returns where deliveries are taken, and why none can arrive, if that is so.
func listenerState(q store.Querier, ingress Ingress, running bool) (address string, down *trouble, err error) {
	if ingress.Listen == off {
		return off, &trouble{Cause: `ingress.listen is "off".`, Since: time.Now(), Remedy: "Give it an address, or remove the webhook."}, nil
	}
	if !running {
		return ingress.Listen, nil, nil
	}
	if address, _, err = store.Maybe(q, store.Column[string], `SELECT address FROM webhook_listener`); err != nil {
		return "", nil, err
	}
	troubles, err := troublesOf(q, "")
	if i := slices.IndexFunc(troubles, func(t trouble) bool { return t.Code == listenCode }); i >= 0 {
		down = &troubles[i]
	}
	return cmp.Or(address, ingress.Listen), down, err
}

func (w Webhook) state(q store.Querier, defaultAgent string, down *trouble) (state, error) {
	s, _, err := store.Maybe(q, func(s *state) []any { return []any{&s.Deliveries, &s.LastAt, &s.Queued} },
		`SELECT deliveries, last_at, queued FROM webhook_totals WHERE webhook = ?`, w.name)
	if err != nil {
		return s, err
	}
	s.Name, s.Kind, s.State, s.Does = w.name, w.Kind, "ok", cmp.Or(strings.ToLower(w.Agent), defaultAgent)
	if w.call != nil {
		s.Does = "run " + w.Run
	}
	troubles, err := troublesOf(q, w.name)
	if down != nil {
		s.State, s.Cause, s.Remedy, s.Since = "down", down.Cause, down.Remedy, down.Since
	} else if i := slices.IndexFunc(troubles, s.suffersFrom); i >= 0 {
		t := troubles[i]
		s.State, s.Cause, s.Remedy, s.Since, s.code = "degraded", t.Cause, t.Remedy, t.Since, t.Code
	}
	return s, err
}

// suffersFrom reports whether a trouble still holds. A refusal is over once a delivery has got through, or after a day.
func (s state) suffersFrom(t trouble) bool {
	switch t.Code {
	case settingsCode:
		return true
	case stormCode:
		return time.Since(t.LastAt) < stormWindow
	}
	return !t.LastAt.Before(s.LastAt) && time.Since(t.LastAt) < quietPeriod
}

// Status implements [module.StatusReporter].
func (Module) Status(h *module.Host, q store.Querier, running bool) (module.Status, error) {
	states, err := statesOf(q, h.Settings(), running)
	status := module.Status{Key: "webhooks", Data: states, Noun: "Webhook"}
	for _, s := range states {
		status.Parts = append(status.Parts, module.Part{
			Name: s.Name, State: s.State, Brief: s.State + ", " + s.Traffic(), Cause: s.Cause, Remedy: s.Remedy, Since: s.Since,
		})
	}
	return status, err
}

// ChatCommands implements [commands.Chatter].
func (Module) ChatCommands() []commands.Command {
	return []commands.Command{{After: "channels", Name: "webhooks", Help: "list the webhooks, and what has arrived", Run: listInChat}}
}

func listInChat(r *commands.Request) (channel.Text, error) {
	states, err := statesOf(r.Tx, r.Settings(), true)
	if err != nil {
		return nil, err
	}
	if len(states) == 0 {
		return commands.Say("There is no webhook. The operator defines them under [webhooks] in countersign.toml."), nil
	}
	var rows []channel.Block
	for _, s := range states {
		row := relay.Line("• ", relay.Strong(s.Name), " (", s.Kind, " → ", s.Does, "): ", s.Traffic())
		if s.Cause != "" {
			row = relay.Lines(row, relay.Line("   ⚠️ ", s.Cause, " ", s.Remedy))
		}
		rows = append(rows, row)
	}
	return commands.Listing("Webhooks", rows, "countersign webhooks list"), nil
}
