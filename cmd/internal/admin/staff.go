package admin

import (
	"strconv"

	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/store"
)

func (v *visit) agent() (any, error) {
	days, err := strconv.Atoi(v.query("days"))
	if err != nil {
		days = control.RecordDays
	}
	return v.Control.ReportOnAgent(v.DB, v.PathValue("id"), days)
}

func (p *post) manageAgent() (done string, err error) {
	id := p.PathValue("id")
	err = p.write(func(tx *store.Tx) error {
		switch p.field("action") {
		case "trial":
			t, err := p.Control.Trial(tx, p.by.Actor, relay.Address{}, id, p.field("prompt"), 0)
			if done = "The report will be this task's result."; err == nil {
				p.next = "/tasks/" + t.ID
			}
			return err
		case "activate":
			proposal, err := p.Control.ProposeActivation(tx, p.by.Actor, relay.Address{}, id)
			if done = "Its activation waits for a decision."; err == nil {
				p.next = "/proposals/" + proposal.ID
			}
			return err
		case "restore":
			number, _ := strconv.Atoi(p.field("version")) // no version has the number 0
			file, err := p.Control.RestoreVersion(tx, p.by.Actor, id, number)
			done = "Restored " + file + "."
			return err
		}
		return errUnknownAction
	})
	return done, err
}
