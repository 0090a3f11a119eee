package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"countersign/cmd/internal/config"
	"countersign/engine/module/cmdline"
	"countersign/store/text"
	"countersign/taskboard"
	"countersign/taskboard/schedule"
	"countersign/taskboard/taskfile"
)

const maxPreview = 10_000

func (p *program) taskNextCommand() *cobra.Command {
	var from string
	var count int
	cmd := &cobra.Command{Use: "next FILE", Short: "Check a task file, and print when it will run", Args: cmdline.Exactly("FILE"), RunE: func(_ *cobra.Command, args []string) error {
		if count < 1 || count > maxPreview {
			return fmt.Errorf("--count must be from 1 to %d", maxPreview)
		}
		file, zone, err := p.readTaskFile(args[0])
		if err != nil {
			return err
		}
		after := time.Now().In(zone)
		if err := cmdline.ReadFlag("from", from, &after, func(text string) (time.Time, error) { return schedule.ParseTime(text, zone) }); err != nil {
			return err
		}
		times, err := preview(file.Spec, after.In(zone), count)
		for _, at := range times {
			fmt.Fprintln(p.out, at.Format(time.RFC3339))
		}
		return err
	}}
	cmd.Flags().StringVar(&from, "from", "", "list the times after this `TIME` (default: now)")
	cmd.Flags().IntVar(&count, "count", 5, "how many times to list")
	return cmd
}

// readTaskFile takes a path, or the name of a file in the home. Without a home, the
// names of agents and people go unchecked.
func (p *program) readTaskFile(path string) (taskfile.File, *time.Location, error) {
	against := taskfile.Context{AnyNames: true, Zone: time.Local}
	home, err := config.FindHome(p.homeFlag)
	if err != nil {
		return taskfile.File{}, nil, err
	}
	switch c, err := config.Load(home, p.plugins); {
	case errors.Is(err, config.ErrNoConfig):
		slog.Info("there is no configuration, so the names of agents, people and channels are not checked")
	case err != nil:
		return taskfile.File{}, nil, err
	default:
		against = c.TaskContext()
	}
	if path, err = findTaskFile(home, path); err != nil {
		return taskfile.File{}, nil, err
	}
	file := taskfile.Read(path, against)
	if file.Err != nil || file.Spec.Timezone == "" {
		return file, against.Zone, file.Err
	}
	zone, err := text.Zone(file.Spec.Timezone)
	return file, zone, err
}

func findTaskFile(home config.Home, name string) (string, error) {
	for _, path := range []string{name, home.Path(name), filepath.Join(home.Tasks(), name), filepath.Join(home.Tasks(), name+".md")} {
		// Reading a file that is there but out of reach gives the cause.
		if info, err := os.Stat(path); err == nil && !info.IsDir() || errors.Is(err, os.ErrPermission) {
			return path, nil
		}
	}
	return "", fmt.Errorf("there is no file %q, here or in %s; give the path of a task file", name, home.Tasks())
}

func preview(s taskboard.Spec, after time.Time, count int) ([]time.Time, error) {
	switch {
	case s.Schedule == "" && s.At.IsZero():
		slog.Info("the file has neither schedule nor at, so it runs once, as soon as it is in tasks/")
		return []time.Time{after}, nil
	case s.Schedule == "" && !s.At.After(after):
		slog.Info("its time has passed, so it runs at once if catch_up allows", "at", s.At.Format(time.RFC3339))
		return nil, nil
	case s.Schedule == "":
		return []time.Time{s.At}, nil
	}
	timetable, err := s.Timetable()
	if err != nil {
		return nil, err
	}
	var times []time.Time
	for at := timetable.Next(after); !at.IsZero() && len(times) < count; at = timetable.Next(at) {
		times = append(times, at)
	}
	return times, nil
}
