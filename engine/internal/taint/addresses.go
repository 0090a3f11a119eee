package taint

import (
	"crypto/sha256"
	"regexp"
	"slices"
	"strings"

	"countersign/store"
)

const (
	// MaxPageFetches is how many addresses from pages the work on one request may fetch
	// without a card. Each choice among them can leak a few bits.
	MaxPageFetches   = 20
	addressesPerText = 500
)

var addressPattern = regexp.MustCompile(`(?i)https?://[^\s<>"'` + "`" + `\\]+`)

func digest(address string) []byte {
	sum := sha256.Sum256([]byte(address))
	return sum[:16]
}

// addressesIn returns each address in the text. Where one ends is a guess in prose and in
// Markdown, so it gives each reading.
func addressesIn(text string) []string {
	var all []string
	for _, match := range addressPattern.FindAllString(text, addressesPerText) {
		all = append(all, match, strings.TrimRight(match, ".,;:!?*_"), strings.TrimRight(match, ".,;:!?*_)]"))
		if label, target, isLink := strings.Cut(match, "]("); isLink {
			all = append(all, label, strings.TrimRight(target, ".,;:!?*_)]"))
		} else if end := strings.LastIndexByte(match, ')'); end > 0 {
			all = append(all, match[:end])
		}
	}
	return slices.Compact(all)
}

// Remember records the addresses in what a person wrote, or else in a page.
func Remember(tx *store.Tx, conversation int64, text string, byPerson bool) error {
	for _, address := range addressesIn(text) {
		err := tx.Exec(`INSERT INTO taint_addresses VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET by_person = by_person OR excluded.by_person`,
			conversation, digest(address), byPerson)
		if err != nil {
			return err
		}
	}
	return nil
}

// PassOn gives a conversation the addresses of the one that it works for.
func PassOn(tx *store.Tx, from, to int64) error {
	return tx.Exec(`INSERT INTO taint_addresses SELECT ?, digest, by_person FROM taint_addresses WHERE conversation = ?
		ON CONFLICT DO UPDATE SET by_person = by_person OR excluded.by_person`, to, from)
}

// Given reports whether the conversation was given the address, and whether by a person.
func Given(q store.Querier, conversation int64, address string) (given, byPerson bool, err error) {
	byPerson, given, err = store.Maybe(q, store.Column[bool], `SELECT by_person FROM taint_addresses WHERE conversation = ? AND digest IN (?, ?) ORDER BY by_person DESC`,
		conversation, digest(address), digest(strings.TrimSuffix(address, "/")))
	return given, byPerson, err
}

// TakePageFetch counts a fetch of an address from a page against the work that a run
// began, and reports false past the limit.
func TakePageFetch(tx *store.Tx, root string) (bool, error) {
	return tx.Changed(`INSERT INTO taint_fetches (root, fetches) VALUES (?, 1) ON CONFLICT DO UPDATE SET fetches = fetches + 1 WHERE fetches < ?`, root, MaxPageFetches)
}

// AllowWeb records that a person lets the work that a run began search and follow links,
// although it has read private material. That comes with a full allowance of fetches.
func AllowWeb(tx *store.Tx, root string) error {
	return tx.Exec(`INSERT OR REPLACE INTO taint_fetches (root, fetches, allowed) VALUES (?, 0, 1)`, root)
}

// WebAllowed reports whether [AllowWeb] has been called for that work.
func WebAllowed(q store.Querier, root string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM taint_fetches WHERE root = ? AND allowed)`, root)
}
