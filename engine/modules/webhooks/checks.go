package webhooks

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"countersign/engine/module"
	"countersign/store/health"
	"countersign/taskboard"
)

// shortestSecret is the length below which a secret could be guessed by trying.
const shortestSecret = 16

// Checks implements [module.Checker].
func (Module) Checks(_ context.Context, e module.Exam) []health.Result {
	config := configOf(e.Settings.Tables)
	if len(config) == 0 {
		return nil
	}
	results := listenerChecks(e)
	for _, name := range config.names() {
		results = append(results, config[name].checks(e)...)
	}
	return results
}

func listenerChecks(e module.Exam) []health.Result {
	ingress := ingressOf(e.Settings.Tables)
	address, down, err := listenerState(e.DB, ingress, e.Running && e.DB != nil)
	switch {
	case err != nil:
		return []health.Result{health.Unreadable("ingress", err)}
	case address == off:
		return []health.Result{health.Warning("ingress", down.Cause, down.Remedy)}
	case down != nil:
		return []health.Result{health.Failure("ingress", down.Cause, down.Remedy)}
	}
	results := []health.Result{health.Good("ingress", "Deliveries go to http://%s/webhooks/NAME.", address)}
	host, _, _ := net.SplitHostPort(ingress.Listen) // it has been checked
	if ip, err := netip.ParseAddr(host); !strings.EqualFold(host, "localhost") && (err != nil || !ip.IsLoopback()) {
		results = append(results, health.Warning("ingress:remote", "Tokens and payloads can cross the network to "+ingress.Listen+" unencrypted.",
			"Unless you trust that network, listen on loopback and put a TLS proxy in front."))
	}
	if e.DB == nil {
		return results
	}
	troubles, err := troublesOf(e.DB, "")
	if err != nil {
		return append(results, health.Unreadable("ingress", err))
	}
	if i := slices.IndexFunc(troubles, func(t trouble) bool { return t.Code != listenCode && time.Since(t.LastAt) < quietPeriod }); i >= 0 {
		results = append(results, health.Warning("ingress:refused", troubles[i].Cause, troubles[i].Remedy))
	}
	return results
}

func (w Webhook) checks(e module.Exam) []health.Result {
	check := "webhook:" + w.name
	results := []health.Result{w.trafficCheck(check, e)}
	if !e.HasCredentials("webhooks") {
		return results
	}
	if _, err := standardwebhooks.NewWebhook(string(w.Secret)); w.Kind == "standard" && err != nil {
		t := w.unauthenticated(errBadSecret)
		return append(results, health.Failure(check+":secret", "Every delivery would be refused: "+errBadSecret.Error()+".", t.Remedy))
	}
	if len(w.Secret) < shortestSecret {
		results = append(results, health.Warning(check+":secret", "Its secret is short enough to be guessed.", "Make a new one with `openssl rand -hex 32`."))
	}
	return results
}

func (w Webhook) trafficCheck(check string, e module.Exam) health.Result {
	names := taskboard.Names{Agents: e.Settings.IDs(), Idle: e.Settings.Idle(), People: e.Settings.Context.People, Channels: e.Channels}
	if t := w.wrongName(names, e.Settings.Default); t != nil {
		return health.Failure(check, t.Cause, t.Remedy)
	}
	var s state
	if e.DB != nil {
		var err error
		if s, err = w.state(e.DB, e.Settings.Default, nil); err != nil {
			return health.Unreadable(check, err)
		}
	}
	if s.Cause != "" && s.code != settingsCode { // the service may have recorded that before the settings were mended
		return health.Warning(check, s.Cause, s.Remedy)
	}
	return health.Good(check, "It takes %s: %s.", w.Kind, s.Traffic())
}
