package client

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/tool"
)

func parse(url string) (Target, error) {
	return Parse(url, func(path string) string { return "[" + path + "]" })
}

func TestURLsAsProvidersAndPeopleWriteThem(t *testing.T) {
	for url, want := range map[string]string{
		"postgres://a:pw@DB.example.com/shop":                       "shop at db.example.com:5432 as a, pw, verify-full, ",
		"PostgreSQL://a:p@w%2F@db:6432/shop/":                       "shop at db:6432 as a, p@w/, verify-full, ",
		"postgres://a@db/s?sslmode=require&channel_binding=require": "s at db:5432 as a, , require, does not check the server's certificate",
		"postgres://a@db/s?sslmode=require&sslrootcert=ca.pem":      "s at db:5432 as a, , verify-ca, ",
		"postgres://a@db/s?sslmode=disable":                         "s at db:5432 as a, , disable, is not encrypted",
		"postgres://a@localhost.example.com/s":                      "s at localhost.example.com:5432 as a, , verify-full, ",
		"postgres://a@/s?host=/run/postgresql":                      "s at /run/postgresql as a, , disable, ",
		"mariadb://a:pw@[::1]/s":                                    "s at [::1]:3306 as a, pw, disable, ",
		"mysql://a@db/s?ssl-mode=VERIFY_IDENTITY":                   "s at db:3306 as a, , verify-full, ",
		"sqlite:data/my shop#1.db":                                  "[data/my shop#1.db], , , ",
		"sqlite:///srv/shop.db":                                     "[/srv/shop.db], , , ",
	} {
		target, err := parse(url)
		require.NoError(t, err, url)
		assert.Equal(t, want, fmt.Sprintf("%#v, %s, %s, %s", target, target.Password, target.TLSMode, target.Exposure()))
	}
}

func TestAWrongURLIsExplainedAndNotQuoted(t *testing.T) {
	for url, want := range map[string]string{
		"postgres://a:12/hunter2@db/s": "%2F", "postgres://a:12?hunter2@db/s": "%3F", "postgres://a:12#hunter2@db/s": "%23", "postgres://a:hunter2%@db/s": "%25",
		"postgres://a:hunter2@db": "names no database", "postgres://db/s": "names no user", "postgres://a:hunter2@/s": "names no host",
		"postgres://a:hunter2@db:99999/s": "port", "postgres://a@one,two/s": "several hosts", "a:hunter2@tcp(db)/s": "must be postgres://",
		"postgres://a@db/s?password=hunter2": "not supported", "mysql://a@db/s?multiStatements=true": "not supported", "postgres://a@db/s?options=-c": "not supported",
		"postgres://a@db/s?sslmode=prefer": "none falls back", "postgres://a@db/s?sslmode=verify-ca": "add sslrootcert",
		"postgres://a@db/s?sslmode=require&sslmode=disable": "twice", "sqlite::memory:": "names no file", "sqlite:a.db?mode=rwc": "no parameters",
	} {
		_, err := parse(url)
		require.ErrorContains(t, err, want, url)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestNoNameHidesAPrivilege(t *testing.T) {
	account := sortGrants([]string{
		"GRANT SELECT, RELOAD, FILE ON *.* TO `a ON b`@`%` IDENTIFIED BY PASSWORD '*AB'",
		"GRANT AUDIT_ADMIN,SHOW_ROUTINE ON *.* TO `a`@`%`",
		"GRANT SELECT (`x) ON y TO`), UPDATE (`id`) ON `shop`.`orders` TO `a`@`%`",
		`GRANT SELECT, SHOW VIEW ON "shop".* TO "a"@"%"`,
		"GRANT `ROLE ON x TO` TO `a`@`%`",
	})
	assert.Equal(t, []string{"has FILE on *.*", "has AUDIT_ADMIN on *.*"}, account.Unsafe)
	assert.Equal(t, []string{"can read the server's own tables, which hold the password hashes", "has RELOAD on *.*", "has UPDATE on shop.orders"}, account.Excess)
}

func TestAProcessThatDiesIsInDoubtOnlyOnceItCommits(t *testing.T) {
	for said, inDoubt := range map[string]bool{"": false, `{"Commit`: false, `{"Committing":true}`: true} {
		got := receive(strings.NewReader(said), nil, nil)
		require.Nil(t, got.end)
		got.end = &ending{Error: Request{}.explainExit(errors.New("signal: killed"))}
		_, err := got.result()
		require.ErrorContains(t, err, "signal: killed")
		assert.Equal(t, inDoubt, errors.Is(err, tool.ErrUnknown))
	}
}

func TestAManagedServersUsualPrivilegesAreOnlyWarnedOf(t *testing.T) {
	account := sortGrants([]string{"GRANT APPLICATION_PASSWORD_ADMIN,CONNECTION_ADMIN,ROLE_ADMIN,XA_RECOVER_ADMIN ON *.* TO `admin`@`%`"})
	assert.Empty(t, account.Unsafe)
	assert.Len(t, account.Excess, 1)
}
