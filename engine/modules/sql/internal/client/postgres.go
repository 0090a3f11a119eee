package client

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// PostgreSQL's codes for errors.
const (
	pgNotInTransaction = "25001"
	pgSyntax           = "42601"
	pgCancelled        = "57014"
)

type postgres struct{ conn *pgconn.PgConn }

func connectPostgres(ctx context.Context, r Request) (*postgres, error) {
	t := r.Target
	config, err := pgconn.ParseConfig("host=localhost user=none sslmode=disable")
	if err != nil {
		return nil, err
	}
	config.Host, config.Port, config.Database, config.User, config.Password = cmp.Or(t.Socket, t.Host), uint16(t.Port), t.Database, t.User, t.Password
	config.ChannelBinding = cmp.Or(t.ChannelBinding, config.ChannelBinding)
	config.RuntimeParams = map[string]string{"application_name": "countersign", "client_encoding": "UTF8"}
	if config.TLSConfig, err = t.tlsConfig(); err != nil {
		return nil, err
	}
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	begin := "BEGIN READ ONLY"
	if r.Action == Execute {
		begin = "BEGIN"
	}
	if r.Paged {
		// A synchronized scan starts where the last one stopped, and parallel workers race, so pages would skip and repeat rows.
		begin += "; SET LOCAL synchronize_seqscans = off; SET LOCAL max_parallel_workers_per_gather = 0"
	}
	// The settings are local, so that none stays in a connection of a pooler.
	p, limit := &postgres{conn}, (r.Timeout + serverDelay).Milliseconds()
	return p, p.command(ctx, fmt.Sprintf(`%s; SET LOCAL statement_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = %[2]d;
		SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex`, begin, limit))
}

// command runs SQL of our own, which may be several statements.
func (p *postgres) command(ctx context.Context, sql string) error {
	return p.conn.Exec(ctx, sql).Close()
}

// texts returns the first column of a query of our own.
func (p *postgres) texts(ctx context.Context, sql string) (texts []string, err error) {
	result := p.conn.ExecParams(ctx, sql, nil, nil, nil, nil).Read()
	for _, row := range result.Rows {
		texts = append(texts, string(row[0]))
	}
	return texts, result.Err
}

// isMalformed goes by where in the server an error arose, as its later stages use the same code for what depends on the tables.
func (p *postgres) isMalformed(ctx context.Context, sql string) bool {
	_, err := p.conn.Prepare(ctx, "", sql, nil)
	e, is := errors.AsType[*pgconn.PgError](err)
	return is && e.Code == pgSyntax && (e.Routine == "scanner_yyerror" || e.Routine == "exec_parse_message")
}

// query has the server parse the statement first, and say whether it gives rows. That leaves out COPY, DO,
// LOCK, PREPARE TRANSACTION and whatever else a read-only transaction would allow.
func (p *postgres) query(ctx context.Context, sql string, a Account, out *output) error {
	statement, err := p.conn.Prepare(ctx, "", sql, nil)
	if err != nil {
		return withHints(err)
	}
	if len(statement.Fields) == 0 {
		return errNoQuery
	}
	if len(a.Risky) > 0 {
		if sql, err = p.withoutVolatile(ctx, sql); errors.Is(err, errVolatile) {
			return fmt.Errorf("it did not run. This account %s, so %w", List(a.Risky), err)
		}
		if err != nil {
			return withHints(err)
		}
	}
	if err := p.run(ctx, sql, nil, out); err != nil {
		return err
	}
	// A few writes get past the read-only mode, such as those of large objects. They must not look as if they had lasted.
	wrote, err := p.texts(ctx, "SELECT 1 WHERE pg_catalog.txid_current_if_assigned() IS NOT NULL")
	if len(wrote) > 0 {
		return errors.New("it began to write in a read-only transaction, and was rolled back")
	}
	return err
}

// run uses the extended protocol, in which the server refuses a second statement.
func (p *postgres) run(ctx context.Context, sql string, parameters [][]byte, out *output) error {
	result := p.conn.ExecParams(ctx, sql, parameters, nil, nil, nil)
	fields := result.FieldDescriptions()
	var names []string
	for _, field := range fields {
		names = append(names, field.Name)
	}
	if names != nil {
		out.columns(names)
	}
	for result.NextRow() {
		values := make([]Value, len(fields))
		for i, data := range result.Values() {
			values[i] = postgresValue(fields[i].DataTypeOID, data)
		}
		if err := out.row(values); err != nil {
			return err
		}
	}
	tag, err := result.Close()
	out.outcome.Summary = tag.String()
	return withHints(err)
}

func postgresValue(oid uint32, data []byte) Value {
	const boolean, bytea, int8, int2, int4, float4, float8, numeric = 16, 17, 20, 21, 23, 700, 701, 1700
	if data == nil {
		return Value{}
	}
	switch oid {
	case boolean:
		return Value{Literal, fmt.Append(nil, string(data) == "t")}
	case int2, int4, int8, float4, float8, numeric:
		return Value{Literal, data}
	case bytea:
		if decoded, err := hex.DecodeString(strings.TrimPrefix(string(data), `\x`)); err == nil {
			return Value{Binary, decoded}
		}
	}
	return Value{Text, data}
}

// withHints adds what the server has said beside an error's message.
func withHints(err error) error {
	if e, is := errors.AsType[*pgconn.PgError](err); is && e.Detail+e.Hint != "" {
		return fmt.Errorf("%w. %s", err, strings.TrimSpace(e.Detail+" "+e.Hint))
	}
	return err
}

func (p *postgres) execute(ctx context.Context, sql string, out *output) error {
	err := p.run(ctx, sql, nil, out)
	if refusal, is := errors.AsType[*pgconn.PgError](err); is && refusal.Code == pgNotInTransaction {
		return p.executeAlone(ctx, sql, out)
	}
	switch {
	case err != nil:
		return err
	case out.outcome.Summary == "":
		return errNoStatement
	}
	return out.commit(ctx, func(ctx context.Context) error { return p.confirm(withHints(p.command(ctx, "COMMIT")), none) })
}

// executeAlone runs a statement such as VACUUM or CREATE INDEX CONCURRENTLY, which the server has refused to start in a transaction.
func (p *postgres) executeAlone(ctx context.Context, sql string, out *output) error {
	if err := p.command(ctx, fmt.Sprintf("ROLLBACK; SET statement_timeout = %d", (out.request.Timeout+serverDelay).Milliseconds())); err != nil {
		return err
	}
	out.committing()
	if err := p.run(ctx, sql, nil, out); err != nil {
		return p.confirm(err, partial)
	}
	_ = p.command(ctx, "RESET statement_timeout") // only a pooler's next client would notice
	return nil
}

// confirm gives an error its effect if it is the server's answer, and not the end of the connection.
func (p *postgres) confirm(err error, e effect) error {
	if answer, is := errors.AsType[*pgconn.PgError](err); is && answer.SeverityUnlocalized == "ERROR" && answer.Code != pgCancelled && !strings.HasPrefix(answer.Code, "08") {
		return confirmed{err, e}
	}
	return err
}

func (p *postgres) close(ctx context.Context, stillRunning bool) {
	// Neither error matters: the server rolls back when the connection ends, and has a time limit of its own.
	if stillRunning {
		_ = p.conn.CancelRequest(ctx)
	} else if p.conn.TxStatus() != 'I' {
		_ = p.command(ctx, "ROLLBACK")
	}
	_ = p.conn.Close(ctx)
}
