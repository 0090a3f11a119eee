package cli

import (
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"countersign/cmd/internal/config"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
)

// renamePatience is how long a command waits for the service to follow a renamed folder.
const renamePatience = 5 * time.Second

// followFolders has the database catch up with agents' folders that were renamed, removed or
// replaced. A running service must do that itself, as it knows which runs are under way.
func (s *session) followFolders() error {
	for deadline := time.Now().Add(renamePatience); ; {
		plan, err := control.CompareFolders(s.DB, s.home.Agents())
		if err != nil || plan.Empty() || s.Running && len(plan.Moves) == 0 {
			return err
		}
		if !s.Running {
			return s.followAlone()
		}
		if time.Now().After(deadline) || !store.Sleep(s.Ctx, cmdline.Poll) {
			slog.Warn("the service renames an agent once its current step has ended, so this goes by the old ids", "agent", plan.Moves[0].From)
			s.stale = true
			return nil
		}
	}
}

func (s *session) followAlone() error {
	c, invalid := config.Load(s.home, s.plugins)
	if invalid != nil {
		return nil //nolint:nilerr // a command that needs the settings says so
	}
	return s.app.FollowFolders(s.Ctx, c, func() (bool, error) {
		started, err := store.Locked(s.home.Lock())
		return !started, err
	})
}

func (p *program) agentAdoptCommand() *cobra.Command {
	return p.open().Change("adopt ID EARLIER", "Give an agent all that is kept of an earlier one, whose folder is gone",
		func(s *session, tx *store.Tx, by control.Actor) (string, error) {
			return s.Args[0] + " is now the agent that was kept as " + s.Args[1] + ". What it had until now is set aside.",
				s.Control.Adopt(tx, by, s.Args[0], s.Args[1])
		})
}
