package proxy

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheSettingTakesAFlagOrHosts(t *testing.T) {
	var r Reach
	require.NoError(t, r.UnmarshalSetting([]any{"GitHub.com", "git.lan:03000", "github.com", "bücher.test"}))
	assert.Equal(t, []string{"git.lan:3000", "github.com:80", "github.com:443", "xn--bcher-kva.test:80", "xn--bcher-kva.test:443"}, r.Endpoints())
	for _, none := range []any{false, []any{}} {
		require.NoError(t, r.UnmarshalSetting(none))
		assert.False(t, r.Any())
	}
	for want, value := range map[string]any{
		"without quotes": "true", "list of hosts": []any{1}, "wildcard": "*.github.com", "scheme": "https://github.com",
		"port": "a:0", "limit is 100": slices.Repeat([]any{"a"}, 101),
	} {
		assert.ErrorContains(t, r.UnmarshalSetting(value), want)
	}
}

func TestIntersectAndCoversAgreeWithWhatIsReached(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func() (r Reach) {
		for _, entry := range []string{"a", "a:80", "a:443", "a:8", "a.", "b"} {
			if random.IntN(3) == 0 {
				r.Hosts = append(r.Hosts, entry)
			}
		}
		if random.IntN(6) == 0 {
			return Reach{All: true}
		}
		return r
	}
	for range 500 {
		x, y := pick(), pick()
		both, covers := x.Intersect(y), true
		for _, host := range []string{"a", "a.", "b", "unlisted"} {
			for _, port := range []string{"80", "443", "8"} {
				reaches := func(r Reach) bool { return r.All || r.lists(host, port) }
				require.Equal(t, reaches(x) && reaches(y), reaches(both), "%v and %v at %s:%s", x, y, host, port)
				covers = covers && (reaches(x) || !reaches(y))
			}
		}
		require.Equal(t, covers, x.Covers(y), "%v and %v", x, y)
	}
}
