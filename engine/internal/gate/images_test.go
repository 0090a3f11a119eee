package gate

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model/modeltest"
	"countersign/store/storetest"
)

func TestNoSecretReachesAModelInAnImagesFile(t *testing.T) {
	const secret = "sk-test-4f9a1c77d2e0"
	g := &Gate{DB: storetest.Open(t)}
	g.DB.Secrets.Add(secret)
	image, err := g.PrepareImage("a.png", append(modeltest.PNG(9, 9), secret...), 0)
	require.NoError(t, err)
	assert.NotContains(t, string(image.Data), secret, "redrawing keeps only the pixels")

	// Declaring some of the redrawn bytes a secret stands in for one that survives redrawing.
	g.DB.Secrets.Add("\x00\x00\x00\rIHDR\x00\x00\x00")
	_, err = g.PrepareImage("a.png", modeltest.PNG(9, 9), 0)
	assert.ErrorContains(t, err, "holds a secret")
}
