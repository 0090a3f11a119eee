package e2e

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	_ "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

// A dbServer is a real database server on a loopback port, with an empty database named shop.
type dbServer struct {
	t *testing.T
	// scheme starts its URLs, and dir is a folder to which it can write.
	scheme, address, dir string
	// try runs statements in shop as the administrator, and returns the first value of their result.
	try func(statements string) (string, error)
}

// admin is [dbServer.try] for statements that must succeed.
func (s *dbServer) admin(statements string) string {
	s.t.Helper()
	value, err := s.try(statements)
	require.NoError(s.t, err, statements)
	return value
}

// url returns the one of shop for an account.
func (s *dbServer) url(user, password string) string {
	return fmt.Sprintf("%s://%s:%s@%s/shop", s.scheme, user, password, s.address)
}

// newDBServer returns a function that prepares a program to run as the server's user. Neither server runs as root,
// and another user may not reach the test's own folder.
func newDBServer(t *testing.T, scheme string) (*dbServer, func(program string, args ...string) *exec.Cmd) {
	dir, err := os.MkdirTemp("", "countersign-"+scheme+"-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	var attributes syscall.SysProcAttr
	if os.Geteuid() == 0 {
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		require.NoError(t, os.Chown(dir, nobody, nobody))
	}
	return &dbServer{t: t, scheme: scheme, address: freeAddress(t), dir: dir}, func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, []string{"HOME=" + dir, "TMPDIR=" + dir, "PATH=/usr/sbin:/usr/bin:/bin"}, &attributes
		return cmd
	}
}

// start runs the server until the test ends, and then sends it a signal that makes it stop at once.
func (s *dbServer) start(install, server *exec.Cmd, stop os.Signal, first func() error) {
	out, err := install.CombinedOutput()
	require.NoError(s.t, err, "%s", out)
	p := launchCommand(s.t, server).logOnFailure()
	s.t.Cleanup(func() { p.signal(stop) })
	waitFor(s.t, server.Path+" to answer", func() bool {
		require.False(s.t, p.hasEnded(), "it has ended")
		return first() == nil
	})
}

// startMariaDB starts one whose administrator is root, without a password. The flags are the server's.
func startMariaDB(t *testing.T, flags ...string) *dbServer {
	install, server := peerProgram(t, "mariadb-install-db"), peerProgram(t, "mariadbd", "/usr/sbin/mariadbd")
	s, command := newDBServer(t, "mysql")
	host, port, _ := net.SplitHostPort(s.address)
	run := func(database, statements string) (string, error) {
		db, err := sql.Open("mysql", "root@tcp("+s.address+")/"+database+"?multiStatements=true")
		require.NoError(t, err)
		defer db.Close()
		var value sql.NullString
		if strings.HasPrefix(statements, "SELECT") {
			err = db.QueryRowContext(t.Context(), statements).Scan(&value)
		} else {
			_, err = db.ExecContext(t.Context(), statements)
		}
		return value.String, err
	}
	s.try = func(statements string) (string, error) { return run("shop", statements) }
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(s.dir, "data"), "--innodb-log-file-size=8M"}
	s.start(command(install, append(common, "--auth-root-authentication-method=normal", "--skip-test-db")...),
		command(server, append(append(common, "--socket="+filepath.Join(s.dir, "socket"), "--bind-address="+host, "--port="+port, "--skip-name-resolve"), flags...)...),
		syscall.SIGKILL, func() error {
			_, err := run("", "CREATE DATABASE shop CHARACTER SET utf8mb4")
			return err
		})
	return s
}

const postgresAdminPassword = "an-admin-password"

// startPostgres starts one whose administrator is admin. The flags are the server's.
func startPostgres(t *testing.T, flags ...string) *dbServer {
	// Debian keeps the server off the PATH.
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is valid
	initdb := peerProgram(t, append([]string{"initdb"}, installed...)...)
	s, command := newDBServer(t, "postgres")
	host, port, _ := net.SplitHostPort(s.address)
	run := func(database, statements string) (value string, err error) {
		conn, err := pgconn.Connect(t.Context(), fmt.Sprintf("postgres://admin:%s@%s/%s?sslmode=disable", postgresAdminPassword, s.address, database))
		if err != nil {
			return "", err
		}
		defer conn.Close(context.Background())
		results, err := conn.Exec(t.Context(), statements).ReadAll()
		if err == nil && len(results[0].Rows) > 0 {
			value = string(results[0].Rows[0][0])
		}
		return value, err
	}
	s.try = func(statements string) (string, error) { return run("shop", statements) }
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "password"), []byte(postgresAdminPassword), 0o644))
	s.start(command(initdb, "-D", "data", "-U", "admin", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-locale", "--no-sync"),
		command(filepath.Join(filepath.Dir(initdb), "postgres"), append([]string{"-D", "data", "-h", host, "-p", port, "-k", s.dir, "-F"}, flags...)...),
		syscall.SIGQUIT, func() error {
			_, err := run("postgres", "CREATE DATABASE shop")
			return err
		})
	return s
}

// A dbRelay passes connections on to a server, and can lose one.
type dbRelay struct {
	address string

	mu    sync.Mutex
	cutAt string
}

// cutAfter has the relay pass on the next request that runs a statement with this start, and close both connections in place of the answer.
func (r *dbRelay) cutAfter(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cutAt = text
}

func (r *dbRelay) cuts(request []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	// The statement does not run if it follows MySQL's command to prepare one, or other words.
	const prepare = 0x16
	if at := strings.Index(string(request), r.cutAt); at < 1 || request[at-1] == prepare || request[at-1] == ' ' {
		return false
	}
	r.cutAt = ""
	return true
}

func (s *dbServer) relay() *dbRelay {
	listener, err := new(net.ListenConfig).Listen(s.t.Context(), "tcp", anyPort)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { listener.Close() })
	r := &dbRelay{address: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.pass(client, s.address)
		}
	}()
	return r
}

func (r *dbRelay) pass(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	cut := make(chan struct{})
	go func() {
		defer server.Close()
		for request := make([]byte, 64<<10); ; {
			n, err := client.Read(request)
			if r.cuts(request[:n]) {
				close(cut)
			}
			if _, unsent := server.Write(request[:n]); err != nil || unsent != nil {
				return
			}
		}
	}()
	for answer := make([]byte, 64<<10); ; {
		n, err := server.Read(answer)
		select {
		case <-cut:
			return
		default:
		}
		if _, unsent := client.Write(answer[:n]); err != nil || unsent != nil {
			return
		}
	}
}
