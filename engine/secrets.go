package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"countersign/engine/agent"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/store/vault"
)

// maxSecretsNamed limits the list that a model is shown. The others still work.
const maxSecretsNamed = 50

// agentSecrets is one agent's view of the vault. It caches nothing, so a change counts at once.
type agentSecrets struct {
	db    *store.DB
	vault *vault.Vault // may be nil
	agent string
	by    audit.Actor
}

func (e *Engine) secretsOf(a *agent.Agent, by audit.Actor) agentSecrets {
	return agentSecrets{db: e.db, vault: e.parts.Vault, agent: a.ID, by: by}
}

func (s agentSecrets) usable() ([]vault.Secret, error) {
	if s.vault == nil {
		return nil, nil
	}
	all, err := vault.List(s.db)
	return slices.DeleteFunc(all, func(secret vault.Secret) bool {
		return len(secret.Hosts) == 0 || !slices.Contains(secret.Agents, strings.ToLower(s.agent))
	}), err
}

// Get does not tell a missing secret from another agent's.
func (s agentSecrets) Get(ctx context.Context, name string) (value string, hosts []string, err error) {
	usable, err := s.usable()
	if err != nil {
		return "", nil, err
	}
	i := slices.IndexFunc(usable, func(secret vault.Secret) bool { return secret.Name == name })
	if i < 0 {
		return "", nil, tool.Boundary("no secret %q is bound to this agent, which has %s; only the operator can bind one",
			text.Line(name, 64), cmp.Or(listSecrets(usable), "none"))
	}
	value, err = s.vault.Get(ctx, name)
	return value, usable[i].Hosts, err
}

func (s agentSecrets) Audit(ctx context.Context, names []string, to string) error {
	return s.db.Write(ctx, func(tx *store.Tx) (err error) {
		for _, name := range names {
			err = errors.Join(err, audit.Append(tx, s.by, "secret.used", name, audit.Detail{"to": to}))
		}
		return err
	})
}

func listSecrets(secrets []vault.Secret) string {
	var entries []string
	for _, secret := range secrets[:min(len(secrets), maxSecretsNamed)] {
		entries = append(entries, fmt.Sprintf("{{secret:%s}} for %s", secret.Name, text.Line(strings.Join(secret.Hosts, ", "), 300)))
	}
	if more := len(secrets) - len(entries); more > 0 {
		entries = append(entries, fmt.Sprintf("%d more", more))
	}
	return strings.Join(entries, "; ")
}

// secretsNote is the part of the system prompt that names the agent's secrets, if it can use any.
func (r *runner) secretsNote() (string, error) {
	if !slices.Contains(r.agent.Tools, "web") {
		return "", nil
	}
	usable, err := r.secretsOf(r.agent, r.stamp()).usable()
	if err != nil || len(usable) == 0 {
		return "", err
	}
	return "In a header value of http_request, these placeholders become secrets that you never see: " + listSecrets(usable) + ".", nil
}
