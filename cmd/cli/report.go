package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"countersign/cmd/internal/app"
	"countersign/cmd/internal/config"
	"countersign/cmd/internal/doctor"
	"countersign/cmd/internal/report"
	"countersign/engine/module/cmdline"
	"countersign/store"
)

func (p *program) reportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "report [FILE]",
		Short: "Write a diagnostic report to read and pass on",
		Long: "Write the version, doctor's findings, the status, the settings and recent trouble to a new FILE, or else to standard output.\n\n" +
			"It leaves out credentials and conversations, works on a broken home, and sends the report nowhere.",
		Args: cmdline.AtMostOne("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			home, err := config.FindHome(p.homeFlag)
			if err != nil {
				return err
			}
			text := p.report(cmd.Context(), home)
			if len(args) == 0 {
				_, err := io.WriteString(p.out, text)
				return err
			}
			if err := writeReport(args[0], text); err != nil {
				return fmt.Errorf("%w; name a new file, or none to print the report", err)
			}
			fmt.Fprintf(p.log, "Wrote %s. Read it before you pass it on.\n", args[0])
			return nil
		},
	}
}

func (p *program) report(ctx context.Context, home config.Home) string {
	s := report.Source{Version: currentVersion(), Home: string(home), Secrets: p.secrets}
	// Doctor also tells the scrubber of every credential that it can read.
	s.Findings = doctor.Examine(ctx, doctor.Options{Home: home, Plugins: p.plugins, Secrets: p.secrets})
	if s.DB, s.NoHost = store.OpenReadOnly(home.Database(), p.secrets); s.NoHost != nil {
		return s.Text()
	}
	defer s.DB.Close()
	// The settings that the service last took are there even if the files have become wrong.
	last := app.New(s.DB, nil, p.plugins.Modules)
	if s.NoHost = last.UseLastGood(home); s.NoHost == nil {
		s.Host = last.Host
	} else if errors.Is(s.NoHost, store.ErrNotFound) {
		s.NoHost = errors.New("the service has never run")
	}
	s.Running, _ = store.Locked(home.Lock()) // doctor has the error
	return s.Text()
}

func writeReport(path, text string) error {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
