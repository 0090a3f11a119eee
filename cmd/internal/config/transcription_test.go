package config_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store/scrub"
)

func TestTheTranscriptionTable(t *testing.T) {
	for table, want := range map[string]string{
		"":                                  "transcription.name is missing; set it to a speech model",
		"name = 'm'\nbase_url = 'whisper'":  ":8: transcription.base_url must be an http or https address",
		"name = 'm'\nprice_per_minute = -1": ":8: transcription.price_per_minute must be dollars per minute",
		"nmae = 'm'":                        `transcription.nmae is not a setting; did you mean "name"?`,
	} {
		_, err := parse(t, base+"[transcription]\n"+table)
		require.ErrorContains(t, err, want)
	}

	t.Setenv("SPEECH_KEY", "the-speech-key")
	c, err := parse(t, base+"[transcription]\nname = 'm'\napi_key = 'env:SPEECH_KEY'")
	require.NoError(t, err)
	secrets := scrub.New()
	require.NoError(t, c.Resolve(secrets))
	assert.EqualValues(t, "the-speech-key", c.Transcription.APIKey)
	assert.True(t, secrets.Knows("the-speech-key"))
}
