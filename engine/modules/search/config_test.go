package search

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/engine/model"
)

func TestWrongSettingsAreRefused(t *testing.T) {
	for key, configs := range map[string][]Config{
		"provider": {{Provider: "google"}, {APIKey: "k"}},
		"url":      {{Provider: SearXNG}, {Provider: SearXNG, URL: "host:80"}, {Provider: SearXNG, URL: "http://a:b@host"}, {Provider: OpenRouter, URL: "http://host"}},
		"api_key":  {{Provider: Brave}, {Provider: OpenRouter, APIKey: "k"}},
		"model":    {{Provider: Brave, Model: "m"}, {Provider: OpenRouter, Model: "m:online"}},
		"results":  {{Provider: OpenRouter, Results: new(0)}, {Provider: OpenRouter, Results: new(11)}},
		"fee_usd":  {{Provider: OpenRouter, FeeUSD: new(-1.0)}, {Provider: OpenRouter, FeeUSD: new(math.NaN())}},
	} {
		for _, c := range configs {
			var wrong *channel.SettingError
			require.ErrorAs(t, c.validate(model.Config{}), &wrong, "%+v", c)
			assert.Equal(t, key, wrong.Key)
		}
	}
	for _, c := range []Config{{}, {Provider: OpenRouter}, {Provider: Brave, APIKey: "k"}} {
		assert.NoError(t, c.validate(model.Config{}))
	}
	assert.ErrorContains(t, Config{Provider: OpenRouter}.validate(model.Config{Profile: "generic"}), "another")
}
