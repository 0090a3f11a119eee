package approvals

import (
	"slices"
	"strings"

	"countersign/channel/people"
)

// A Panel says who may decide on a call. Its lists hold people and groups as the rules write them,
// so a group counts with the members that it has at the time of each question.
type Panel struct {
	// Approvers, if any, are the only ones who may decide, whatever their role. Without any, every approver may.
	Approvers []string `json:"approvers,omitempty"`
	// AlsoApprovers are further lists like Approvers, each of which must admit a person too.
	AlsoApprovers [][]string `json:"also_approvers,omitempty"`
	// NotRequester means that whoever asked for the call cannot approve it.
	NotRequester bool `json:"not_requester,omitempty"`
}

// And returns the panel for one card that covers the calls of both: it admits only those whom both admit.
// The zero Panel admits approvers only, so a fold over several must start with the first of them.
func (p Panel) And(other Panel) Panel {
	p.AlsoApprovers = slices.Clone(p.AlsoApprovers)
	for _, list := range other.lists() {
		if !slices.ContainsFunc(p.lists(), func(have []string) bool { return slices.Equal(have, list) }) {
			p.AlsoApprovers = append(p.AlsoApprovers, list)
		}
	}
	if len(p.Approvers) == 0 && len(p.AlsoApprovers) > 0 { // Approvers is empty only if no list names anyone
		p.Approvers, p.AlsoApprovers[0] = p.AlsoApprovers[0], nil
	}
	p.NotRequester = p.NotRequester || other.NotRequester
	return p
}

func (p Panel) lists() [][]string { return append([][]string{p.Approvers}, p.AlsoApprovers...) }

// Admits reports whether a person is on the panel, whoever has asked. The zero person is the
// operator, who has an approver's role and is in no list.
func (p Panel) Admits(person people.Person) bool {
	for _, list := range p.lists() {
		byRole := len(list) == 0 && (person.Name == "" || person.Role == people.Approver)
		if !byRole && !person.In(list) {
			return false
		}
	}
	return true
}

// Who names those on the panel, in words that follow "only".
func (p Panel) Who() string {
	var each []string
	for _, list := range p.lists() {
		if len(list) == 0 {
			list = []string{"an approver"}
		}
		each = append(each, strings.Join(list, " or "))
	}
	if len(each) == 1 {
		return each[0]
	}
	return "someone who is " + strings.Join(each, ", and also ")
}
