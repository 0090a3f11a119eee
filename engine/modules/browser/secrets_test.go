package browser

import (
	"encoding/base64"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/engine/modules/browser/internal/chromium"
)

func TestOnlyWhatProvesALoginIsMasked(t *testing.T) {
	var known secrets
	known.add(profile{
		Cookies: []chromium.Cookie{
			{Name: "i_like_gitea", Value: "5f3a9c0e1b2d4a67", HTTPOnly: true}, {Name: "PHPSESSID", Value: "abcdefgh"}, {Name: "x", Value: "123e4567-e89b-12d3-a456-426614174000"},
			{Name: "tz", Value: "America%2FLos_Angeles"}, {Name: "redirect_to", Value: "%2Fops%2Fplans2", HTTPOnly: true}, {Name: "user", Value: "ops1%40example.com", HTTPOnly: true},
		},
		Storage: []chromium.Storage{{
			Local:   map[string]string{"sidebar.recent": `["prod-eu-west-1-db01"]`, "persist:root": `{"user":"{\"accessToken\":\"tok-in-nested-json\",\"author\":\"somebody-with-a-long-name\"}"}`},
			Session: map[string]string{"auth_token": "plain-token-of-the-tab"},
		}},
	}.secrets())
	for _, secret := range []string{"5f3a9c0e1b2d4a67", "abcdefgh", "123e4567-e89b-12d3-a456-426614174000", "tok-in-nested-json", "plain-token-of-the-tab"} {
		assert.Equal(t, "is [secret].", known.mask("is "+secret+"."))
	}
	assert.True(t, known.knows(base64.StdEncoding.EncodeToString([]byte("5f3a9c0e1b2d4a67"))))
	const ordinary = "America/Los_Angeles /ops/plans2 ops1@example.com prod-eu-west-1-db01 somebody-with-a-long-name"
	assert.Equal(t, ordinary, known.mask(ordinary))
}

func TestAPagesCookiesTakeBoundedMemory(t *testing.T) {
	var known secrets
	var newest string
	for load := range 40 {
		var values []string
		for i := range 50 {
			newest = strings.Repeat(fmt.Sprintf("%04d%04d", load, i), []int{4, 480}[i%2])
			values = append(values, newest)
		}
		known.add(values)
	}
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before := heap()
	assert.Equal(t, "[secret]", known.mask(newest))
	assert.Less(t, heap()-before, 64<<20)
	runtime.KeepAlive(&known)
}
