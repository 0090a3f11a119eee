package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"
	_ "time/tzdata" // for machines without zone files, whichever main is built

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"countersign/channel/relay"
	"countersign/cmd/internal/admin"
	"countersign/cmd/internal/api"
	"countersign/cmd/internal/app"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// listenerTimeout is how long a starting service may take to listen.
const listenerTimeout = 5 * time.Second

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

func (s *session) adminLink(path string) (link string, err error) {
	base, err := s.adminAddress()
	if err != nil {
		return "", err
	}
	err = s.Act(func(tx *store.Tx, by control.Actor) (err error) {
		link, err = admin.NewLink(tx, by.Audit, base, by.Person.Name)
		return err
	})
	return admin.LeadingTo(link, path), err
}

func (s *session) adminAddress() (string, error) {
	settings := s.app.Config().Admin
	if !s.Running {
		if settings.Listen == admin.Off || strings.HasSuffix(settings.Listen, ":0") {
			return "", fmt.Errorf("admin.listen is %q and the service is not running, so the page has no address", settings.Listen)
		}
		return settings.BaseURL(settings.Listen), nil
	}
	ctx, cancel := context.WithTimeout(s.Ctx, listenerTimeout)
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

func (p *program) tokenCommand() *cobra.Command {
	var reportTo string
	create := p.open().Change("create NAME", "Make an API token, and print it this once", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
		names, err := s.Control.Names(tx)
		if err != nil {
			return "", err
		}
		var address relay.Address
		if err := errors.Join(cmdline.ReadFlag("report-to", reportTo, &address, names.Address), approverOnly(by)); err != nil {
			return "", err
		}
		return api.CreateToken(tx, by.Audit, s.Args[0], address)
	})
	create.Flags().StringVar(&reportTo, "report-to", "", "the `ADDRESS` for the results of its tasks (default: delivery.notify)")
	revoke := p.open().Change("revoke NAME", "End an API token", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
		if err := approverOnly(by); err != nil {
			return "", err
		}
		return api.RevokeToken(tx, s.Control, by.Audit, s.Args[0])
	})
	return cmdline.Group("token", "Manage API tokens", create, revoke,
		cmdline.WithJSON(&cobra.Command{Use: "list", Short: "List the API tokens", Args: cmdline.Exactly(), RunE: p.inHome(func(s *session) error {
			tokens, err := api.Tokens(s.DB)
			if err != nil {
				return err
			}
			return cmdline.PrintRows(s.Printer, tokens, "There are no API tokens.", "NAME CREATED REPORTS-TO", func(t api.Token) []any {
				return []any{t.Name, t.CreatedAt, cmp.Or(t.ReportTo, "delivery.notify")}
			})
		})}))
}

func approverOnly(by control.Actor) error {
	if by.IsApprover() {
		return nil
	}
	return errors.New("only an approver can manage tokens")
}
