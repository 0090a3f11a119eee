package web

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnImpossibleDateIsUnknown(t *testing.T) {
	for _, date := range []string{"Thu, 01 Jan 1970 00:00:01 GMT", "Fri, 31 Dec 2999 23:59:59 GMT"} {
		s := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Last-Modified", date) })
		result, err := run(t, "http_request", args{"method": "GET", "url": s.URL}, s)
		require.NoError(t, err)
		assert.Contains(t, result.Text, "data_as_of: unknown")
	}
}
