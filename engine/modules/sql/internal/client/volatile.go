package client

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// RiskyRule says what follows from [Account.Risky].
const RiskyRule = "sql_query takes only a SELECT that calls no volatile function, such as random() or pg_relation_size()"

var errVolatile = errors.New(RiskyRule)

// The planner merges such a WITH query into the one around it unless it writes or has a volatile function anywhere,
// also in a view. Every function of PostgreSQL's that changes something, or that runs SQL from a text, is volatile.
const (
	beforeStatement = "EXPLAIN WITH countersign_statement AS NOT MATERIALIZED ("
	afterStatement  = "\n) SELECT FROM countersign_statement"
	notMerged       = "CTE countersign_statement"
)

// withoutVolatile returns the text that the planner has found to be free of volatile functions, or [errVolatile].
// The server must have parsed sql as one statement, so that it cannot close the parenthesis around it.
func (p *postgres) withoutVolatile(ctx context.Context, sql string) (string, error) {
	if err := p.command(ctx, "SAVEPOINT planning"); err != nil {
		return "", err
	}
	plan, refusal := p.texts(ctx, beforeStatement+sql+afterStatement)
	if err := p.command(ctx, "ROLLBACK TO planning; RELEASE planning"); err != nil {
		return "", err
	}
	if e, is := errors.AsType[*pgconn.PgError](refusal); is && e.Code == pgSyntax {
		// The server points at the semicolon that ends the statement. It counts characters, from 1.
		characters, at := []rune(sql), int(e.Position)-1-len(beforeStatement)
		if at > 0 && at < len(characters) && characters[at] == ';' {
			return p.withoutVolatile(ctx, string(characters[:at]))
		}
		return "", errVolatile
	}
	if slices.ContainsFunc(plan, func(line string) bool { return strings.Contains(line, notMerged) }) {
		return "", errVolatile
	}
	return sql, refusal
}
