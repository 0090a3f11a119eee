// Package alike tells whether two items of news are the same, by their addresses and titles.
//
// In doubt they are not, because a repeat costs a reader a moment and a miss loses news.
//
// This package is not part of the promised API and may change.
package alike

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"unicode"
)

// An Item is something that can be reported, in the form in which it is compared.
type Item struct {
	address address
	title   title
}

// Parse takes an item's address and title, of which one may be empty.
func Parse(url, headline string) (Item, error) {
	item := Item{parseAddress(url), parseTitle(headline)}
	if item.address.page == "" && len(item.title.words) == 0 {
		return item, errors.New("it has neither a url nor a title with words in it")
	}
	return item, nil
}

// Keys returns two short texts for an index. Items that are the same agree in one of them that is not empty.
func (i Item) Keys() (address, title string) { return digest(i.address.page), digest(i.title.start()) }

func digest(content string) string {
	if content == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(content))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// leastWords is how long a title must be to count for more than a different address. "Release notes" says too little.
const leastWords = 4

// Same reports whether two items are the same.
func Same(a, b Item) bool {
	if a.address.same(b.address) {
		return true
	}
	if a.address.page == "" && b.address.page == "" { // no publisher has worded these, so each word may be a name
		return slices.Equal(a.title.words, b.title.words)
	}
	if a.address.page == "" || b.address.page == "" {
		return a.title.same(b.title, false)
	}
	oneSite := a.address.host == b.address.host
	// A site's daily column keeps its title, and has a new date or id in its address.
	if oneSite && !slices.Equal(a.address.numbers(), b.address.numbers()) {
		return false
	}
	return min(len(a.title.bare), len(b.title.bare)) >= leastWords && a.title.same(b.title, !oneSite)
}

func hasDigit(word string) bool { return strings.ContainsFunc(word, unicode.IsDigit) }
