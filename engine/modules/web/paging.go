package web

import (
	"slices"
	"sync"
	"time"
)

const (
	// A page of several parts is kept for so long, within so many bytes for all agents.
	pagesKeptFor = 15 * time.Minute
	maxKeptBytes = 16 << 20
	refetched    = "\n[The page was fetched again for this part, and may have changed since the earlier ones.]"
)

// A document is a fetched page as text.
type document struct {
	head, text, foot string
	source           string
}

// A reading is one reader's way through one page.
type reading struct{ agent, private, url string }

type keptPage struct {
	reading
	document
	at time.Time
}

// keptPages holds the pages that are being read in parts, oldest first. Fetching each part
// anew would join pieces of different versions, and skip or repeat text without a word.
type keptPages struct {
	mu    sync.Mutex
	pages []keptPage
}

var begun keptPages

func (k *keptPages) get(r reading) (document, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	i := slices.IndexFunc(k.pages, func(p keptPage) bool { return p.reading == r && time.Since(p.at) < pagesKeptFor })
	if i < 0 {
		return document{}, false
	}
	return k.pages[i].document, true
}

func (k *keptPages) put(r reading, d document) {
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
