package admin

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"

	"countersign/engine/module/page"
	"countersign/store/scrub"
)

func TestAModulesTemplateCannotReplaceAnother(t *testing.T) {
	with := func(file string) page.Pages {
		return page.Pages{Templates: fstest.MapFS{"templates/" + file: {Data: []byte("<p>{{.Data}}</p>")}}}
	}
	assert.NotNil(t, parseTemplates(scrub.New(), []page.Pages{with("motto.html")}).Lookup("motto.html"))
	assert.Panics(t, func() { parseTemplates(scrub.New(), []page.Pages{with("tasks.html")}) })
	assert.Panics(t, func() { parseTemplates(scrub.New(), []page.Pages{with("motto.html"), with("motto.html")}) })
}

func TestASignInLinkLeadsOnlyToAPageOfItsSession(t *testing.T) {
	for next, want := range map[string]string{
		"": "/", "/agents/ops/browser?sites=a+b": "/agents/ops/browser?sites=a+b", "https://other.test/x": "/x", "/../../x": "/x", `/..\..\x`: "/..%5C..%5Cx", "%": "/",
	} {
		assert.Equal(t, want, firstPage(next), next)
	}
}
