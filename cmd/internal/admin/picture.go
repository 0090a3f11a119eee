package admin

import (
	"log/slog"
	"net/http"

	"countersign/channel/relay"
)

// picturePolicy allows the inline styles with which a browser centres and zooms an image that is opened by itself.
const picturePolicy = "default-src 'none'; img-src 'self'; style-src 'unsafe-inline'; frame-ancestors 'none'"

// servePicture answers with the picture of a proposal's card. Like a page, it is kept in no cache:
// a live update leaves the image's element alone, and so does not fetch it again.
func servePicture(w http.ResponseWriter, v *visit) {
	kind, data, err := relay.ReadPicture(v.DB, v.PathValue("id"))
	if err != nil {
		v.server.fail(w, v.Request, v.by, err)
		return
	}
	w.Header().Set("Content-Type", kind)
	w.Header().Set("Content-Security-Policy", picturePolicy)
	if _, err := w.Write(data); err != nil {
		slog.Debug("a picture was not written", "error", err)
	}
}
