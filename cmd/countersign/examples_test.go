package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var goBlock = regexp.MustCompile("(?ms)^```go\n(.*?)^```$")

func TestTheGuidesQuoteTheExamples(t *testing.T) {
	docs := os.DirFS(path.Join(root, "docs"))
	var sources []string
	require.NoError(t, fs.WalkDir(docs, "examples", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".go" {
			return err
		}
		source, err := fs.ReadFile(docs, name)
		sources = append(sources, string(source))
		return err
	}))
	for _, guide := range []string{"extend/adapters.md", "extend/tools.md"} {
		text, err := fs.ReadFile(docs, guide)
		require.NoError(t, err)
		blocks := goBlock.FindAllStringSubmatch(string(text), -1)
		assert.NotEmpty(t, blocks, guide)
		for _, block := range blocks {
			quoted := slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, "\n"+block[1]) })
			assert.True(t, quoted, "docs/%s has code that no file in docs/examples has:\n%s", guide, block[1])
		}
	}
}
