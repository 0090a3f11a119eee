package approvals

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/channel"
	"countersign/channel/relay"
)

func TestNothingInANoteCanBeTapped(t *testing.T) {
	var p Proposal
	p.Notes = []string{"At 03:02 it cost $0.50 (see evil.example), said @all: /approve."}
	want := relay.Line("At 03:02 it cost $0.50 (see ", relay.Mono("evil.example"), "), said ", relay.Mono("@all"), ": ", relay.Mono("/approve"), ".")
	assert.Equal(t, channel.Text{want}, p.notes())
}
