package gate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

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
	vault *vault.Vault
	agent string
	by    audit.Actor
}

// Get does not tell a missing secret from another agent's.
func (s agentSecrets) Get(ctx context.Context, name string) (value string, hosts []string, err error) {
	usable, err := usableSecrets(s.db, s.agent)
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
	return s.db.Write(ctx, func(tx *store.Tx) error {
		for _, name := range names {
			if err := audit.Append(tx, s.by, "secret.used", name, audit.Detail{"to": to}); err != nil {
				return err
			}
		}
		return nil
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

func usableSecrets(q store.Querier, agent string) ([]vault.Secret, error) {
	all, err := vault.List(q)
	return slices.DeleteFunc(all, func(secret vault.Secret) bool {
		return len(secret.Hosts) == 0 || !slices.Contains(secret.Agents, strings.ToLower(agent))
	}), err
}

// DescribeSecrets lists the placeholders and hosts of the secrets that an agent may use, or returns "".
func DescribeSecrets(q store.Querier, agent string) (string, error) {
	usable, err := usableSecrets(q, agent)
	return listSecrets(usable), err
}
