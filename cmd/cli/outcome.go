package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/spf13/cobra"

	"countersign/cmd/internal/backup"
	"countersign/cmd/internal/config"
)

// execute runs the command. It fails in two cases that cobra counts as success: when output was
// lost, and when help was printed in place of work.
func (p *program) execute(ctx context.Context) (*cobra.Command, error) {
	out := &checkedWriter{to: p.out}
	p.out = out
	root := p.root()
	root.SetOut(out)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil {
		return cmd, err
	}
	if failure := out.failure.Load(); failure != nil {
		return cmd, *failure
	}
	return cmd, helpInsteadOfWork(cmd)
}

// helpInsteadOfWork catches a -h that may have come from a script's variable, as in
// `ask "$TEXT" && deploy`.
func helpInsteadOfWork(cmd *cobra.Command) error {
	if wanted, _ := cmd.Flags().GetBool("help"); !wanted { // a command without the flag reads as false
		return nil
	}
	switch {
	case cmd.Name() == askName:
		return errors.New("nothing was asked, and only an approval exits with 0; if -h or --help is part of the text, put -- before the text")
	case cmd.Flags().NArg() > 0:
		return errors.New("nothing was done but to print help; if -h or --help is part of a text, put -- before the text")
	}
	return nil
}

// A checkedWriter remembers its first failure, for the callers that do not look.
type checkedWriter struct {
	to      io.Writer
	failure atomic.Pointer[error]
}

func (w *checkedWriter) Write(data []byte) (int, error) {
	n, err := w.to.Write(data)
	if err != nil {
		err = fmt.Errorf("the output is lost, though any change has been made: %w", err)
		w.failure.CompareAndSwap(nil, &err)
	}
	return n, err
}

// refuseLostDatabase keeps a command from putting an empty database where the real one is gone,
// and then reporting that all is quiet.
func refuseLostDatabase(home config.Home) error {
	if !home.LostDatabase() {
		return nil
	}
	if err := backup.Whole(string(home)); err != nil {
		return err
	}
	return fmt.Errorf("there is no database at %s, although a service has run in this home; "+
		"bring it back with `countersign restore`, or begin anew with `countersign run --anew`", home.Database())
}
