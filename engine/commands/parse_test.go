package commands

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/taskboard"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"", "/", "!Tasks", "/ done", "/etc/hosts", "/done t1 a\n b", "`/approve ABCDEFGHIJKLMNOP`", "reject abcdefghijklmnop no", "/\xff", "/task\u00a0t1"} {
		f.Add(seed, true, false)
		f.Add(seed, false, true)
	}
	isCode := func(word string) bool { return strings.EqualFold(word, "ABCDEFGHIJKLMNOP") }
	f.Fuzz(func(t *testing.T, text string, addressed, pressed bool) {
		var in relay.Incoming
		in.Text, in.Addressed, in.Kind = text, addressed, channel.Posted
		if pressed {
			in.Kind = channel.Pressed
		}
		name, args, isCommand := parse(in, isCode)
		if pressed {
			assert.True(t, isCommand, "a press never reaches a model")
		}
		if name != "" {
			assert.True(t, isCommand)
			assert.Regexp(t, `^[a-z][a-z0-9_]*$`, name)
			assert.Contains(t, unquote(text), unquote(args))
		}
		in.Forwarded = true
		_, _, isCommand = parse(in, isCode)
		assert.False(t, isCommand, "what someone else wrote is never a command")
	})
}

func FuzzDelegation(f *testing.F) {
	for _, seed := range []string{"", "first budget=0.5 go", "BUDGET=$1 all all", "budget=NaN x", "budget=1e99", `"0 3 * * *" x`, "“@daily” x", "*/5 * * * * a\nb", "@every 5m", `"" x`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		typed = strings.TrimSpace(typed)
		if match := quotedSchedule.FindStringSubmatch(typed); match != nil {
			assert.True(t, strings.HasSuffix(typed, match[3]), "the text is kept as typed")
			assert.True(t, match[1] == "" || match[2] == "")
		}
		for _, assignees := range [][]string{{"ops"}, {"ops", "review"}} {
			spec, err := withOptions(taskboard.Spec{Assignees: assignees, Text: typed})
			if err != nil {
				continue
			}
			assert.True(t, strings.HasSuffix(typed, spec.Text), "the text is kept as typed")
			assert.GreaterOrEqual(t, spec.BudgetNano, int64(0))
			assert.True(t, len(assignees) > 1 || spec.WaitFor == "")
		}
	})
}
