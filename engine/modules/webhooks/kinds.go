package webhooks

import (
	"maps"
	"net/url"
	"slices"
	"strings"
)

// A kind is what is known of one sort of sender.
type kind struct {
	verifiers []verifier
	// proof tells the operator where the sender takes the secret.
	proof string
	// idHeader names the header that is the same in each retry of a delivery. Without one, uniqueBodies
	// says that the same body means the same delivery.
	idHeader     string
	uniqueBodies bool
	// eventHeader names the header whose value becomes the payload's field "event".
	eventHeader string
	// alerts means that its payloads have Alertmanager's form.
	alerts bool

	title, key string
	closeWhen  filter
}

var resolved = filter{"status": {"resolved"}}

// The delivery ids of GitHub and Gitea are not signed, and a redelivery from Gitea has a new one, so their bodies stand in.
var kinds = map[string]kind{
	"alertmanager": {
		verifiers: []verifier{bearerToken}, proof: "as http_config.authorization.credentials in Alertmanager's receiver",
		alerts: true, title: "{commonLabels.alertname}", key: "{groupKey}", closeWhen: resolved,
	},
	"grafana": {
		verifiers: []verifier{grafanaSignature, bearerToken}, proof: "as the HMAC secret or the authorization credentials of Grafana's contact point",
		alerts: true, title: "{commonLabels.alertname}", key: "{groupKey}", closeWhen: resolved,
	},
	"github": {
		verifiers: []verifier{hubSignature}, proof: "as the secret of GitHub's webhook",
		uniqueBodies: true, eventHeader: "X-GitHub-Event", title: "{repository.full_name}: {event} {action} {ref}",
	},
	"gitea": {
		verifiers: []verifier{giteaSignature, hubSignature}, proof: "as the secret of Gitea's webhook",
		uniqueBodies: true, eventHeader: "X-GitHub-Event", title: "{repository.full_name}: {event} {action} {ref}",
	},
	"gitlab": {
		verifiers: []verifier{gitlabToken, standardSignature}, proof: "as the secret token or the signing token of GitLab's webhook",
		idHeader: "Idempotency-Key", title: "{project.path_with_namespace}: {object_kind} {object_attributes.action} {ref}",
	},
	"standard": {
		verifiers: []verifier{standardSignature}, proof: "as the endpoint's signing secret",
		idHeader: "Webhook-Id", title: "{type}",
	},
	"json": {
		verifiers: []verifier{bearerToken}, proof: `in the header "Authorization: Bearer SECRET"`,
		idHeader: "Idempotency-Key", title: "{title}",
	},
}

func kindNames() []string { return slices.Sorted(maps.Keys(kinds)) }

// jsonIn returns the JSON in a body. GitHub wraps it in a form unless it is told otherwise, and Gitea can.
func (k kind) jsonIn(body []byte) []byte {
	form, isForm := strings.CutPrefix(string(body), "payload=")
	if unescaped, err := url.QueryUnescape(form); isForm && err == nil && k.eventHeader != "" {
		return []byte(unescaped)
	}
	return body
}

// withoutAPILinks drops the links to a forge's API, which are most of its payloads and of no use to a model.
func withoutAPILinks(value any) any {
	switch node := value.(type) {
	case map[string]any:
		kept := map[string]any{}
		for name, below := range node {
			isLink := name == "_links" || strings.HasSuffix(name, "_url") && !slices.Contains([]string{"html_url", "clone_url", "compare_url", "target_url"}, name)
			if !isLink && below != nil {
				kept[name] = withoutAPILinks(below)
			}
		}
		return kept
	case []any:
		kept := make([]any, len(node))
		for i, item := range node {
			kept[i] = withoutAPILinks(item)
		}
		return kept
	}
	return value
}
