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
	// OutputKB counts both streams.
	OutputKB int `toml:"output_kb"`
	// MemoryMB is for all processes together. /tmp and /dev/shm each hold a quarter as much.
	MemoryMB int `toml:"memory_mb"`
	// Processes counts threads too.
	Processes int `toml:"processes"`
	// FileMB is for any one file.
	FileMB int `toml:"file_mb"`
}

// DefaultLimits returns the defaults.
func DefaultLimits() Limits {
	return Limits{Time: 2 * time.Minute, OutputKB: 1024, MemoryMB: 1024, Processes: 256, FileMB: 256}
}

func (l Limits) orDefaults() Limits {
	d := DefaultLimits()
	return Limits{
		Time: cmp.Or(l.Time, d.Time), OutputKB: cmp.Or(l.OutputKB, d.OutputKB), MemoryMB: cmp.Or(l.MemoryMB, d.MemoryMB),
		Processes: cmp.Or(l.Processes, d.Processes), FileMB: cmp.Or(l.FileMB, d.FileMB),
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
	} {
		if limit.value < limit.least || limit.value > limit.most {
			return &channel.SettingError{Key: "sandbox." + limit.key, Reason: fmt.Sprintf("must be from %d to %d", limit.least, limit.most)}
		}
	}
	return nil
}

// Exceeded is the error for code that was stopped at a limit.
type Exceeded struct {
	// Key is the setting in [limits.sandbox], and Limit its value in words.
	Key, Limit string
}

func (e *Exceeded) Error() string {
	return fmt.Sprintf("it was stopped at its limit of %s (limits.sandbox.%s)", e.Limit, e.Key)
}
