package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"countersign/cmd/internal/admin"
	"countersign/cmd/internal/app"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// listenerPatience is how long a starting service may take to listen.
const listenerPatience = 5 * time.Second

func (p *program) adminCommand() *cobra.Command {
	return cmdline.Group("admin", "Open the admin page", &cobra.Command{
		Use: "url [PERSON]", Short: "Print a one-time sign-in link", Args: cmdline.AtMostOne("PERSON"), RunE: p.inHome(func(s *session) error {
			base, err := s.adminAddress()
			if err != nil {
				return err
			}
			return s.ActAndSay(func(tx *store.Tx, by control.Actor) (string, error) {
				return admin.NewLink(tx, by.Audit, base, strings.Join(s.Args, ""))
			})
		}),
	})
}

func (s *session) adminAddress() (string, error) {
	settings := s.app.Config().Admin
	if !s.Running {
		if settings.Listen == admin.Off || strings.HasSuffix(settings.Listen, ":0") {
			return "", fmt.Errorf("admin.listen is %q and the service is not running, so the page has no address", settings.Listen)
		}
		return settings.BaseURL(settings.Listen), nil
	}
	ctx, cancel := context.WithTimeout(s.Ctx, listenerPatience)
	defer cancel()
	for {
		switch base, problem, err := admin.Listener(s.DB); {
		case err != nil || base != "":
			return base, err
		case problem != "":
			return "", fmt.Errorf("the admin page is not served: %s; change admin.listen", problem)
		case !store.Sleep(ctx, cmdline.Poll):
			return "", errors.New("the service is starting or stopping, and does not listen; try again")
		}
	}
}

// announceAdminPage prints a sign-in link to a terminal, and never to a log.
func (p *program) announceAdminPage(ctx context.Context, a *app.App, base string) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return
	}
	var link string
	err := a.DB.Write(ctx, func(tx *store.Tx) (err error) {
		link, err = admin.NewLink(tx, audit.System("service"), base, "")
		return err
	})
	if err != nil {
		slog.Error("no sign-in link could be made", "error", err)
		return
	}
	fmt.Fprintf(p.log, "Admin page (this link works once, for %s): %s\n", text.Duration(admin.LinkLifetime), link)
}
