package jobs

import (
	"slices"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// grants says who has allowed the calls that ran under a grant: "allowed by bob, with grant g1". Its keys
// are the id of the call's run or proposal, a space and its summary.
type grants map[string]string

var byGrant = text.Pattern(`^grant (g\d+) allows`)

// grantRows is how many audit rows of one grant are searched for whoever gave it.
const grantRows = 20

func findGrants(q store.Querier, rows []row) (grants, error) {
	found := grants{}
	for _, r := range rows {
		match := byGrant().FindStringSubmatch(r.field("allowed"))
		if match == nil {
			continue
		}
		// The audit has this after the grant itself has ended. Someone else may have given it again later.
		earlier, _, err := audit.About(q, match[1:], r.ID, grantRows)
		if err != nil {
			return nil, err
		}
		words := "allowed by grant " + match[1]
		if i := slices.IndexFunc(earlier, func(e audit.Entry) bool { return e.Action == "grant.created" }); i >= 0 {
			words = "allowed by " + personOf(earlier[i].Actor) + ", with grant " + match[1]
		}
		found[r.Subject+" "+r.field("summary")] = words
	}
	return found, nil
}
