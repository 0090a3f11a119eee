package model

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/store/scrub"
)

func TestNoCutLeavesTheStartOfASecret(t *testing.T) {
	for _, value := range []string{"Zebra-crossing-at-noon", "Zebra{crossing", "Zebra\ncrossing", "Zebra at the crossing"} {
		secrets := scrub.New()
		secrets.Add(value)
		r := question
		r.Scrub = secrets.Scrub
		for before := maxQuote - len(value) - 1; before <= maxQuote; before++ {
			said := quotable(strings.Repeat("x", before-1)+" "+value+" was refused", "", r)
			assert.NotContains(t, said, "Z")
			assert.Contains(t, said, "xxx")
		}
	}
}

func TestAServersErrorIsScrubbedBeforeItIsCut(t *testing.T) {
	secrets := scrub.New()
	secrets.Add("Zebra-crossing-at-noon")
	r := question
	r.Scrub = secrets.Scrub
	text := complete(t, Config{}, r, status(400, saying(strings.Repeat("x", maxQuote-9)+" Zebra-crossing-at-noon"))).failure(t).Error()
	assert.Contains(t, text, "It said")
	assert.NotContains(t, text, "Zebra")
}
