package commands

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheReferenceHasEveryCommandAndNoOther(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/chat.md")
	require.NoError(t, err)
	var documented []string
	for _, cell := range regexp.MustCompile("(?m)^\\| `.*?` \\| ").FindAllString(string(page), -1) {
		for _, usage := range regexp.MustCompile("`([a-z]+)[^`]*`").FindAllStringSubmatch(cell, -1) {
			documented = append(documented, usage[1])
		}
	}
	assert.ElementsMatch(t, names(), documented)
}
