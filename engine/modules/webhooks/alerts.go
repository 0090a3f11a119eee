package webhooks

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"countersign/store"
)

// shownAlerts is how many alerts of a group the agent is shown.
const shownAlerts = 20

// An alertGroup is a payload in Alertmanager's form, which Grafana shares.
type alertGroup struct {
	payload
	firing, resolved []payload
}

// alertsIn reports false for a payload of another form.
func alertsIn(p payload) (alertGroup, bool) {
	g := alertGroup{payload: p}
	for _, alert := range p.list("alerts") {
		if alert.field("status") == "resolved" {
			g.resolved = append(g.resolved, alert)
		} else {
			g.firing = append(g.firing, alert)
		}
	}
	return g, p.field("status") != "" && len(g.firing)+len(g.resolved) > 0
}

// identityOf tells an alert from the others, and from an earlier time that it fired. Its annotations
// take no part, as they often quote a measurement that changes with each repeat.
func identityOf(alert payload) string { return digest(alert.field("labels"), alert.field("startsAt")) }

func (g alertGroup) parts() (parts []string) {
	for _, alert := range g.firing {
		parts = append(parts, identityOf(alert))
	}
	return parts
}

// isWhole is false if the sender has left alerts out.
func (g alertGroup) isWhole() bool { return cmp.Or(g.field("truncatedAlerts"), "0") == "0" }

// names is the title of a group whose alerts have no name in common.
func (g alertGroup) names() string {
	var names []string
	for _, alert := range g.firing {
		names = append(names, alert.field("labels.alertname"))
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}

// since returns when the first of the firing alerts began, or zero.
func (g alertGroup) since() (first time.Time) {
	for _, alert := range g.firing {
		if began, err := time.Parse(time.RFC3339, alert.field("startsAt")); err == nil {
			first = store.Earliest(first, began)
		}
	}
	return first
}

func (g alertGroup) summary() string {
	return cmp.Or(g.field("commonAnnotations.summary"), g.field("commonAnnotations.description"))
}

// labelsAt writes the labels at a path as "service=checkout", but for the alert's name and those that match the ones at except.
func labelsAt(p payload, path string, except payload) string {
	labels, _ := p.value(path).(map[string]any)
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if value := (payload{labels}).field(name); name != "alertname" && value != except.field(name) {
			pairs = append(pairs, name+"="+value)
		}
	}
	return strings.Join(pairs, " ")
}

// ended describes each resolved alert by what sets it apart in the group, under its identity.
func (g alertGroup) ended() map[string]string {
	ended := map[string]string{}
	for _, alert := range g.resolved {
		ended[identityOf(alert)] = strings.TrimSpace(alert.field("labels.alertname") + " " + labelsAt(alert, "labels", payload{g.value("commonLabels")}))
	}
	return ended
}

// shortened returns the payload with the first few alerts, those that fire ahead of the rest.
func (g alertGroup) shortened() any {
	all := slices.Concat(g.firing, g.resolved)
	root, isObject := g.root.(map[string]any)
	if len(all) <= shownAlerts || !isObject {
		return g.root
	}
	var shown []any
	for _, alert := range all[:shownAlerts] {
		shown = append(shown, alert.root)
	}
	root = maps.Clone(root)
	root["alerts"], root["alertsFiring"], root["alertsNotShown"] = shown, len(g.firing), len(all)-shownAlerts
	return root
}
