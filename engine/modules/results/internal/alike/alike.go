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
	at := parseAddress(url)
	item := Item{at, parseTitle(headline, at.host)}
	if item.address.page == "" && len(item.title.words) == 0 {
		return item, errors.New("it has neither a url nor a title with words in it")
	}
	return item, nil
}

// Keys are short texts for an index. Items that match agree in an Address or a Title that is not empty.
// Many may do so, while Whole is shared only by those that hardly differ.
type Keys struct{ Address, Title, Whole string }

// Keys returns the item's keys.
func (i Item) Keys() Keys {
	whole := append([]string{i.address.page, i.address.fragment, i.title.update}, i.title.words...)
	return Keys{digest(i.address.page), digest(i.title.start()), digest(strings.Join(whole, " "))}
}

func digest(content string) string {
	if content == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(content))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// leastWords is how long a title must be to count for more than a different address. "Release notes" says too little.
const leastWords = 4

// A Match says how far two items agree.
type Match int

// The matches.
const (
	Different Match = iota
	// ByTitle means that only the titles agree. That is a copy of a story, or a headline that has come round again.
	ByTitle
	// ByAddress means that the titles differ. That is a story with a new headline, or a page with several stories.
	ByAddress
	// Fully means that they agree in all that both have.
	Fully
)

// Compare returns how far two items agree.
func Compare(a, b Item) Match {
	switch {
	case a.address.page == "" && b.address.page == "": // no publisher has worded these, so each word may be a name
		if a.title.update == b.title.update && slices.Equal(a.title.words, b.title.words) {
			return Fully
		}
	case a.address.same(b.address):
		if len(a.title.words) == 0 || len(b.title.words) == 0 || a.title.same(b.title, false) {
			return Fully
		}
		if a.address.namesStory() && a.address.fragment == b.address.fragment {
			return ByAddress
		}
	case isCopy(a, b):
		return ByTitle
	}
	return Different
}

func isCopy(a, b Item) bool {
	both := a.address.page != "" && b.address.page != ""
	oneSite := both && a.address.host == b.address.host
	if oneSite && !a.address.isVariant(b.address) {
		return false
	}
	return min(length(a.title.bare), length(b.title.bare)) >= leastWords && a.title.same(b.title, both && !oneSite)
}

func hasDigit(word string) bool { return strings.ContainsFunc(word, unicode.IsDigit) }
