package remote_test

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/net/webdav"
)

// newWebDAV starts a WebDAV server that, like rclone, ignores the conditions of a PUT. It gives each request to intercept first, if that is set.
func newWebDAV(t *testing.T, intercept func(http.ResponseWriter, *http.Request) (answered bool)) *site {
	s := newSite(t)
	s.serveDAV("/dav", webdav.Dir(s.root), intercept)
	return s
}

func (s *site) serveDAV(prefix string, files webdav.FileSystem, intercept func(http.ResponseWriter, *http.Request) bool) string {
	dav := &webdav.Handler{Prefix: prefix, FileSystem: files, LockSystem: webdav.NewMemLS()}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name, secret, _ := r.BasicAuth(); !s.admits(name, secret) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if intercept != nil && intercept(w, r) {
			return
		}
		switch {
		case r.Method == http.MethodPut && s.reach(writing):
			r.Body = io.NopCloser(io.LimitReader(r.Body, r.ContentLength/2))
			dav.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		case r.Method == http.MethodGet && s.reach(reading):
			fmt.Fprint(w, "ha") // a whole answer, as from a gateway that has lost its server
		case r.Method == "MOVE":
			answer := httptest.NewRecorder()
			dav.ServeHTTP(answer, r)
			s.decide(w, answer.Code)
		default:
			dav.ServeHTTP(w, r)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	s.t.Cleanup(server.Close)
	s.trust(server)
	s.config.URL = server.URL + prefix + "/" + folder
	return server.URL
}

func (s *site) decide(w http.ResponseWriter, status int) {
	if s.reach(decided) {
		panic(http.ErrAbortHandler)
	}
	w.WriteHeader(status)
}

// A nextcloud plays one that is installed below /cloud. It has the user dave and the group sales.
type nextcloud struct {
	*site
	url string

	sharesMu sync.Mutex // guards the rest
	shares   []share
	// ignoresExpiry and needsPassword are about public links. errorsIn200 is how the API's first version answers.
	ignoresExpiry, needsPassword, errorsIn200 bool
	// losesLock has a replacement fail at its last step, where Nextcloud takes a lock on the file that it has just replaced.
	losesLock bool
}

type share struct {
	path, shareType, with, expires string
	permissions                    int
}

const (
	davPrefix  = "/cloud/remote.php/dav/files/" + user
	sharesPath = "/cloud/ocs/v2.php/apps/files_sharing/api/v1/shares"
)

func newNextcloud(t *testing.T) *nextcloud {
	n := &nextcloud{site: newSite(t)}
	n.url = n.serveDAV(davPrefix, withIDs{webdav.Dir(n.root), n}, func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case strings.HasPrefix(r.URL.Path, sharesPath):
			n.serveShares(w, r)
		case r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".part"), strings.HasSuffix(r.Header.Get("Destination"), ".part"):
			w.WriteHeader(http.StatusBadRequest)
		case r.Method == http.MethodPut && r.Header.Get("If-Match") != "":
			n.replace(w, r)
		default:
			return false
		}
		return true
	}) + "/cloud"
	return n
}

// replace takes only a whole upload, and only over the version that the request names. The file keeps its id.
func (n *nextcloud) replace(w http.ResponseWriter, r *http.Request) {
	name := filepath.Join(n.root, strings.TrimPrefix(r.URL.Path, davPrefix))
	n.reach(writing)
	content, cut := io.ReadAll(r.Body)
	var losesLock bool
	n.change(func() { losesLock = n.losesLock })
	switch info, err := os.Stat(name); {
	case err != nil || r.Header.Get("If-Match") != fmt.Sprintf(`"%x%x"`, info.ModTime().UnixNano(), info.Size()):
		w.WriteHeader(http.StatusPreconditionFailed)
	case cut != nil || os.WriteFile(name, content, 0o600) != nil:
		w.WriteHeader(http.StatusBadRequest)
	case losesLock:
		w.WriteHeader(http.StatusLocked)
	default:
		n.decide(w, http.StatusNoContent)
	}
}

func (n *nextcloud) change(f func()) {
	n.sharesMu.Lock()
	defer n.sharesMu.Unlock()
	f()
}

func (n *nextcloud) shared() (all []share) {
	n.change(func() { all = slices.Clone(n.shares) })
	return all
}

func (n *nextcloud) serveShares(w http.ResponseWriter, r *http.Request) {
	n.sharesMu.Lock()
	defer n.sharesMu.Unlock()
	if r.Header.Get("OCS-APIRequest") != "true" {
		w.WriteHeader(http.StatusPreconditionFailed)
		fmt.Fprint(w, `{"message":"CSRF check failed"}`)
		return
	}
	status, message, data := http.StatusOK, "OK", any([]any{})
	if id, err := strconv.Atoi(path.Base(r.URL.Path)); err == nil && r.Method == http.MethodDelete {
		n.shares = slices.Delete(n.shares, id-1, id)
	} else if status, message = n.checkShare(r); status == http.StatusOK {
		data = n.addShare(r)
	}
	if n.errorsIn200 {
		n.decide(w, http.StatusOK)
	} else {
		n.decide(w, status)
	}
	if r.FormValue("format") != "json" && r.Header.Get("Accept") != "application/json" {
		fmt.Fprint(w, "<ocs/>")
		return
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"ocs": map[string]any{"meta": map[string]any{"statuscode": status, "message": message}, "data": data}})
}

func (n *nextcloud) checkShare(r *http.Request) (status int, message string) {
	_, missing := os.Stat(filepath.Join(n.root, r.PostFormValue("path")))
	switch kind, with := r.PostFormValue("shareType"), r.PostFormValue("shareWith"); {
	case missing != nil || r.PostFormValue("path") == "":
		return http.StatusNotFound, "Wrong path, file/folder does not exist"
	case kind == "0" && with != "dave":
		return http.StatusNotFound, "Please specify a valid account to share with"
	case kind == "1" && with != "sales":
		return http.StatusNotFound, "Please specify a valid group"
	case kind == "3" && n.needsPassword:
		return http.StatusForbidden, "Passwords are enforced for link and mail shares"
	case !slices.Contains([]string{"0", "1", "3"}, kind):
		return http.StatusBadRequest, "Unknown share type"
	}
	return http.StatusOK, "OK"
}

// addShare gives all permissions unless it is told otherwise, and answers with the share that exists already, if one does.
func (n *nextcloud) addShare(r *http.Request) map[string]any {
	s := share{path: r.PostFormValue("path"), shareType: r.PostFormValue("shareType"), with: r.PostFormValue("shareWith"), permissions: 31}
	if permissions, err := strconv.Atoi(r.PostFormValue("permissions")); err == nil {
		s.permissions = permissions
	}
	if !n.ignoresExpiry {
		s.expires = r.PostFormValue("expireDate")
	}
	i := slices.IndexFunc(n.shares, func(old share) bool { return old.path == s.path && old.with == s.with && s.with != "" })
	if i < 0 {
		i, n.shares = len(n.shares), append(n.shares, s)
	}
	data := map[string]any{"id": strconv.Itoa(i + 1), "permissions": n.shares[i].permissions, "expiration": nil}
	if s.expires != "" {
		data["expiration"] = s.expires + " 00:00:00"
	}
	if s.shareType == "3" { // a link may also be passed on to other servers
		data["url"], data["permissions"] = n.url+"/s/Tok3nOfTheL1nk5", s.permissions|16
	}
	return data
}

func (n *nextcloud) linkTo(name string) string {
	info, _ := os.Stat(n.path(name))
	return fmt.Sprint(n.url, "/index.php/f/", info.Sys().(*syscall.Stat_t).Ino)
}

// withIDs gives files Nextcloud's own properties. The inode is the id, as both move with a rename.
type withIDs struct {
	webdav.Dir
	cloud *nextcloud
}

func (d withIDs) OpenFile(ctx context.Context, name string, flag int, mode os.FileMode) (webdav.File, error) {
	file, err := d.Dir.OpenFile(ctx, name, flag, mode)
	return fileWithID{file, d.cloud, name}, err
}

type fileWithID struct {
	webdav.File
	cloud *nextcloud
	name  string
}

func (f fileWithID) DeadProps() (map[xml.Name]webdav.Property, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	var types string
	for _, s := range f.cloud.shared() {
		if s.path == path.Clean(f.name) {
			types += "<share-type>" + s.shareType + "</share-type>"
		}
	}
	all := map[xml.Name]webdav.Property{}
	for local, value := range map[string]string{"fileid": fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino), "share-types": types} {
		name := xml.Name{Space: "http://owncloud.org/ns", Local: local}
		all[name] = webdav.Property{XMLName: name, InnerXML: []byte(value)}
	}
	return all, nil
}

func (fileWithID) Patch([]webdav.Proppatch) ([]webdav.Propstat, error) {
	return nil, webdav.ErrNotImplemented
}
