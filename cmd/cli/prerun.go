package cli

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"countersign/cmd/internal/backup"
	"countersign/cmd/internal/config"
)

// withoutHome are the commands that never open a home.
var withoutHome = []string{"version", "help", "completion", cobra.ShellCompRequestCmd, cobra.ShellCompNoDescRequestCmd}

// beforeCommand runs before every command.
func (p *program) beforeCommand(cmd *cobra.Command, args []string) error {
	if err := refuseEmptyFlags(cmd, args); err != nil {
		return err
	}
	_, path, _ := strings.Cut(cmd.CommandPath(), " ")
	name, _, _ := strings.Cut(path, " ")
	if demo, _ := cmd.Flags().GetBool("demo"); demo || slices.Contains(withoutHome, name) {
		return nil
	}
	home, err := config.FindHome(p.homeFlag)
	if err != nil {
		return nil //nolint:nilerr // a command that needs the home reports this
	}
	if cmd.Annotations[keepsRoot] == "" {
		if err := p.becomeOwner(home); err != nil {
			return err
		}
	}
	// Doctor and the report name an unfinished restore among their findings.
	if fix, _ := cmd.Flags().GetBool("fix"); name == "restore" || name == "report" || name == "doctor" && !fix {
		return nil
	}
	if err := backup.Whole(string(home)); err != nil {
		return err
	}
	if backup.Staged(string(home)) {
		slog.Warn("a restore into " + string(home) + " has not finished, and the home is as it was. " + backup.StageAdvice(string(home)))
	}
	return nil
}

// needInstance keeps a mistyped --home from getting a database.
func (p *program) needInstance() error {
	home, err := config.FindHome(p.homeFlag)
	if err != nil {
		return err
	}
	_, noDatabase := os.Stat(home.Database())
	if _, noConfig := os.Stat(home.ConfigFile()); noConfig != nil && noDatabase != nil {
		return fmt.Errorf("there is no instance in %s; name the home with --home, or run `countersign init`", home)
	}
	return nil
}
