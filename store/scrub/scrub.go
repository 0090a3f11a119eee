// Package scrub masks credentials in text. Everything that is stored, shown, logged or
// given to a model passes one [Scrubber].
package scrub

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Mask stands where a secret stood.
const Mask = "[secret]"

// MinLength is the shortest value that is masked. Shorter ones occur in ordinary text,
// which masking would garble while giving the value away.
const MinLength = 6

// A Scrubber masks the secrets that it has been told of. It is safe for concurrent use.
type Scrubber struct {
	mu       sync.Mutex // guards forms
	forms    map[string]struct{}
	replacer atomic.Pointer[strings.Replacer]
}

// New returns a Scrubber that knows no secret yet.
func New() *Scrubber { return &Scrubber{forms: map[string]struct{}{}} }

// Add makes the values secret for as long as the process lives.
func (s *Scrubber) Add(values ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, value := range values {
		if len(value) < MinLength {
			continue
		}
		quoted, _ := json.Marshal(value) // a string always encodes
		for _, form := range []string{value, url.QueryEscape(value), url.PathEscape(value), string(quoted[1 : len(quoted)-1])} {
			s.forms[form] = struct{}{}
		}
	}
	var pairs []string
	for _, form := range slices.SortedFunc(maps.Keys(s.forms), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		pairs = append(pairs, form, Mask)
	}
	s.replacer.Store(strings.NewReplacer(pairs...))
}

// Scrub returns text with every secret masked.
func (s *Scrubber) Scrub(text string) string {
	if r := s.replacer.Load(); r != nil {
		return r.Replace(text)
	}
	return text
}
