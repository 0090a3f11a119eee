package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	_ "time/tzdata" // for machines without zone files, whichever main is built

	"countersign/cmd/internal/config"
	"countersign/store/vault"
)

const (
	// keepsRoot annotates a command that stays root, because its file may be one that only root can reach.
	// Such a command gives what it creates in the home to the home's owner.
	keepsRoot = "keeps-root"
	// sealerVariable makes the program run as the helper process that [program.becomeOwner] starts.
	sealerVariable = "COUNTERSIGN_INTERNAL_SEALER"
)

// becomeOwner switches from root to the account that owns the home. New files then belong to the
// service, and no program that the settings name runs as root. A helper process stays root,
// because only root can seal and open the systemd slot.
func (p *program) becomeOwner() error {
	account := ownerOf(p.home)
	if os.Geteuid() != 0 || account == nil {
		return nil
	}
	if err := startSealer(); err != nil {
		return fmt.Errorf("start the helper that runs systemd-creds: %w", err)
	}
	if err := switchTo(account); err != nil {
		return fmt.Errorf("go on as %s, who owns %s: %w", account.Username, p.home, err)
	}
	p.switchedTo = account.Username
	return nil
}

// explainSwitch says why root was refused a file.
func (p *program) explainSwitch(err error) error {
	if p.switchedTo == "" || !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return fmt.Errorf("%w\nUnder sudo this command runs as %s, who owns the home. Name a file that they can reach, or let your shell redirect to or from it",
		err, p.switchedTo)
}

// openAsOwner prepares the home for a command that stays root. Migrating the database and following
// the agents' folders both write files, so a harmless command does that first as the home's owner.
func openAsOwner(ctx context.Context, home config.Home) error {
	if os.Geteuid() != 0 || ownerOf(home) == nil {
		return nil
	}
	child := exec.CommandContext(ctx, "/proc/self/exe", "audit", "list", "--limit", "1", "--home", string(home))
	child.Args[0] = os.Args[0]
	var log strings.Builder
	if child.Stderr = &log; child.Run() != nil {
		return fmt.Errorf("the home's owner cannot open it: %s", strings.TrimSpace(log.String()))
	}
	return nil
}

// ownerOf returns nil if the owner has no account, or if root owns the home or runs its service, as in some containers.
func ownerOf(home config.Home) *user.User {
	uid := func(path string) (uint32, bool) {
		var s syscall.Stat_t
		err := syscall.Stat(path, &s)
		return s.Uid, err == nil
	}
	owner, found := uid(string(home))
	if database, hasDatabase := uid(home.Database()); !found || owner == 0 || hasDatabase && database != owner {
		return nil
	}
	account, err := user.LookupId(strconv.FormatUint(uint64(owner), 10))
	if err != nil {
		return nil
	}
	return account
}

// startSealer starts a helper that ends when this process does, as its input then closes.
func startSealer() error {
	helper := &exec.Cmd{Path: "/proc/self/exe", Args: os.Args[:1], Env: append(os.Environ(), sealerVariable+"=1"), Dir: "/"}
	helper.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of Ctrl-C, after which a command may still finish a step
	requests, err := helper.StdinPipe()
	if err != nil {
		return err
	}
	replies, err := helper.StdoutPipe()
	if err != nil {
		return err
	}
	if err := helper.Start(); err != nil {
		return err
	}
	vault.UseSealer(requests, replies)
	return nil
}

// serveIfSealer runs the helper and exits, if this process was started as the helper.
func serveIfSealer() {
	if os.Getenv(sealerVariable) == "" {
		return
	}
	if vault.ServeSealer(context.Background(), os.Stdin, os.Stdout) != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

func switchTo(account *user.User) error {
	groups, err := account.GroupIds()
	if err != nil {
		return err
	}
	var ids []int
	for _, text := range append([]string{account.Uid, account.Gid}, groups...) {
		id, err := strconv.Atoi(text)
		if err != nil {
			return err
		}
		ids = append(ids, id)
	}
	if err := syscall.Setgroups(ids[1:]); err != nil {
		return err
	}
	if err := syscall.Setgid(ids[1]); err != nil {
		return err
	}
	if err := syscall.Setuid(ids[0]); err != nil {
		return err
	}
	for name, value := range map[string]string{"HOME": account.HomeDir, "USER": account.Username, "LOGNAME": account.Username} {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}
