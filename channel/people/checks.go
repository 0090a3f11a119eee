package people

import (
	"maps"
	"slices"

	"countersign/store"
	"countersign/store/health"
)

// Preview returns the list that [Sync] would store, and stores nothing.
func Preview(q store.Querier, configured []Person) ([]Person, error) {
	type pairing struct{ channel, account, person string }
	paired, err := store.All(q, func(p *pairing) []any { return []any{&p.channel, &p.account, &p.person} },
		`SELECT channel, account, person FROM accounts WHERE paired`)
	everyone := slices.Clone(configured)
	for i, p := range everyone {
		accounts := map[string]string{}
		for _, a := range paired {
			if a.person == p.Name && !slices.ContainsFunc(configured, func(other Person) bool { return other.Accounts[a.channel] == a.account }) {
				accounts[a.channel] = a.account
			}
		}
		maps.Copy(accounts, p.Accounts)
		everyone[i].Accounts = accounts
	}
	return everyone, err
}

// Checks warns of each person who has no account on any of the channels.
func Checks(everyone []Person, channels []string) []health.Result {
	var results []health.Result
	for _, p := range everyone {
		if !slices.ContainsFunc(channels, func(name string) bool { return p.Accounts[name] != "" }) {
			results = append(results, health.Warning("person:"+p.Name, p.Name+" has no account on any channel.", "Run `countersign pair "+p.Name+"`."))
		}
	}
	return results
}
