// Package cli is the countersign program, for a main that lists its plug-ins:
//
//	func main() { cli.Main(cli.Channels(telegram.Kind, mine.Kind)) }
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	_ "time/tzdata" // for machines without zone files, whichever main is built

	"github.com/spf13/cobra"

	"countersign/channel"
	"countersign/cmd/internal/config"
	"countersign/engine"
	"countersign/engine/control"
	"countersign/engine/module"
	"countersign/engine/module/cmdline"
	"countersign/engine/tool"
	"countersign/store/scrub"
)

// version is set by the linker.
var version string

// An Option adds plug-ins to a build. [Channels] and [Tools] make them, and each may be given more than once.
type Option func(*program)

// Channels makes adapters available, each under its kind's name. A build has no others.
func Channels(kinds ...channel.Kind) Option {
	return func(p *program) { p.plugins.Kinds = append(p.plugins.Kinds, kinds...) }
}

// Tools makes toolsets available, beside the built-in ones.
func Tools(sets ...tool.Set) Option {
	return func(p *program) { p.tools = append(p.tools, sets...) }
}

// A program holds the state of one invocation of the command line.
type program struct {
	homeFlag string
	// home is set by [program.beforeCommand] for every command that can use one.
	home config.Home
	// switchedTo is the account to which a command started by root has switched, if any.
	switchedTo string

	plugins config.Plugins
	// tools are the toolsets that a custom build adds.
	tools   module.Tools
	secrets *scrub.Scrubber
	// out is standard output, whose data was scrubbed when it was stored. log is standard error, with secrets masked.
	out, log io.Writer
	level    slog.LevelVar
}

// Main runs the command in [os.Args], and exits the process with its code. It replaces the
// default logger of [log/slog] with one that masks secrets.
func Main(options ...Option) {
	serveIfSealer()
	p := &program{secrets: scrub.New(), out: os.Stdout}
	for _, option := range options {
		option(p)
	}
	if err := p.checkPlugins(); err != nil {
		fmt.Fprintln(os.Stderr, "countersign:", err)
		os.Exit(askFailed) // 1 would mean "rejected" to a caller of ask
	}
	p.plugins.Modules = append(modules(), p.tools)
	p.log = p.secrets.Writer(os.Stderr)
	slog.SetDefault(slog.New(slog.NewTextHandler(p.log, &slog.HandlerOptions{Level: &p.level})))
	cmd, err := p.execute(context.Background())
	code, isCode := errors.AsType[exitCode](err)
	if err != nil && !isCode {
		fmt.Fprintln(p.log, "countersign:", p.explainSwitch(err))
		code = 1
		if cmd.Name() == askName {
			code = askFailed
		}
	}
	os.Exit(int(code))
}

func (p *program) root() *cobra.Command {
	root := &cobra.Command{
		Use:           "countersign",
		Short:         "Run LLM agents unattended, and approve what they do from chat",
		Version:       currentVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,

		PersistentPreRunE: p.beforeCommand,
	}
	root.PersistentFlags().StringVar(&p.homeFlag, "home", "", "the instance's folder (default $COUNTERSIGN_HOME, else $XDG_DATA_HOME/countersign)")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if args := cmd.Flags().Args(); cmd.HasSubCommands() && len(args) > 0 {
			return cmdline.NeedSubcommand(cmd, args) // the flag may well be right for the one that was meant
		}
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(
		p.initCommand(), p.pairCommand(), p.peopleCommand(),
		p.runCommand(), p.statusCommand(), p.doctorCommand(),
		p.agentSwitch("pause", "Hold all work, one agent's, or a schedule", "Paused", (*control.Control).Pause),
		p.agentSwitch("resume", "Let paused work go on", "Resumed", (*control.Control).Resume),
		p.approvalsCommand(), p.grantsCommand(), p.askCommand(), p.taskCommand(), p.runsCommand(), p.outputCommand(), p.deliveriesCommand(),
		p.agentCommand(), p.historyCommand(), p.messagesCommand(),
		p.auditCommand(), p.budgetCommand(), p.marksCommand(), p.findingsCommand(), p.secretCommand(), p.adminCommand(), p.tokenCommand(),
		p.backupCommand(), p.restoreCommand(), p.upgradeCommand(), p.reportCommand(),
		&cobra.Command{Use: "version", Short: "Print the version", Args: cmdline.Exactly(), Run: func(*cobra.Command, []string) {
			fmt.Fprintln(p.out, "countersign", currentVersion())
		}},
	)
	p.addModuleCommands(root)
	// Cobra's own commands print help and succeed when they are mistyped.
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "completion":
			cmd.Args, cmd.RunE = cobra.ArbitraryArgs, cmdline.NeedSubcommand
		case "help":
			cmd.Args = knownTopic
		}
	}
	return root
}

func (p *program) addModuleCommands(root *cobra.Command) {
	open := func(do func(*cmdline.Session) error) func(*cobra.Command, []string) error {
		return p.inHome(func(s *session) error { return do(&s.Session) })
	}
	for _, m := range module.Each[cmdline.Commander](modules()) {
		cmd := m.CLI(open)
		if i := slices.IndexFunc(root.Commands(), func(core *cobra.Command) bool { return core.Name() == cmd.Name() }); i >= 0 {
			root.Commands()[i].AddCommand(cmd.Commands()...)
		} else {
			root.AddCommand(cmd)
		}
	}
}

// knownTopic refuses `help` for a command that does not exist.
func knownTopic(help *cobra.Command, args []string) error {
	cmd, rest, err := help.Root().Find(args)
	if cmd != nil && cmd.HasSubCommands() && len(rest) > 0 {
		return cmdline.NeedSubcommand(cmd, rest)
	}
	return err
}

func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok && info.Main.Version != "(devel)" {
		return cmp.Or(info.Main.Version, "dev")
	}
	return cmp.Or(version, "dev")
}

// checkPlugins refuses invalid options before any command runs, so that not even doctor passes
// a build that cannot work.
func (p *program) checkPlugins() error {
	var errs []error
	for i, kind := range p.plugins.Kinds {
		if kind.Name == "" || kind.Settings == nil {
			errs = append(errs, fmt.Errorf("the kind %q given to cli.Channels needs a Name and a Settings function", kind.Name))
		} else if hasKind(p.plugins.Kinds[:i], kind.Name) {
			errs = append(errs, fmt.Errorf("two kinds given to cli.Channels are named %s; rename or remove one", kind.Name))
		}
	}
	return errors.Join(append(errs, engine.CheckToolsets(modules(), p.tools))...)
}

func hasKind(kinds []channel.Kind, name string) bool {
	return slices.ContainsFunc(kinds, func(k channel.Kind) bool { return strings.EqualFold(k.Name, name) })
}
