package undo

import (
	"fmt"

	"countersign/engine/agent"
	"countersign/store/health"
)

// Checks warns before an agent's kept versions reach their limit.
func Checks(a *agent.Agent) []health.Result {
	used := usedIn(versionsIn(a.Trash()))
	if used < limits.store/5*4 {
		return nil
	}
	return []health.Result{health.Warning("trash:"+a.ID,
		fmt.Sprintf("The kept versions of its files take %d of %d MiB. At the limit, its file tools change no file, and its commands cannot be undone.",
			used>>20, limits.store>>20),
		"Shorten retention.trash, or delete "+versionsIn(a.Trash())+" if no run needs to be undone.")}
}
