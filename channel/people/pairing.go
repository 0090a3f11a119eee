package people

import (
	"crypto/rand"
	"crypto/sha256"
	"regexp"
	"strings"
	"time"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// CodeLifetime is how long a pairing code can be used.
const CodeLifetime = 15 * time.Minute

const (
	// codeLength base32 characters are 60 bits.
	codeLength = 12
	// After this many wrong codes from one account, it cannot pair for CodeLifetime.
	guessesPerAccount = 5
	// After this many from all accounts, every open code is void.
	guessesInAll = 100
)

var (
	codeAlone = text.Pattern(`^(?i:[/!]?(?:start|pair)\s+)?([A-Za-z2-7]{12})$`)
	// Among other words only capitals count, as any word of twelve letters would otherwise.
	codeInText = text.Pattern(`(?:^|[^A-Za-z0-9])([A-Z2-7]{12})(?:$|[^A-Za-z0-9])`)
)

// CodeIn returns what may be a pairing code in a message, or "" if nothing can be one.
func CodeIn(message string) string {
	for _, shape := range []*regexp.Regexp{codeAlone(), codeInText()} {
		if match := shape.FindStringSubmatch(strings.Trim(message, " \t\r\n`")); match != nil {
			return strings.ToUpper(match[1])
		}
	}
	return ""
}

func digest(code string) []byte {
	sum := sha256.Sum256([]byte(code))
	return sum[:]
}

// Invite returns n codes, each of which makes one account the person's. Their earlier
// codes become void. Only a digest of each is stored.
func Invite(tx *store.Tx, by audit.Actor, name string, n int) ([]string, error) {
	p, err := Named(tx, name)
	if err != nil {
		return nil, err
	}
	if err := tx.Exec(`DELETE FROM pairing_codes WHERE person = ? OR expires_at <= ?`, p.Name, tx.Now); err != nil {
		return nil, err
	}
	if err := tx.Exec(`DELETE FROM pairing_guesses`); err != nil {
		return nil, err
	}
	codes := make([]string, n)
	for i := range codes {
		codes[i] = rand.Text()[:codeLength]
		if err := tx.Exec(`INSERT INTO pairing_codes VALUES (?, ?, ?)`, digest(codes[i]), p.Name, tx.Now.Add(CodeLifetime)); err != nil {
			return nil, err
		}
	}
	return codes, audit.Append(tx, by, "person.invited", p.Name, nil)
}

// VoidCode voids an open code without pairing, and returns whose it was. Their other codes go
// too, as whoever has seen one may have seen all.
func VoidCode(tx *store.Tx, code string) (name string, open bool, err error) {
	if name, open, err = consumeCode(tx, code); err != nil || !open {
		return "", false, err
	}
	return name, true, tx.Exec(`DELETE FROM pairing_codes WHERE person = ?`, name)
}

func consumeCode(tx *store.Tx, code string) (name string, open bool, err error) {
	return store.Maybe(tx, store.Column[string], `DELETE FROM pairing_codes WHERE digest = ? AND expires_at > ? RETURNING person`, digest(code), tx.Now)
}

// Redeem uses a code up for a stranger's account, and returns whose code it was. It
// counts a wrong code against the account, and reports false.
func Redeem(tx *store.Tx, channel, account, code string) (Person, bool, error) {
	var open bool
	var own, all int
	_, err := store.One(tx, func(*struct{}) []any { return []any{&open, &own, &all} }, `SELECT
		EXISTS (SELECT 1 FROM pairing_codes WHERE expires_at > ?), count(*) FILTER (WHERE channel = ? AND account = ?), count(*)
		FROM pairing_guesses WHERE at > ?`, tx.Now, channel, account, tx.Now.Add(-CodeLifetime))
	if err != nil {
		return Person{}, false, err
	}
	if !open || own >= guessesPerAccount {
		return Person{}, false, nil
	}
	name, right, err := consumeCode(tx, code)
	if err != nil {
		return Person{}, false, err
	}
	if right {
		return ByName(tx, name)
	}
	return Person{}, false, countWrongCode(tx, channel, account, all)
}

// countWrongCode records a guess that follows that many others, and voids every code at the limit.
func countWrongCode(tx *store.Tx, channel, account string, earlier int) error {
	if err := tx.Exec(`INSERT INTO pairing_guesses VALUES (?, ?, ?)`, channel, account, tx.Now); err != nil {
		return err
	}
	if earlier+1 < guessesInAll {
		return nil
	}
	if err := tx.Exec(`DELETE FROM pairing_codes`); err != nil {
		return err
	}
	return audit.Append(tx, audit.System("pairing"), "pairing.voided", "", audit.Detail{"cause": "too many wrong codes"})
}

// Pair makes an account the person's, in place of one that was paired on that channel.
// It is a [refusal.Error] if the configuration gives them one there.
func Pair(tx *store.Tx, by audit.Actor, name, channel, account string) error {
	paired, err := tx.Changed(`INSERT INTO accounts VALUES (?, ?, ?, 1)
		ON CONFLICT (person, channel) DO UPDATE SET account = excluded.account WHERE paired`, channel, account, name)
	if err != nil {
		return err
	}
	if !paired {
		return refusal.Errorf("%s has another account on %s in countersign.toml; the operator must remove that first", name, channel)
	}
	if err := rememberOwner(tx, name, channel, account); err != nil {
		return err
	}
	return audit.Append(tx, by, "person.paired", name, audit.Detail{"account": account})
}

// Unpair removes the person's paired account on a channel, or with "" all of them, and
// voids their open codes. It reports whether there was such an account.
func Unpair(tx *store.Tx, by audit.Actor, name, channel string) (bool, error) {
	if err := tx.Exec(`DELETE FROM pairing_codes WHERE person = ?`, name); err != nil {
		return false, err
	}
	removed, err := tx.Changed(`DELETE FROM accounts WHERE person = ? AND paired AND ? IN ('', channel)`, name, channel)
	if err != nil || !removed {
		return false, err
	}
	return true, audit.Append(tx, by, "person.unpaired", name, audit.Detail{"on": channel})
}

// Restored ends the pairing codes that came back with a backup, as they may have been used since.
func Restored(tx *store.Tx) error {
	if err := tx.Exec(`DELETE FROM pairing_codes`); err != nil {
		return err
	}
	return tx.Exec(`DELETE FROM pairing_guesses`)
}
