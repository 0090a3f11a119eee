package shell

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/agent"
	"countersign/engine/instance"
	"countersign/engine/internal/netguard/netguardtest"
	"countersign/engine/module"
)

func TestDoctorNamesListedHostsThatCodeCannotReach(t *testing.T) {
	n := netguardtest.New(t)
	n.Name("public.test", netguardtest.Public)
	n.Name("git.test", netguardtest.Private)
	n.Name("allowed.test", netguardtest.Private)
	a := &agent.Agent{ID: "ops"}
	a.Tools, a.AllowHosts = []string{toolsetName}, []string{"allowed.test:443"}
	a.Network.Sandbox.Hosts = []string{"allowed.test", "git.test:3000", "misspelt.test", "public.test"}
	exam := module.Exam{Settings: &instance.Settings{Registry: agent.Registry{Agents: []*agent.Agent{a}}}}
	results := Module{}.Probe(t.Context(), exam)
	require.Len(t, results, 2)
	assert.Contains(t, results[0].Detail, "not public: git.test:3000.")
	assert.Contains(t, results[0].Remedy, "allow_hosts")
	assert.Contains(t, results[1].Detail, "looked up: misspelt.test.")

	a.Network.Sandbox.Hosts = []string{"public.test"}
	assert.Empty(t, Module{}.Probe(t.Context(), exam))
}
