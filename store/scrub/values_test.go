package scrub

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyTheValuesOfOurOwnJSONAreMasked(t *testing.T) {
	s := New()
	s.Add("password", "900000")
	assert.Equal(t, `{"password" : "a \": [secret]", "limit":900000,"list":["[secret]","\\"]}`,
		s.ScrubValues(`{"password" : "a \": password", "limit":900000,"list":["900000","\\"]}`))
}
