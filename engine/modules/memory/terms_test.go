package memory

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store"
	"countersign/store/storetest"
)

func TestTheIndexAndTheQueriesAgreeOnWhatIsUnspaced(t *testing.T) {
	db := storetest.Open(t, Module{}.Schema())
	var edges, want string
	for _, s := range unspaced {
		for _, r := range []rune{s.first - 1, s.first, s.last, s.last + 1} {
			edges += string(r)
			if scriptOf([]rune(string(r))[0]).piece > 0 {
				want += " " + string(r) + " "
			} else {
				want += string(r)
			}
		}
	}
	storetest.Write(t, db, func(tx *store.Tx) error {
		return tx.Exec(`INSERT INTO memories (agent, key, text, updated_by, updated_at) VALUES ('ops', 'k', ?, '', 0)`, edges)
	})
	spaced, err := store.Value[string](db, `SELECT text FROM memories_spaced`)
	require.NoError(t, err)
	assert.Equal(t, want, spaced)
}
