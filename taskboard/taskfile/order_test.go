package taskfile_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"countersign/taskboard/taskfile"
)

func TestBlockersComeFirstAndCyclesAreFound(t *testing.T) {
	const size = 9
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 1))
		files := make([]taskfile.File, size)
		var needs [size + 1][size + 1]bool // the last id has no file
		for i := range files {
			files[i].ID = fmt.Sprint(i)
			for range random.IntN(3) {
				j := random.IntN(size + 1)
				files[i].Spec.BlockedBy, needs[i][j] = append(files[i].Spec.BlockedBy, fmt.Sprint(j)), true
			}
		}
		for k := range size {
			for i := range size {
				for j := range size {
					needs[i][j] = needs[i][j] || needs[i][k] && needs[k][j]
				}
			}
		}
		place, inCycle, count := map[string]int{}, map[string]bool{}, 0
		for i, group := range taskfile.BlockersFirst(files) {
			for _, f := range group.Files {
				place[f.ID], inCycle[f.ID] = i, group.NextInCycle(f) != ""
				count++
			}
		}
		require.Equal(t, size, count, "seed %d", seed)
		for i, a := range files {
			require.Equal(t, needs[i][i], inCycle[a.ID], "seed %d, file %d", seed, i)
			for j, b := range files {
				if needs[i][j] && !needs[j][i] {
					require.Less(t, place[b.ID], place[a.ID], "seed %d", seed)
				}
			}
		}
	}
}
