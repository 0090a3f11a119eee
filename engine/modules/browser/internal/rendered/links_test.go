package rendered

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnAddressLeadsWhereABrowserWouldGo(t *testing.T) {
	n := &node{doc: &document{base: &url.URL{Scheme: "https", Host: "site.test", Path: "/a/b"}}}
	for written, want := range map[string]string{
		"": "", "c?d=\\#e": "https://site.test/a/c?d=\\#e", `/\other.test/x`: "https://other.test/x", "/\t/other.test": "https://other.test",
		"///other.test/x": "https://other.test/x", `HTTPS:\\other.test`: "https://other.test", "\x01//other.test": "https://other.test",
		"https://other.test/%zz": "https://other.test/%zz",
	} {
		assert.Equal(t, want, n.resolve(written), "%q", written)
	}
}
