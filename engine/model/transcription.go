package model

import (
	"cmp"
	"math"
	"strings"
	"time"

	"countersign/channel"
)

const (
	// guessedPricePerMinute stands for an unknown price, in dollars. It is above that of the common speech models.
	guessedPricePerMinute = 0.02
	maxPricePerMinute     = 100
	// leastBilledSeconds is what Groq bills for any shorter recording.
	leastBilledSeconds = 10
)

// Transcription is the [transcription] table.
type Transcription struct {
	// BaseURL is the address before /audio/transcriptions.
	BaseURL string         `toml:"base_url"`
	APIKey  channel.Secret `toml:"api_key"`
	Name    string         `toml:"name"`
	// Free declares that a call costs nothing where the server reports no cost.
	Free bool `toml:"free"`
	// PricePerMinute is in dollars. It is reserved, and booked where the server reports no cost.
	PricePerMinute *float64 `toml:"price_per_minute"`
	// Timeout limits all attempts at one recording together.
	Timeout time.Duration `toml:"timeout"`

	// These are set by [Transcription.Resolve].
	profile, dataCollection string
	zeroRetention           bool
}

// Resolve returns the settings with their defaults from the [model] table. That table's key is
// used only if both name the same base_url.
func (t Transcription) Resolve(chat Config) Transcription {
	chat = chat.withDefaults()
	t.BaseURL = strings.TrimRight(cmp.Or(t.BaseURL, chat.BaseURL), "/")
	t.Timeout = cmp.Or(t.Timeout, defaultTimeout)
	t.profile, t.dataCollection = profileOf(t.BaseURL), chat.DataCollection
	provider, _ := chat.Extra["provider"].(map[string]any)
	t.zeroRetention, _ = provider["zdr"].(bool)
	if t.BaseURL == chat.BaseURL {
		t.APIKey, t.profile = cmp.Or(t.APIKey, chat.APIKey), chat.Profile
		t.Free = t.Free || chat.Free && t.PricePerMinute == nil
	}
	return t
}

// Check refuses missing or impossible values with a [*channel.SettingError].
func (t Transcription) Check() error {
	server := Config{BaseURL: t.BaseURL, Timeout: t.Timeout}
	switch price := t.PricePerMinute; {
	case strings.TrimSpace(t.Name) == "":
		return refuse("name", `is missing; set it to a speech model that the server offers, such as "openai/whisper-1"`)
	case strings.HasSuffix(strings.TrimRight(t.BaseURL, "/"), transcriptionPath):
		return refuse("base_url", "must end before "+transcriptionPath+"; remove that part")
	case price != nil && t.Free:
		return refuse("free", "contradicts price_per_minute; remove one of them")
	case price != nil && (math.IsNaN(*price) || *price < 0 || *price > maxPricePerMinute):
		return refuse("price_per_minute", "must be dollars per minute of speech, from 0 to 100")
	}
	return cmp.Or(CheckName(t.Name), server.checkBaseURL(), server.checkLimits())
}

// price returns what that much speech costs in nano-dollars, and whether that is more than a guess.
func (t Transcription) price(length time.Duration) (nano int64, known bool) {
	perMinute := guessedPricePerMinute
	switch {
	case t.Free:
		return 0, true
	case t.PricePerMinute != nil:
		perMinute, known = *t.PricePerMinute, true
	}
	return int64(math.Round(max(length, leastBilledSeconds*time.Second).Minutes() * perMinute * 1e9)), known
}
