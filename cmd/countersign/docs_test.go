package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const docsIndex = "docs/README.md"

var (
	fencedCode    = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	inlineCode    = regexp.MustCompile("`[^`\n]*`")
	linkTarget    = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	headingText   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// A docLink is a relative link, with its file given from the repository's root.
type docLink struct{ file, anchor string }

// readDocs returns the README and every page under docs, by path and without their code blocks.
func readDocs(t *testing.T) map[string]string {
	repository := os.DirFS(root)
	names := []string{"README.md"}
	require.NoError(t, fs.WalkDir(repository, "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" {
			names = append(names, name)
		}
		return err
	}))
	pages := map[string]string{}
	for _, name := range names {
		text, err := fs.ReadFile(repository, name)
		require.NoError(t, err)
		pages[name] = fencedCode.ReplaceAllString(string(text), "")
	}
	return pages
}

func relativeLinks(page, text string) (links []docLink) {
	for _, match := range linkTarget.FindAllStringSubmatch(inlineCode.ReplaceAllString(text, ""), -1) {
		file, anchor, _ := strings.Cut(match[1], "#")
		switch {
		case strings.Contains(file, ":"): // a URL
		case file == "":
			links = append(links, docLink{page, anchor})
		default:
			links = append(links, docLink{path.Join(path.Dir(page), file), anchor})
		}
	}
	return links
}

// anchorsOf returns the anchors that GitHub gives to a page's headings.
func anchorsOf(text string) (anchors []string) {
	for _, match := range headingText.FindAllStringSubmatch(text, -1) {
		words := notInAnAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func TestEveryLinkInTheDocsResolves(t *testing.T) {
	pages := readDocs(t)
	for page, text := range pages {
		for _, link := range relativeLinks(page, text) {
			_, err := fs.Stat(os.DirFS(root), link.file)
			if assert.NoError(t, err, "a link in %s", page) && link.anchor != "" {
				assert.Contains(t, anchorsOf(pages[link.file]), link.anchor, "%s links to a heading of %s", page, link.file)
			}
		}
	}
}

func TestTheDocsIndexListsEveryPage(t *testing.T) {
	pages := readDocs(t)
	listed := map[string]bool{"README.md": true, docsIndex: true}
	for _, link := range relativeLinks(docsIndex, pages[docsIndex]) {
		listed[link.file] = true
	}
	for page := range pages {
		assert.True(t, listed[page], "%s does not list %s", docsIndex, page)
	}
}
