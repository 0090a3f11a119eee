package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoFolderThatSteersAgentsCanBeAWorkspace(t *testing.T) {
	for _, c := range []struct{ links, folder, want string }{
		{"", "home/shared", ""},
		{"", "home/agents/ops/workspace/part", ""},
		{"home/agents/ops/workspace=disk", "disk", ""},
		{"home/agents/dev=disk/dev", "disk/dev/workspace", ""},
		{"home/loop=home/loop", "home/loop", ""},
		{"", ".", "agents"},
		{"", "home/agents/ops", "agents"},
		{"", "home/skills", "skills"},
		{"", "home/tasks/new", "tasks"},
		{"disk/door=home/agents", "disk/door/new", "agents"},
		{"disk/door=home/agents/ops", "disk/door/skills/new", "agents/ops/skills"},
		{"home/agents/dev=disk/dev", "disk", "agents/dev"},
		{"home/agents/ops/SOUL.md=disk/soul", "disk", "agents/ops/SOUL.md"},
		{"home/agents/ops/Identity.md=disk/hop disk/hop=elsewhere", "disk", "agents/ops/Identity.md"},
		{"home/agents/ops/skills=home/agents/ops/workspace/skills", "home/agents/ops/workspace", "agents/ops/skills"},
		{"home/skills/deploy=disk/deploy", "disk/deploy", "skills/deploy"},
		{"home/skills/deploy/SKILL.md=disk/text", "disk", "skills/deploy/SKILL.md"},
		{"home/tasks/daily.md=disk/daily.md", "disk", "tasks/daily.md"},
	} {
		root := t.TempDir()
		home := filepath.Join(root, "home")
		write(t, "", home, "agents", "ops", "agent.toml")
		for link := range strings.FieldsSeq(c.links) {
			name, target, _ := strings.Cut(link, "=")
			relative, err := filepath.Rel(filepath.Dir(name), target)
			require.NoError(t, err)
			require.NoError(t, os.MkdirAll(filepath.Join(root, filepath.Dir(name)), 0o700))
			require.NoError(t, os.Symlink(relative, filepath.Join(root, name)))
		}
		assert.Equal(t, c.want, strings.TrimPrefix(Steers(home, filepath.Join(root, c.folder)), home+"/"), "%+v", c)
	}
}
