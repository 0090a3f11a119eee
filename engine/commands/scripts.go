package commands

import (
	"math"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/script"
	"countersign/store/text"
)

// scripts lists those of the agents that the person may use.
func (r *request) scripts() (channel.Text, error) {
	registry := r.control.Agents()
	agents := registry.IDs()
	if r.args != "" {
		a, err := registry.OpenTo(r.by.Person.Name, r.args)
		if err != nil {
			return nil, err
		}
		agents = []string{a.ID}
	}
	var rows []channel.Block
	for _, id := range agents {
		if !r.by.IsApprover() && !registry.Get(id).Serves(r.by.Person.Name) {
			continue
		}
		scripts, err := script.Newest(r.tx, id, math.MaxInt64, listRows+1)
		if err != nil {
			return nil, err
		}
		for _, s := range scripts {
			var network, void string
			if s.Network {
				network = ", with a network"
			}
			if s.Void {
				void = "; its approver was removed, so each run needs a person until it is proposed again"
			}
			rows = append(rows, relay.Line("• ", id, ": ", relay.Mono(s.Name), ", version ", s.Version(), network,
				" (", s.Proposal, ", ", text.Time(s.ApprovedAt, registry.Zone), ")", void))
		}
	}
	if len(rows) == 0 {
		return say("There are no approved scripts. An agent with the toolset shell can propose one."), nil
	}
	return append(listing("Approved scripts", rows, "countersign scripts list"), relay.Line("The admin page shows and removes them.")), nil
}
