package compare

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// clockTick is the unit of the CPU times in /proc.
const clockTick = 10 * time.Millisecond

// usage is what one process has taken. Neither program starts another in these scenarios.
type usage struct {
	cpu                       time.Duration
	residentMiB, anonymousMiB float64
}

func readUsage(pid int) (u usage, err error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return u, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return u, err
	}
	if u.cpu, err = parseCPU(string(stat)); err != nil {
		return u, err
	}
	if u.residentMiB, err = parseMiB(string(status), "VmRSS"); err != nil {
		return u, err
	}
	u.anonymousMiB, err = parseMiB(string(status), "RssAnon")
	return u, err
}

// parseCPU adds the user and system time in /proc/PID/stat; see proc_pid_stat(5).
func parseCPU(stat string) (time.Duration, error) {
	// The command's name may hold spaces and brackets, so fields are counted from its end.
	const userField, systemField = 11, 12
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= systemField {
		return 0, fmt.Errorf("too few fields in %q", stat)
	}
	var user, system int
	if _, err := fmt.Sscan(fields[userField]+" "+fields[systemField], &user, &system); err != nil {
		return 0, fmt.Errorf("read the CPU times in %q: %w", stat, err)
	}
	return time.Duration(user+system) * clockTick, nil
}

// parseMiB returns one of the sizes in /proc/PID/status.
func parseMiB(status, key string) (float64, error) {
	_, rest, _ := strings.Cut(status, "\n"+key+":")
	var kiB float64
	if _, err := fmt.Sscanf(rest, "%f kB", &kiB); err != nil {
		return 0, fmt.Errorf("read %s of the process: %w", key, err)
	}
	return kiB / 1024, nil
}

func TestParseCPU(t *testing.T) {
	cpu, err := parseCPU("42 (a (b) c) S 1 42 42 0 -1 4194560 900 0 3 0 120 35 7 8 20 0 9")
	require.NoError(t, err)
	assert.Equal(t, 1550*time.Millisecond, cpu)

	for _, stat := range []string{"", "42 (a) S 1", "42 (a) S 1 42 42 0 -1 4194560 900 0 3 0 x 35"} {
		_, err := parseCPU(stat)
		assert.Error(t, err, stat)
	}
}

func TestParseMiB(t *testing.T) {
	const status = "Name:\tbot\nVmRSS:\t   37376 kB\nRssAnon:\t   11264 kB\n"
	size, err := parseMiB(status, "VmRSS")
	require.NoError(t, err)
	assert.Equal(t, 36.5, size)

	_, err = parseMiB(status, "RssFile")
	assert.ErrorContains(t, err, "RssFile")
}
