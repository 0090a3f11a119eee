package commands

import (
	"slices"
	"strings"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/engine/internal/journal"
	"countersign/store/text"
)

// output sends all that the calls of a proposal, a run or a task have printed, as one file.
func (r *Request) output() (channel.Text, error) {
	work, err := control.FindWork(r.Tx, r.Args)
	if err != nil {
		return nil, err
	}
	ids, err := work.WithOutput(r.Tx)
	if err != nil {
		return nil, err
	}
	var newestFirst []control.Output
	caption, size := "The output of "+work.ID+".", 0
collect:
	for _, id := range slices.Backward(ids) {
		if err := r.By.MustSeeWork(r.Tx, id, r.Place.Direct); err != nil {
			return nil, err
		}
		outputs, err := journal.Outputs(r.Tx, id)
		if err != nil {
			return nil, err
		}
		for _, o := range slices.Backward(outputs) {
			if size += len(o.Text); size > journal.MaxOutputBytes && len(newestFirst) > 0 {
				caption = "The output of the last " + text.Count(len(newestFirst), "call") + " of " + work.ID + ". The admin page has the earlier ones."
				break collect
			}
			newestFirst = append(newestFirst, o)
		}
	}
	file, err := relay.StoreText(r.Tx, "output-"+work.ID+".txt", joinOutputs(newestFirst))
	if err != nil {
		return nil, err
	}
	return nil, r.Outbox.Post(r.Tx, r.Address(), relay.Outgoing{Kind: relay.Reply, Text: channel.Plain(caption), Files: []relay.File{file}})
}

// joinOutputs returns a single output as it is, and several in their order, each under a heading.
func joinOutputs(newestFirst []control.Output) string {
	if len(newestFirst) == 1 {
		return newestFirst[0].Text + "\n"
	}
	var parts []string
	for _, o := range slices.Backward(newestFirst) {
		parts = append(parts, "==> "+o.Summary+" <==\n"+o.Text+"\n")
	}
	return strings.Join(parts, "\n")
}

// stillRunning tells someone who has stopped or canceled work which of its runbooks go on.
func stillRunning(proposals []string) (content channel.Text) {
	for _, id := range proposals {
		content = append(content, relay.Line(relay.Strong(id), " has started, and goes on. Its outcome will be reported. ", relay.Command("kill "+id), " ends it."))
	}
	return content
}
