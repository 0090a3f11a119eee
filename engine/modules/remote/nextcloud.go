package remote

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"countersign/engine/tool"
	"countersign/store/text"
)

// These are from Nextcloud's OCS Share API.
const (
	sharesPath = "/ocs/v2.php/apps/files_sharing/api/v1/shares"

	shareWithUser  = "0"
	shareWithGroup = "1"
	shareByLink    = "3"
	shareByMail    = "4"

	mayRead = 1
	// mayChange is the permissions to update, create and delete.
	mayChange = 2 | 4 | 8
)

const (
	maxOCSBytes = 1 << 20

	userIDHint = "After /dav/files/ comes the account's user id, which may differ from its login; the settings of Nextcloud's Files app show the address"
)

var linkEnd = text.Pattern(`^(/index\.php)?/s/[A-Za-z0-9]{1,32}$`)

// site returns the address of Nextcloud itself, and accountPath a path as its API wants it: from the root of the account.
func (e endpoint) site() string {
	return e.origin() + escapePath(nextcloudPath().FindStringSubmatch(e.folder)[1])
}

func (e endpoint) accountPath(name string) string {
	return path.Join("/", nextcloudPath().FindStringSubmatch(e.folder)[2], name)
}

// internalLink opens a file for whoever is logged in and has access. A share with a user or group has no link of its own.
func (e endpoint) internalLink(fileID uint64) string {
	return fmt.Sprint(e.site(), "/index.php/f/", fileID)
}

func (e endpoint) isOwnLink(link string) bool {
	end, found := strings.CutPrefix(link, e.site())
	return found && linkEnd().MatchString(end)
}

// An ocsShare is a share as Nextcloud describes it.
type ocsShare struct {
	ID          json.Number `json:"id"`
	Permissions int         `json:"permissions"`
	Expiration  string      `json:"expiration"`
	URL         string      `json:"url"`
}

func (s ocsShare) id() string { return text.Clip(s.ID.String(), 20) }

func (s ocsShare) isReadOnly() bool { return s.Permissions&mayChange == 0 }

// expiry returns the day on which the share ends, or "".
func (s ocsShare) expiry() string {
	day := text.Clip(s.Expiration, len(time.DateOnly))
	if _, err := time.Parse(time.DateOnly, day); err != nil {
		return ""
	}
	return day
}

// An ocsRefusal is Nextcloud's no. Its message is foreign text.
type ocsRefusal struct {
	status  int
	message string
}

func (r *ocsRefusal) Error() string { return fmt.Sprintf("Nextcloud refused (status %d)", r.status) }

// ocs makes a request of the Share API, whose errors may come with the HTTP status 200.
func (d *webDAV) ocs(method, below string, form url.Values) (json.RawMessage, error) {
	header := http.Header{"Ocs-Apirequest": {"true"}, "Accept": {"application/json"}, "Content-Type": {"application/x-www-form-urlencoded"}}
	resp, err := d.send(method, d.site()+sharesPath+below+"?format=json", header, textBody(form.Encode()))
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	var answer struct {
		OCS struct {
			Meta struct {
				StatusCode int    `json:"statuscode"`
				Message    string `json:"message"`
			} `json:"meta"`
			Data json.RawMessage `json:"data"`
		} `json:"ocs"`
	}
	err = json.NewDecoder(io.LimitReader(resp.Body, maxOCSBytes)).Decode(&answer)
	const okInVersion1, serverError = 100, 996
	switch meta := answer.OCS.Meta; {
	case resp.StatusCode/100 == 5:
		return nil, d.refusal(resp.StatusCode)
	case meta.StatusCode == serverError || meta.StatusCode/100 == 5:
		return nil, doubt(fmt.Sprintf("Nextcloud failed (status %d)", meta.StatusCode))
	case err == nil && (meta.StatusCode == okInVersion1 || meta.StatusCode == http.StatusOK):
		return answer.OCS.Data, nil
	case err == nil && meta.StatusCode != 0:
		return nil, &ocsRefusal{meta.StatusCode, meta.Message}
	case resp.StatusCode == http.StatusNotFound:
		return nil, &problem{cause: "the server has no Share API (status 404)", remedy: "turn on Nextcloud's app for file sharing"}
	case resp.StatusCode/100 == 2:
		return nil, doubt("the answer was cut off, or is not Nextcloud's")
	}
	return nil, d.refusal(resp.StatusCode)
}

// create makes the share. It leaves no public link standing that lasts longer or allows more than was asked for.
func (sh sharing) create(s *session, expires string) (made ocsShare, err error) {
	dav := s.protocol.(*webDAV) // a Nextcloud is reached in no other way
	form := url.Values{"path": {sh.accountPath(sh.path)}, "shareType": {sh.shareType}, "permissions": {strconv.Itoa(mayRead)}}
	if sh.shareType == shareByLink {
		form.Set("expireDate", expires)
	} else {
		form.Set("shareWith", sh.with)
	}
	data, err := dav.ocs(http.MethodPost, "", form)
	if err == nil && (json.Unmarshal(data, &made) != nil || made.ID == "") {
		err = doubt("Nextcloud's answer describes no share")
	}
	switch {
	case errors.As(err, new(*ocsRefusal)):
		return made, err
	case isCertain(err):
		return made, fmt.Errorf("nothing was shared: %w", s.explain(err))
	case err != nil:
		return made, fmt.Errorf("%w: %s; a person can see in Nextcloud whether %s is shared", tool.ErrUnknown, s.explain(err).cause, sh.shown())
	case sh.shareType != shareByLink, made.isReadOnly() && made.URL != "" && cmp.Or(made.expiry(), "never") <= expires:
		return made, nil
	}
	const fault = "Nextcloud made a link that is not read-only, or does not expire in time"
	if _, err := dav.ocs(http.MethodDelete, "/"+made.id(), nil); err != nil {
		return made, fmt.Errorf("%w: %s, and it could not be removed; a person must remove it from %s in Nextcloud", tool.ErrUnknown, fault, sh.shown())
	}
	return made, fmt.Errorf("%s, so it was removed again; share with a user or group instead", fault)
}
