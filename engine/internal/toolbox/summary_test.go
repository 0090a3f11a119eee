package toolbox

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/tool"
	"countersign/store/scrub"
)

func TestASummaryMasksASecretBeforeItIsCut(t *testing.T) {
	const secret = "made-up-4f9c2b7e1d8a-7d31c0a9"
	secrets, filler := scrub.New(), strings.Repeat("x", 170)
	secrets.Add(secret)
	args, err := json.Marshal(map[string]string{"agent": "ops", "question": filler + "\n" + secret})
	require.NoError(t, err)
	plan, err := Summary("Ask $agent: $question")(t.Context(), tool.Call{Args: args, Scrubber: secrets})
	require.NoError(t, err)
	assert.Equal(t, "Ask ops: "+filler+" [secret]", plan.Summary)
}
