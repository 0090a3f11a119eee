package e2e

import (
	"cmp"
	"crypto/ed25519"
	"crypto/sha1"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
)

const (
	fileServerPassword = "a-password-for-this-test"
	// fromAMac has its umlauts as two characters each.
	fromAMac = "Bu\u0308ro/Ma\u0308rz.txt"
)

// awkwardNames are those that people give to files and folders, and that a protocol could take for something else.
var awkwardNames = []string{"-rf a+b&c=d", "What? 100%25 #1", " spaces  around ", "~$'draft' {1,2}*"}

// A fileServer is a real server's own folder, with its settings and keys, and below "files" what it serves.
type fileServer struct {
	t                        *testing.T
	dir, address, host, port string
	hostKey                  ssh.PublicKey
	// uid runs the server. It is nobody's if the test is root.
	uid int
	// verdict is what doctor should say of it.
	verdict string
}

// newFileServer makes the folder outside the test's own, which a server that has given up root could not enter.
func newFileServer(t *testing.T) *fileServer {
	dir, err := os.MkdirTemp("", "countersign-remote-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	s := &fileServer{t: t, dir: dir, address: freeAddress(t), uid: cmp.Or(os.Geteuid(), nobody), verdict: "ok"}
	s.host, s.port, _ = net.SplitHostPort(s.address)
	s.write("files/outside.txt", "not for the agent")
	s.write("files/Team Reports/in/Über 100% #1.csv", "a,b\r\n1,2\r\n")
	s.write("files/Team Reports/"+fromAMac, "old")

	certified := httptest.NewTLSServer(nil)
	certified.Close()
	key, err := x509.MarshalPKCS8PrivateKey(certified.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	s.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw})))
	s.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	s.hostKey = s.newSSHKey("host_key")
	s.newSSHKey("account_key")
	return s
}

func (s *fileServer) path(name string) string { return filepath.Join(s.dir, name) }

func (s *fileServer) write(name, content string) string {
	require.NoError(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	require.NoError(s.t, os.WriteFile(s.path(name), []byte(content), 0o600))
	return s.path(name)
}

func (s *fileServer) newSSHKey(name string) ssh.PublicKey {
	_, private, err := ed25519.GenerateKey(nil)
	require.NoError(s.t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	require.NoError(s.t, err)
	public, err := ssh.NewPublicKey(private.Public())
	require.NoError(s.t, err)
	s.write(name, string(pem.EncodeToMemory(block)))
	s.write(name+".pub", string(ssh.MarshalAuthorizedKey(public)))
	return public
}

func (s *fileServer) account() string {
	account, err := user.LookupId(fmt.Sprint(s.uid))
	require.NoError(s.t, err)
	return account.Username
}

// start runs the server, and waits until it listens.
func (s *fileServer) start(program string, args ...string) {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = s.dir, []string{"HOME=" + s.dir}
	// Apache signals its whole process group when it ends.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if s.uid != os.Geteuid() {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		require.NoError(s.t, exec.Command("chown", "-R", fmt.Sprint(nobody), s.dir).Run())
	}
	p := launchCommand(s.t, cmd).logOnFailure()
	s.t.Cleanup(func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) })
	waitFor(s.t, program+" to listen", func() bool {
		require.False(s.t, p.hasEnded(), "it has ended: %s", p.stdout.String())
		conn, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", s.address)
		return err == nil && conn.Close() == nil
	})
}

// exercise has an agent list, get, put and overwrite on the remote with these settings, and take further steps.
func (s *fileServer) exercise(settings []string, more ...step) {
	t := s.t
	in := newInstance(t, withConfig("remotes.box", settings...), withAgent("ops", `tools = ["files", "remote:box"]`))
	in.writeFile("box.password", fileServerPassword)
	assert.Contains(t, in.doctor(), "remote:box "+s.verdict)
	large := make([]byte, 5<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	in.writeFile("agents/ops/workspace/large.bin", string(large))
	in.writeFile("agents/ops/workspace/empty", "")
	in.writeFile("agents/ops/workspace/report.md", "All is well.")
	in.start()
	const report = "2027/Q1 [draft]/Über 50% + more; #2.md"
	want := map[string]string{"in/Über 100% #1.csv": "a,b\r\n1,2\r\n", report: "All is well.", fromAMac: "All is well.", "../outside.txt": "not for the agent"}
	for i, name := range awkwardNames {
		want[name+"/"+name] = "All is well."
		more = append(more, onBox("remote_put", "Uploaded", "file", "report.md", "path", name+"/"+name),
			onBox("remote_list", name, "path", name), onBox("remote_get", "(12 bytes)", "path", name+"/"+name, "save_as", fmt.Sprint(i)))
	}
	cards := in.workThrough(append([]step{
		onBox("remote_list", "in/\n"),
		onBox("remote_list", "Über 100% #1.csv (10 bytes, changed 20", "path", "in"),
		onBox("remote_get", "Saved in.csv (10 bytes)", "path", "in/Über 100% #1.csv", "save_as", "in.csv"),
		onBox("remote_get", "does not exist", "path", "outside.txt"),
		onBox("remote_get", "outside the remote's folder", "path", "../outside.txt"),
		onBox("remote_put", "Uploaded", "file", "empty", "path", report),
		onBox("remote_put", "exists; use another path", "file", "report.md", "path", report),
		onBox("remote_put", "It replaced the file", "file", "report.md", "path", report, "overwrite", true),
		onBox("remote_put", "It replaced the file", "file", "report.md", "path", "Büro/März.txt", "overwrite", true),
		onBox("remote_put", "Uploaded", "file", "large.bin"),
		onBox("remote_get", "data_as_of: 20", "path", "large.bin"),
	}, more...)...)
	assert.Contains(t, cards[1], "It replaces the file on 127.0.0.1 (0 bytes, changed 20")
	assert.Equal(t, "a,b\r\n1,2\r\n", in.readFile("agents/ops/workspace/in.csv"))
	assert.True(t, string(large) == in.readFile("agents/ops/workspace/downloads/large.bin"), "the file came back as it went")
	leftovers, err := filepath.Glob(s.path("files/Team Reports/.countersign-*"))
	require.NoError(t, err)
	assert.Empty(t, leftovers)
	served := s.served()
	assert.True(t, string(large) == served["large.bin"], "the file arrived whole")
	delete(served, "large.bin")
	assert.Equal(t, want, served)
}

func onBox(tool, want string, pairs ...any) step {
	args := map[string]any{"remote": "box"}
	for i := 0; i < len(pairs); i += 2 {
		args[pairs[i].(string)] = pairs[i+1]
	}
	return step{tool, args, want}
}

// unreadableFolder can be entered and written to, but not listed.
const unreadableFolder = "drop"

// served returns the content of each regular file, by its path from the remote's folder.
func (s *fileServer) served() map[string]string {
	all := map[string]string{}
	require.NoError(s.t, filepath.WalkDir(s.path("files"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == unreadableFolder {
			return fs.SkipDir
		}
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		name, _ := filepath.Rel(s.path("files/Team Reports"), path)
		content, err := os.ReadFile(path)
		all[name] = string(content)
		return err
	}))
	return all
}

// withSymlink adds a link that leads out of the remote's folder, and returns the steps that try it.
func (s *fileServer) withSymlink() []step {
	require.NoError(s.t, os.Symlink("..", s.path("files/Team Reports/up")))
	return []step{onBox("remote_get", "is a symlink", "path", "up/outside.txt"), onBox("remote_put", "is a symlink", "file", "report.md", "path", "up/")}
}

// withHiddenSymlinks is [fileServer.withSymlink] for rclone, which does not show them.
func (s *fileServer) withHiddenSymlinks() []step {
	s.withSymlink()
	require.NoError(s.t, os.Symlink("../outside.txt", s.path("files/Team Reports/link")))
	return []step{
		onBox("remote_put", "the folder box:/up could not be made", "file", "report.md", "path", "up/"),
		onBox("remote_get", "does not exist", "path", "up/outside.txt"), onBox("remote_get", "does not exist", "path", "link"),
	}
}

func (s *fileServer) overTLS(url, account string) []string {
	return []string{set("url", url), set("user", account), set("password", "file:box.password"), set("ca_file", s.path("cert.pem"))}
}

func TestPeerRemoteApache(t *testing.T) {
	program := peerProgram(t, "apache2", "/usr/sbin/apache2")
	s := newFileServer(t)
	hash := sha1.Sum([]byte(fileServerPassword))
	s.write("users", "bot:{SHA}"+base64.StdEncoding.EncodeToString(hash[:])+"\n")
	var config strings.Builder
	for module := range strings.FieldsSeq("mpm_event authn_core authn_file authz_core authz_user auth_basic dir dav dav_fs ssl") {
		fmt.Fprintf(&config, "LoadModule %s_module /usr/lib/apache2/modules/mod_%[1]s.so\n", module)
	}
	fmt.Fprintf(&config, `ServerName 127.0.0.1
ServerRoot %[1]s
Listen %[2]s
PidFile pid
ErrorLog error.log
DocumentRoot %[1]s/files
DavLockDB %[1]s/locks
SSLEngine on
SSLCertificateFile cert.pem
SSLCertificateKeyFile key.pem
<Directory %[1]s/files>
  Dav On
  Options -FollowSymLinks
  AuthType Basic
  AuthName files
  AuthUserFile %[1]s/users
  Require valid-user
</Directory>
`, s.dir, s.address)
	s.withSymlink()
	s.start(program, "-f", s.write("apache.conf", config.String()), "-DFOREGROUND")
	s.exercise(s.overTLS("https://"+s.address+"/Team Reports", "bot"),
		onBox("remote_get", "does not permit", "path", "up/outside.txt"), onBox("remote_put", "does not permit", "file", "report.md", "path", "up/"))
}

func TestPeerRemoteRcloneWebDAV(t *testing.T) {
	program := peerProgram(t, "rclone")
	s := newFileServer(t)
	const base = "/remote.php/dav/files/bot"
	s.verdict = "warn" // it has a Nextcloud's address, and is none
	more := append(s.withHiddenSymlinks(), onBox("remote_share", "does not answer as a Nextcloud does", "path", "large.bin", "user", "dave"))
	s.start(program, "serve", "webdav", "files", "--config", "", "--addr", s.address, "--baseurl", base,
		"--user", "bot", "--pass", fileServerPassword, "--cert", "cert.pem", "--key", "key.pem")
	s.exercise(s.overTLS("https://"+s.address+base+"/Team%20Reports/", "bot"), more...)
}

func TestPeerRemoteRcloneSFTP(t *testing.T) {
	program := peerProgram(t, "rclone")
	s := newFileServer(t)
	more := s.withHiddenSymlinks()
	s.start(program, "serve", "sftp", "files", "--config", "", "--addr", s.address, "--key", "host_key", "--authorized-keys", "account_key.pub",
		"--user", "bot", "--pass", fileServerPassword)
	s.exercise([]string{
		set("url", "sftp://bot@"+s.address+"/Team Reports"), set("password", "file:box.password"), set("host_key", ssh.FingerprintSHA256(s.hostKey)),
	}, more...)
}

func TestPeerRemoteOpenSSH(t *testing.T) {
	program := peerProgram(t, "/usr/sbin/sshd")
	s := newFileServer(t)
	config := fmt.Sprintf(`ListenAddress %[2]s
HostKey %[1]s/key.pem
HostKey %[1]s/host_key
AuthorizedKeysFile %[1]s/account_key.pub
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitUserRC no
DisableForwarding yes
Subsystem sftp internal-sftp
ForceCommand internal-sftp
`, s.dir, s.address)
	more := s.withSymlink()
	// sshd admits no locked account, such as nobody's. As root it needs the empty folder that its service would make.
	if s.uid = os.Geteuid(); s.uid == 0 {
		require.NoError(t, os.MkdirAll("/run/sshd", 0o755))
	}
	s.start(program, "-D", "-e", "-f", s.write("sshd_config", config))
	// The RSA key is pinned, which the server would not show unasked.
	private, err := os.ReadFile(s.path("key.pem"))
	require.NoError(t, err)
	rsa, err := ssh.ParsePrivateKey(private)
	require.NoError(t, err)
	s.exercise([]string{
		set("url", "sftp://"+s.address+s.path("files/Team Reports")), set("user", s.account()), set("private_key", "file:"+s.path("account_key")),
		set("host_key", "["+s.host+"]:"+s.port+" "+string(ssh.MarshalAuthorizedKey(rsa.PublicKey()))),
	}, more...)
}

// Without root, vsftpd has only its anonymous account, which can be given a password.
func TestPeerRemoteVsftpd(t *testing.T) {
	program := peerProgram(t, "vsftpd", "/usr/sbin/vsftpd")
	s := newFileServer(t)
	config := fmt.Sprintf(`listen=YES
listen_address=%[2]s
listen_port=%[3]s
run_as_launching_user=YES
seccomp_sandbox=NO
anonymous_enable=YES
ftp_username=%[5]s
anon_root=%[1]s/files
secure_email_list_enable=YES
email_password_file=%[4]s
write_enable=YES
anon_upload_enable=YES
anon_mkdir_write_enable=YES
anon_other_write_enable=YES
anon_world_readable_only=NO
ssl_enable=YES
allow_anon_ssl=YES
force_anon_logins_ssl=YES
force_anon_data_ssl=YES
require_ssl_reuse=YES
strict_ssl_read_eof=YES
rsa_cert_file=%[1]s/cert.pem
rsa_private_key_file=%[1]s/key.pem
`, s.dir, s.host, s.port, s.write("passwords", fileServerPassword+"\n"), s.account())
	more := append(s.withSymlink(), onBox("remote_list", "may not read", "path", unreadableFolder))
	require.NoError(t, os.Mkdir(s.path("files/Team Reports/"+unreadableFolder), 0o300))
	s.start(program, s.write("vsftpd.conf", config))
	s.exercise(s.overTLS("ftps://"+s.address+"/~/Team Reports", "anonymous"), more...)
}
