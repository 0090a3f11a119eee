package cli

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"countersign/engine/commands"
	"countersign/engine/module"
	"countersign/engine/tool"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func page(t *testing.T, name string) string {
	text, err := os.ReadFile("../../docs/" + name)
	require.NoError(t, err)
	return string(text)
}

func TestTheReferenceHasEveryCommandAndFlagAndNoOther(t *testing.T) {
	var commands, flags []string
	var walk func(*cobra.Command)
	walk = func(cmd *cobra.Command) {
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) { flags = append(flags, "--"+f.Name) })
		if path := strings.TrimPrefix(cmd.CommandPath(), "countersign "); cmd.Name() == "completion" || !cmd.HasSubCommands() && cmd.Name() != "help" {
			commands = append(commands, path)
			return
		}
		for _, sub := range cmd.Commands() {
			walk(sub)
		}
	}
	walk(new(program).root())

	reference := page(t, "reference/cli.md")
	_, table, _ := strings.Cut(reference, "## Commands")
	table, _, _ = strings.Cut(table, "| Flag |")
	var documented []string
	for _, row := range regexp.MustCompile("(?m)^\\| (`[^|]*)").FindAllStringSubmatch(table, -1) {
		// After a row's first command, a lone word stands for another in its group.
		var group string
		for i, cell := range regexp.MustCompile("`([a-z]+(?: [a-z][a-z-]*)*)").FindAllStringSubmatch(row[1], -1) {
			if i == 0 {
				group = cell[1][:strings.LastIndex(cell[1], " ")+1]
			} else if !strings.Contains(cell[1], " ") {
				cell[1] = group + cell[1]
			}
			documented = append(documented, cell[1])
		}
	}
	assert.ElementsMatch(t, commands, documented)

	named := regexp.MustCompile("`[^`]*`")
	flag := regexp.MustCompile(`--[a-z][a-z-]*`)
	inReference := flag.FindAllString(strings.Join(named.FindAllString(reference, -1), " "), -1)
	assert.Subset(t, flags, inReference)
	// Those of init are on its own page.
	all := slices.Concat(inReference, flag.FindAllString(page(t, "guide/setup.md"), -1))
	assert.Empty(t, slices.DeleteFunc(flags, func(name string) bool { return slices.Contains(all, name) }))
}

func TestTheReferenceHasEveryChatCommandAndNoOther(t *testing.T) {
	reference := page(t, "reference/chat.md")
	var documented []string
	for _, cell := range regexp.MustCompile("(?m)^\\| `.*?` \\| ").FindAllString(reference, -1) {
		for _, usage := range regexp.MustCompile("`([a-z]+)[^`]*`").FindAllStringSubmatch(cell, -1) {
			documented = append(documented, usage[1])
		}
	}
	var names []string
	for _, c := range commands.NewHandler(&module.Host{Modules: modules()}).Menu() {
		names = append(names, c.Name)
	}
	assert.ElementsMatch(t, names, documented)
}

func TestTheReferenceHasEveryToolAsItIs(t *testing.T) {
	reference := page(t, "reference/tools.md")
	rows := map[string][]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `[a-z]+(?::NAME)?` \\| `([a-z_]+)` \\|.*").FindAllStringSubmatch(reference, -1) {
		rows[row[1]] = regexp.MustCompile(` *\| *`).Split(row[0], -1)[1:]
	}
	for _, set := range modules().Toolsets(nil, nil) {
		for _, each := range set.Tools {
			cells := rows[each.Name]
			if delete(rows, each.Name); !assert.NotEmpty(t, cells, "%s has no row", each.Name) {
				continue
			}
			var schema struct {
				Properties map[string]any
				Required   []string
			}
			require.NoError(t, json.Unmarshal(each.Schema, &schema))
			var arguments []string
			for name := range schema.Properties {
				if slices.Contains(schema.Required, name) {
					arguments = append(arguments, "`"+name+"`")
				} else {
					arguments = append(arguments, "[`"+name+"`]")
				}
			}
			assert.Equal(t, "`"+set.Name+map[bool]string{true: ":NAME"}[set.Implied]+"`", cells[0], each.Name)
			assert.ElementsMatch(t, arguments, strings.Fields(strings.ReplaceAll(cells[2], ",", "")), each.Name)
			assert.Regexp(t, "^"+string(each.Effect), cells[3], each.Name)
			assert.Equal(t, map[tool.Consent]string{tool.Auto: "auto", tool.Approve: "approve", tool.AlwaysApprove: "always approve"}[each.Consent], cells[4], each.Name)
		}
	}
	assert.Empty(t, rows, "these are no tools")
}
