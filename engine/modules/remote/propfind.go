package remote

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/html/charset"

	"countersign/store/text"
)

// wanted asks for Nextcloud's own properties too, which other servers report as missing.
const wanted = `<?xml version="1.0" encoding="utf-8"?>
<propfind xmlns="DAV:" xmlns:oc="http://owncloud.org/ns"><prop>
<resourcetype/><getcontentlength/><getlastmodified/><getetag/><oc:fileid/><oc:share-types/>
</prop></propfind>`

// A resource is one part of the answer to PROPFIND.
type resource struct {
	Href   string `xml:"DAV: href"`
	Groups []struct {
		Status     string    `xml:"status"`
		Collection *struct{} `xml:"prop>resourcetype>collection"`
		Size       string    `xml:"prop>getcontentlength"`
		Modified   string    `xml:"prop>getlastmodified"`
		ETag       string    `xml:"prop>getetag"`
		FileID     string    `xml:"prop>fileid"`
		ShareTypes []string  `xml:"prop>share-types>share-type"`
	} `xml:"DAV: propstat"`
}

// entry returns the resource's properties. Its kind is [kindOther] if the server gave none.
func (r resource) entry() entry {
	e := entry{size: -1}
	for _, p := range r.Groups {
		if !strings.Contains(p.Status, " 200") {
			continue
		}
		if p.Collection != nil {
			e.kind = kindFolder
		} else if e.kind == kindOther {
			e.kind = kindFile
		}
		if size, err := strconv.ParseInt(strings.TrimSpace(p.Size), 10, 64); err == nil {
			e.size = size
		}
		if modified, err := http.ParseTime(strings.TrimSpace(p.Modified)); err == nil {
			e.modified = modified
		}
		if id, err := strconv.ParseUint(p.FileID, 10, 64); err == nil {
			e.fileID = id
		}
		e.etag += strings.TrimSpace(p.ETag)
		e.hasPublicLink = e.hasPublicLink || slices.Contains(p.ShareTypes, shareByLink) || slices.Contains(p.ShareTypes, shareByMail)
	}
	return e
}

// hrefPath returns the path in an href, which may be a whole address. It is only compared, and never requested.
func hrefPath(href string) string {
	href = strings.TrimSpace(href)
	if _, rest, whole := strings.Cut(href, "://"); whole && !strings.HasPrefix(href, "/") {
		_, href, _ = strings.Cut(rest, "/")
	}
	return path.Clean("/" + unescape(href))
}

func (d *webDAV) propfind(address, depth string) ([]resource, error) {
	resp, err := d.send("PROPFIND", address, http.Header{"Depth": {depth}, "Content-Type": {"application/xml; charset=utf-8"}}, textBody(wanted))
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 == 3 && !strings.HasSuffix(address, "/") && hrefPath(resp.Header.Get("Location")) == hrefPath(address) {
		return d.propfind(address+"/", depth) // some servers know a folder only with its slash
	}
	if resp.StatusCode != http.StatusMultiStatus {
		return nil, d.refusal(resp.StatusCode)
	}
	var answer struct {
		Resources []resource `xml:"DAV: response"`
	}
	decoder := xml.NewDecoder(resp.Body)
	decoder.CharsetReader = charset.NewReaderLabel
	if err := decoder.Decode(&answer); err != nil {
		return nil, fmt.Errorf("read a listing: %w", err)
	}
	return answer.Resources, nil
}

func (d *webDAV) folderURL(name string) string { return strings.TrimSuffix(d.urlOf(name), "/") + "/" }

func (d *webDAV) stat(name string) (entry, error) {
	address := d.urlOf(name)
	if name == "" {
		address = d.folderURL(name)
	}
	resources, err := d.propfind(address, "0")
	if err != nil {
		return entry{}, err
	}
	if len(resources) == 0 || len(resources[0].Groups) == 0 {
		return entry{}, errMissing()
	}
	return resources[0].entry(), nil
}

func (d *webDAV) list(name string) (entries []entry, err error) {
	resources, err := d.propfind(d.folderURL(name), "1")
	if err != nil {
		return nil, err
	}
	folder := text.Fold(path.Join(d.folder, name))
	var sawFolder bool
	for _, r := range resources {
		at, e := hrefPath(r.Href), r.entry()
		if text.Fold(at) == folder {
			sawFolder = true
			continue
		}
		if text.Fold(path.Dir(at)) == folder {
			e.name, sawFolder = path.Base(at), true
		}
		entries = append(entries, e)
	}
	if !sawFolder {
		return nil, &problem{cause: "the server listed another folder than it was asked for", remedy: "check that no proxy rewrites the path in " + d.key("url")}
	}
	return entries, nil
}
