package scrub_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/store/scrub"
)

func TestWordsSoFarNeverShowsPartOfASecret(t *testing.T) {
	for _, secret := range []string{"Zq81-xk29-Pw77-mm10", "Qorrect horse battery stapl3", "Zfirst line of it\nsecond line 42", "密码，很长的密码，非常长"} {
		s := scrub.New()
		s.Add(secret)
		text := "The key is (" + secret + ") and that is all there is to say of it for now. "
		for end := range text {
			shown := s.WordsSoFar(text[:end])
			assert.True(t, strings.HasPrefix(s.Scrub(text), shown), "%q of %q", shown, text[:end])
		}
		assert.Equal(t, strings.TrimSpace(s.Scrub(text)), s.WordsSoFar(text))
	}
}

func TestWordsSoFarShowsAnUnfinishedLine(t *testing.T) {
	assert.Equal(t, "The disk is", scrub.New().WordsSoFar("The disk is fu"))
	assert.Equal(t, "服务正常，", scrub.New().WordsSoFar("服务正常，磁盘"))
}
