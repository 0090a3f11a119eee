package sandbox

import (
	"cmp"
	"fmt"
	"time"

	"countersign/channel"
)

// longestTime leaves room below the engine's limit for any tool call.
const longestTime = 9 * time.Minute

// Limits is a [limits.sandbox] table.
type Limits struct {
	Time time.Duration `toml:"time"`
	// OutputKB is how much of both streams is kept, half from the start and half from the end.
	OutputKB int `toml:"output_kb"`
	// MemoryMB is for all processes together. /tmp and /dev/shm each hold a quarter as much.
	MemoryMB int `toml:"memory_mb"`
	// Processes counts threads too.
	Processes int `toml:"processes"`
	// FileMB is for any one file.
	FileMB int `toml:"file_mb"`
	// DiskMB and Files are what one command may add to the workspace.
	DiskMB int `toml:"disk_mb"`
	Files  int `toml:"files"`
	// WorkspaceMB is the size past which no command may grow the workspace.
	WorkspaceMB int `toml:"workspace_mb"`
}

// DefaultLimits returns the defaults.
func DefaultLimits() Limits {
	return Limits{
		Time: 2 * time.Minute, OutputKB: 1024, MemoryMB: 1024, Processes: 256,
		FileMB: 256, DiskMB: 1024, Files: 100_000, WorkspaceMB: 10 << 10,
	}
}

func (l Limits) orDefaults() Limits {
	d := DefaultLimits()
	return Limits{
		Time: cmp.Or(l.Time, d.Time), OutputKB: cmp.Or(l.OutputKB, d.OutputKB), MemoryMB: cmp.Or(l.MemoryMB, d.MemoryMB),
		Processes: cmp.Or(l.Processes, d.Processes), FileMB: cmp.Or(l.FileMB, d.FileMB),
		DiskMB: cmp.Or(l.DiskMB, d.DiskMB), Files: cmp.Or(l.Files, d.Files), WorkspaceMB: cmp.Or(l.WorkspaceMB, d.WorkspaceMB),
	}
}

// Check returns a [*channel.SettingError] whose key starts with "sandbox.".
func (l Limits) Check() error {
	if l.Time < time.Second || l.Time > longestTime {
		return &channel.SettingError{Key: "sandbox.time", Reason: `must be from "1s" to "9m"`}
	}
	for _, limit := range []struct {
		key                string
		value, least, most int
	}{
		{"output_kb", l.OutputKB, 1, 16 << 10}, {"memory_mb", l.MemoryMB, 16, 1 << 20},
		{"processes", l.Processes, 4, 4096}, {"file_mb", l.FileMB, 1, 1 << 20},
		{"disk_mb", l.DiskMB, 1, 1 << 20}, {"files", l.Files, 1, 1_000_000}, {"workspace_mb", l.WorkspaceMB, 1, 1 << 30},
	} {
		if limit.value < limit.least || limit.value > limit.most {
			return &channel.SettingError{Key: "sandbox." + limit.key, Reason: fmt.Sprintf("must be from %d to %d", limit.least, limit.most)}
		}
	}
	return nil
}

// Exceeded is the error for code that was stopped at a limit.
type Exceeded struct {
	// Key is the setting in [limits.sandbox], and Limit its value in words. For a limit that
	// is no setting, Key is empty and Limit is a clause that says what happened.
	Key, Limit string
}

// Reason is a clause that names the limit.
func (e *Exceeded) Reason() string {
	if e.Key == "" {
		return e.Limit
	}
	return fmt.Sprintf("its limit is %s (limits.sandbox.%s)", e.Limit, e.Key)
}

func (e *Exceeded) Error() string {
	if e.Key == "" {
		return "it was stopped, as " + e.Limit
	}
	return fmt.Sprintf("it was stopped at its limit of %s (limits.sandbox.%s)", e.Limit, e.Key)
}
