package web

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"countersign/engine/tool"
	"countersign/store/text"
)

// part returns the part of the page that starts at offset, with a note on how to go on.
func (d fetchedPage) part(offset int) (tool.Result, error) {
	if offset > len(d.text) {
		return tool.Result{}, fmt.Errorf("offset %d is past the end of the page; use 0 to %d", offset, len(d.text))
	}
	for offset < len(d.text) && !utf8.RuneStart(d.text[offset]) {
		offset++
	}
	page := text.Clip(d.text[offset:], pageBytes)
	switch {
	case d.text == "":
		page = "[The page has no text. It may need JavaScript, which is not run.]"
	case offset+len(page) != len(d.text):
		if i := strings.LastIndexByte(page, '\n'); i > pageBytes/2 {
			page = page[:i+1]
		}
		end := offset + len(page)
		page += fmt.Sprintf("\n[Bytes %d to %d of %d. For more, call again with offset %d.]", offset, end, len(d.text), end)
	}
	return tool.Result{Text: d.fresh.Lines() + "\n" + page + d.foot, Source: d.source, Freshness: d.fresh, Page: true}, nil
}

const (
	// A page of several parts is kept for so long, within so many bytes for all agents.
	pagesKeptFor = 15 * time.Minute
	maxKeptBytes = 16 << 20
	refetched    = "\n[The page was fetched again for this part, and may have changed since the earlier ones.]"
)

// A fetchedPage is a page as text.
type fetchedPage struct {
	text, foot string
	source     string
	fresh      tool.Freshness
}

// A reading identifies one reader of one page.
type reading struct{ agent, private, url string }

type keptPage struct {
	reading
	fetchedPage
	at time.Time
}

// keptPages holds the pages that are being read in parts, oldest first. Fetching each part
// anew would join pieces of different versions, and skip or repeat text without a word.
type keptPages struct {
	mu    sync.Mutex
	pages []keptPage
}

var pageCache keptPages

func (k *keptPages) get(r reading) (fetchedPage, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	i := slices.IndexFunc(k.pages, func(p keptPage) bool { return p.reading == r && time.Since(p.at) < pagesKeptFor })
	if i < 0 {
		return fetchedPage{}, false
	}
	return k.pages[i].fetchedPage, true
}

func (k *keptPages) put(r reading, d fetchedPage) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pages = slices.DeleteFunc(k.pages, func(p keptPage) bool { return p.reading == r || time.Since(p.at) >= pagesKeptFor })
	if len(d.text) <= pageBytes {
		return
	}
	k.pages = append(k.pages, keptPage{r, d, time.Now()})
	total := 0
	for i, p := range slices.Backward(k.pages) {
		if total += len(p.text); total > maxKeptBytes {
			k.pages = slices.Delete(k.pages, 0, i+1)
			break
		}
	}
}
