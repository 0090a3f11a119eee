package remote_test

import (
	"crypto/tls"
	"encoding/pem"
	"io/fs"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"countersign/engine/agent"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/module"
	"countersign/engine/modules/files"
	"countersign/engine/modules/remote"
	"countersign/store/health"
)

const (
	user     = "bot"
	password = "a-password-of-the-test"
	// folder is the remote's folder on every test server.
	folder = "Team Reports"
)

// The moments at which a test can act on a server.
const (
	// reading is when a file's content is asked for, and writing when the first of an upload has come.
	reading = "reading"
	writing = "writing"
	// decided is after a rename, a replacement or a share has taken effect, and before the answer.
	decided = "decided"
)

var modules = module.Set{files.Module{}, remote.Module{}}

// A site is a test server with files on disk.
type site struct {
	t *testing.T
	// root holds the remote's folder.
	root   string
	config remote.Remote

	mu     sync.Mutex // guards the rest
	hook   func(moment string) (hangUp bool)
	logins int
}

func newSite(t *testing.T) *site {
	s := &site{t: t, root: t.TempDir(), config: remote.Remote{User: user, Password: password}}
	require.NoError(t, os.Mkdir(s.path(""), 0o700))
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.root, folder, name) }

func (s *site) put(name, content string) {
	require.NoError(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	require.NoError(s.t, os.WriteFile(s.path(name), []byte(content), 0o600))
}

// files returns the content of every regular file on the server, by its path from the remote's folder.
func (s *site) files() map[string]string {
	all := map[string]string{}
	require.NoError(s.t, filepath.WalkDir(s.root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		name, _ := filepath.Rel(s.path(""), path)
		content, err := os.ReadFile(path)
		all[name] = string(content)
		return err
	}))
	return all
}

// once has the server call act the next time that it reaches the moment, and hang up if that says so.
func (s *site) once(moment string, act func() (hangUp bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = func(now string) bool {
		if now != moment {
			return false
		}
		s.hook = nil
		return act()
	}
}

func hangUp() bool { return true }

func (s *site) reach(moment string) (hangUp bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hook != nil && s.hook(moment)
}

func (s *site) admits(name, secret string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logins++
	return name == user && secret == password
}

func (s *site) loginsTried() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logins
}

// trust makes the server's certificate the remote's CA, and returns the settings of a server that has it.
func (s *site) trust(server *httptest.Server) *tls.Config {
	s.config.CAFile = filepath.Join(s.t.TempDir(), "ca.pem")
	require.NoError(s.t, os.WriteFile(s.config.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	return &tls.Config{Certificates: server.TLS.Certificates}
}

// listen serves each connection to a loopback address in a goroutine of its own.
func listen(t *testing.T, address string, serve func(net.Conn)) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

// A world is an instance whose agent ops has a site as the remote "box".
type world struct {
	*World
	site *site
}

func inWorld(t *testing.T, s *site, test func(*testing.T, *world)) {
	InWorld(t, modules, func(t *testing.T, base *World) {
		w := &world{base, s}
		w.configure(func(*remote.Remote) {})
		w.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"files", "test", "remote:box", "remote"} })
		test(t, w)
	})
}

// onEachProtocol runs a test against a server of each kind.
func onEachProtocol(t *testing.T, test func(*testing.T, *world)) {
	for name, start := range map[string]func(*testing.T) *site{
		"webdav": func(t *testing.T) *site { return newWebDAV(t, nil) },
		"sftp":   func(t *testing.T) *site { return newSFTP(t, newKey(t, "ed25519")) },
		"ftps":   func(t *testing.T) *site { return newFTPS(t, ftpOptions{}) },
	} {
		t.Run(name, func(t *testing.T) { inWorld(t, start(t), test) })
	}
}

func (w *world) configure(change func(*remote.Remote)) {
	config := w.site.config
	change(&config)
	w.ChangeSettings(func(s *instance.Settings) { SetTable(s, remote.Config{"box": config, "other": w.site.config}) })
	synctest.Wait()
}

// call has Carol order a call on the remote in the room, and returns what the model was told last.
func (w *world) call(tool string, args ...any) string { return w.callAs(Carol, tool, args...) }

func (w *world) callAs(person, tool string, args ...any) string {
	w.Say(person, Room, w.Chat.Mention()+OrderFor(tool, append([]any{"remote", "box"}, args...)...))
	return w.LastInput()
}

// press has Alice decide on the one open card, and returns what the model was told last.
func (w *world) press(label string) string {
	w.Press(Alice, w.Card(Alice), label)
	return w.LastInput()
}

// upload puts a file in the workspace, and orders its upload under the same name.
func (w *world) upload(name, content string, args ...any) string {
	w.PutOpsFile(name, content)
	return w.call("remote_put", append([]any{"file", name, "path", name}, args...)...)
}

// probe returns doctor's result for a remote that an agent has.
func probe(t *testing.T, config remote.Remote, more ...func(*instance.Settings)) health.Result {
	settings := &instance.Settings{Registry: agent.Registry{Agents: []*agent.Agent{{Settings: agent.Settings{Tools: []string{"remote:box"}}}}}}
	SetTable(settings, remote.Config{"box": config})
	for _, change := range more {
		change(settings)
	}
	results := remote.Module{}.Probe(t.Context(), module.Exam{Settings: settings, HasCredentials: func(string) bool { return true }})
	require.Len(t, results, 1)
	return results[0]
}
