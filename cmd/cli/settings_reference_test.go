package cli

import (
	"encoding"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/rocketchat"
	"countersign/adapters/telegram"
	"countersign/adapters/terminal"
	"countersign/channel"
	"countersign/cmd/internal/config"
	"countersign/engine/agent"
	"countersign/engine/settings"
)

// keysOf returns the dotted paths of a table's keys, leaving out the names that people choose.
func keysOf(of reflect.Type) (paths []string) {
	for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Map, reflect.Slice}, of.Kind()) {
		of = of.Elem()
	}
	if of.Kind() != reflect.Struct || reflect.PointerTo(of).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return nil
	}
	for key, field := range settings.Fields(of) {
		paths = append(paths, key)
		for _, below := range keysOf(field.Type) {
			paths = append(paths, key+"."+below)
		}
	}
	return paths
}

func TestTheReferenceHasEverySettingAndNoOther(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join("../../docs/reference", name))
		require.NoError(t, err)
		return string(text)
	}
	reference := read("configuration.md")
	paths := slices.Concat(keysOf(reflect.TypeFor[config.File]()), keysOf(reflect.TypeFor[agent.Settings]()))
	for _, m := range modules().Configurables() {
		name, table := m.NewConfig()
		paths = append(paths, name)
		for _, key := range keysOf(reflect.TypeOf(table)) {
			paths = append(paths, name+"."+key)
		}
	}
	for _, kind := range []channel.Kind{telegram.Kind, rocketchat.Kind, terminal.Kind} {
		for _, key := range keysOf(reflect.TypeOf(kind.Settings())) {
			paths = append(paths, "channels."+key)
		}
	}
	for _, path := range paths {
		// A table's keys are in the reference itself, or on a page that the table's row links to.
		table, _, _ := strings.Cut(path, ".")
		pages := reference
		for _, row := range regexp.MustCompile("(?m)^\\|[^|]*`\\[*"+table+"\\b.*").FindAllString(reference, -1) {
			for _, link := range regexp.MustCompile(`\(([\w./]+\.md)`).FindAllStringSubmatch(row, -1) {
				pages += read(link[1])
			}
		}
		key := path[strings.LastIndex(path, ".")+1:]
		assert.True(t, regexp.MustCompile("[`\\[.]"+key+"[`\\].]|\\b"+key+" = ").MatchString(pages), "%s is not documented", path)
	}

	paths = append(paths, "role", "quiet_hours", "language", "channels.terminal") // these are read by hand
	_, tables, _ := strings.Cut(reference, "## countersign.toml")
	for _, row := range regexp.MustCompile("(?m)^\\| `\\[*([a-z_.]+[a-z])").FindAllStringSubmatch(tables, -1) {
		assert.True(t, slices.ContainsFunc(paths, func(path string) bool { return strings.HasSuffix("."+path, "."+row[1]) }), "%s is no setting", row[1])
	}
}
