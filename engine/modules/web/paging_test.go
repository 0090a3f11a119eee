package web

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLaterPartsComeFromThePageThatWasBegun(t *testing.T) {
	var edition atomic.Int32
	s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, strings.Repeat(fmt.Sprintf("edition %d\n", edition.Add(1)), 3000))
	})
	fetchAt := func(path string, offset int) string {
		result, err := run(t, "web_fetch", args{"url": s.URL + path, "offset": offset}, s)
		require.NoError(t, err)
		return result.Text
	}
	require.True(t, strings.HasSuffix(fetchAt("/", 0), "call again with offset 24000.]"))
	assert.True(t, strings.HasSuffix(fetchAt("/", 24000), "edition 1\n"))
	assert.True(t, strings.Contains(fetchAt("/", 0), "edition 2\n"), "the start is always fetched afresh")
	assert.True(t, strings.HasSuffix(fetchAt("/other", 24000), refetched))
}
