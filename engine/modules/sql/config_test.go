package sql_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/engine/modules/sql"
)

func TestAWrongSettingIsNamedWithItsLine(t *testing.T) {
	for lines, want := range map[string]string{
		"description = 'x'":                                          ":1: databases.shop.url is missing",
		"url = 'shop.db'":                                            ":2: databases.shop.url must be postgres://",
		"url = 'env:host=db password=hunter2'":                       ":2: databases.shop.url must be postgres://",
		"url = 'mysql://a:hunter2@db/s?allowAllFiles=1'":             ":2: databases.shop.url has a parameter that is not supported",
		"url = 'sqlite:a'\nwrite_url = 'env:mysql://a:hunter2@db/s'": ":3: databases.shop.write_url is for MySQL or MariaDB, but url is for SQLite",
		"url = 'sqlite:a'\ntimeout = '1h'":                           ":3: databases.shop.timeout must be from 1s to 4m",
		"url = 'sqlite:a'\ntimeout = '0s'":                           ":3: databases.shop.timeout",
		"url = 'sqlite:a'\n[databases.'a b']":                        "cannot be a database's name",
	} {
		_, _, err := load(t.TempDir(), "[databases.shop]\n"+lines)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestOnlyAURLWithAPasswordIsACredential(t *testing.T) {
	_, read, err := load(t.TempDir(), `[databases]
		a.url = "sqlite:a.db"
		b.url = "postgres://reader@/shop?host=/run/postgresql"
		c.url = "postgres://reader:hunter2@db/shop"
		d.url = "env:sqlite:d.db"`)
	require.NoError(t, err)
	assert.Equal(t, []string{"postgres://reader:hunter2@db/shop", "env:sqlite:d.db"}, read)
}

func TestWithoutDatabasesDoctorHasNoRow(t *testing.T) {
	assert.Empty(t, sql.Module{}.Probe(t.Context(), module.Exam{Settings: &instance.Settings{}}))
}
