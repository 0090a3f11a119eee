package commands

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/engine/module"
)

type chatter struct{ command Command }

func (chatter) Name() string              { return "chatter" }
func (c chatter) ChatCommands() []Command { return []Command{c.command} }

func TestAModulesCommandCannotReplaceAnotherOrGoAstray(t *testing.T) {
	with := func(c Command) []Command { return table(module.Set{chatter{c}}) }
	all := with(Command{Name: "motto", Help: "show it"})
	assert.Equal(t, "motto", all[len(all)-1].Name)
	all = with(Command{Name: "motto", Help: "show it", After: "status"})
	assert.Equal(t, index(all, "status")+1, index(all, "motto"))
	for _, c := range []Command{{Name: "pending", Help: "show it"}, {Name: "motto"}, {Name: "motto", Help: "show it", After: "statsu"}} {
		assert.Panics(t, func() { with(c) }, "%+v", c)
	}
}
