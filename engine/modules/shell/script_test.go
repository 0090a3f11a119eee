package shell

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/storetest"
)

func TestWhatCannotBeAScript(t *testing.T) {
	db := storetest.Open(t, audit.Schema, schema)
	for _, content := range []string{"echo", "#!/bin/sh -eu\n", "#! /usr/bin/env python3\n", "#!/usr/local/bin/node"} {
		assert.NoError(t, newScript("ops", "a.sh", content).check(db), content)
	}
	for _, content := range []string{
		" ", "a\x00", strings.Repeat("a", 30_001), "#!/workspace/x", "#!./x", "#!/usr/../workspace/x", "#!/bin/sh x",
		"#!/usr/bin/env ./x", "#!/usr/bin/env -S sh x", "#!/usr/bin/python3 -mjob", "#!/usr/bin/make -fjob", "#!/bin/sh\r\n",
	} {
		assert.True(t, refusal.Is(newScript("ops", "a", content).check(db)), "%.40q", content)
	}
	for _, name := range []string{"", "..", "a/b", "-a", "A"} {
		assert.True(t, refusal.Is(newScript("ops", name, "echo").check(db)), name)
	}
}

func TestEachAgentHasItsOwnLimitedScripts(t *testing.T) {
	storetest.Write(t, storetest.Open(t, audit.Schema, schema), func(tx *store.Tx) error {
		save := func(agent, name string) error {
			return saveScript(tx, audit.System("test"), newScript(agent, name, "echo"))
		}
		for i := range 200 {
			require.NoError(t, save("ops", fmt.Sprint(i)))
		}
		assert.ErrorContains(t, save("ops", "more"), "the limit")
		assert.NoError(t, save("ops", "7"))
		newest, err := newestScripts(tx, "ops", 0, 1)
		require.NoError(t, err)
		require.Len(t, newest, 1)
		assert.Equal(t, "7", newest[0].Name)
		_, err = getScript(tx, "research", "7")
		assert.True(t, refusal.Is(err))
		return save("research", "more")
	})
}
