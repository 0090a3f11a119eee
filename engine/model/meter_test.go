package model

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOutputBeforeAnErrorInAStreamIsBilled(t *testing.T) {
	broken := ok(`data: {"choices":[{"delta":{"content":"Half an answer"}}]}` + "\n\n" + `data: {"error":{"code":502}}` + "\n\n")
	o := complete(t, Config{}, question, broken, ok(hello))
	require.NoError(t, o.err)
	assert.Equal(t, Usage{Prompt: 113, Completion: 28, CostNano: 1_000_000, Estimated: true}, o.Usage)
}
