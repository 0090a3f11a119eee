package commands

import "countersign/channel"

func (r *request) trial() (channel.Text, error) {
	id, prompt := firstWord(r.args)
	t, err := r.control.Trial(r.tx, r.by, r.Address(), id, prompt, 0)
	return say("Task ", t.ID, " gives ", t.Assignee, " a trial. Its report will come here."), err
}

func (r *request) activate() (channel.Text, error) {
	p, err := r.control.ProposeActivation(r.tx, r.by, r.Address(), r.args)
	return say(p.ID, " waits for approval: ", p.Summary, ". The outcome will come here."), err
}
